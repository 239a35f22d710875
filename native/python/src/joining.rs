//! The ways into a group.

use std::sync::Arc;
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use webccl::{Rank, Rendezvous, Settings};
use webccl_core::options::JoinOptions;

use crate::elastic::Elastic;
use crate::error::raise;
use crate::group::Group;
use crate::options;
use crate::waiting::{duration, wait_to_join};

/// With no `url`, the environment says where.
#[pyfunction]
pub fn join(py: Python, url: Option<String>, options: &Bound<PyDict>) -> PyResult<Group> {
    form(py, settings(url, options::join(options, false)?), Duration::MAX)
}

#[pyfunction]
pub fn join_elastic(py: Python, url: Option<String>, options: &Bound<PyDict>) -> PyResult<Elastic> {
    let options = options::join(options, true)?;
    let min_size = options.min_size.expect("an elastic group has a minimum size");
    let settings = settings(url, options).map_err(|error| raise(py, error))?;
    wait_to_join(py, Duration::MAX, webccl::Elastic::with_settings(settings, min_size)).map(Elastic::new)
}

/// Joins as rank 0, with the hub inside. `publish` gets its address, which holds no secret.
#[pyfunction]
pub fn join_with_hub(
    host_name: &str,
    job: &str,
    size: usize,
    seconds: f64,
    publish: &Bound<PyAny>,
) -> PyResult<Group> {
    let py = publish.py();
    let rendezvous = Rendezvous::host(host_name, size, job).map_err(|error| raise(py, error))?;
    publish.call1((rendezvous.address(),))?;
    form(py, Settings::at(rendezvous, 0, size), duration(seconds)?)
}

/// Joins the hub whose address rank 0 has published.
#[pyfunction]
pub fn join_at(
    py: Python,
    address: &str,
    job: &str,
    rank: Rank,
    size: usize,
    seconds: f64,
) -> PyResult<Group> {
    let settings = Rendezvous::at(address, job).and_then(|rendezvous| Settings::at(rendezvous, rank, size));
    form(py, settings, duration(seconds)?)
}

/// The same for processes that share a loopback.
#[pyfunction]
pub fn machine() -> String {
    Rendezvous::machine()
}

fn settings(url: Option<String>, options: JoinOptions) -> webccl::Result<Settings> {
    let settings = url.map_or_else(Settings::from_env, |url| Ok(Settings::for_url(url)))?;
    Ok(settings.with_options(options))
}

fn form(py: Python, settings: webccl::Result<Settings>, timeout: Duration) -> PyResult<Group> {
    let settings = settings.map_err(|error| raise(py, error))?;
    Ok(Group::new(wait_to_join(py, timeout, webccl::Group::with_settings(settings))?, Arc::default()))
}
