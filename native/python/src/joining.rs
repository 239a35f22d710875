//! The ways into a group.

use std::sync::Arc;
use std::time::Duration;

use pyo3::prelude::*;
use webccl::{Rank, Rendezvous, Settings};

use crate::elastic::Elastic;
use crate::error::raise;
use crate::group::Group;
use crate::waiting::{duration, wait_to_join};

/// With no `url`, the environment says where.
#[pyfunction]
pub fn join(py: Python, url: Option<String>, name: Option<String>) -> PyResult<Group> {
    form(py, settings(url, name), Duration::MAX)
}

#[pyfunction]
pub fn join_elastic(
    py: Python,
    url: Option<String>,
    name: Option<String>,
    min_size: usize,
    source: bool,
    steps: u64,
) -> PyResult<Elastic> {
    let mut settings = settings(url, name).map_err(|error| raise(py, error))?;
    (settings.source, settings.steps) = (source, steps);
    wait_to_join(py, Duration::MAX, webccl::Elastic::with_settings(settings, min_size)).map(Elastic::new)
}

/// Joins as rank 0, with the hub inside. `publish` gets its address, which holds no secret.
#[pyfunction]
pub fn host(host: &str, job: &str, size: usize, seconds: f64, publish: &Bound<PyAny>) -> PyResult<Group> {
    let py = publish.py();
    let rendezvous = Rendezvous::host(host, size, job).map_err(|error| raise(py, error))?;
    publish.call1((rendezvous.address(),))?;
    form(py, Settings::at(rendezvous, 0, size), duration(seconds)?)
}

/// Joins the hub whose address rank 0 has published.
#[pyfunction]
pub fn visit(py: Python, address: &str, job: &str, rank: Rank, size: usize, seconds: f64) -> PyResult<Group> {
    let settings = Rendezvous::at(address, job).and_then(|rendezvous| Settings::at(rendezvous, rank, size));
    form(py, settings, duration(seconds)?)
}

/// The same for processes that share a loopback.
#[pyfunction]
pub fn machine() -> String {
    Rendezvous::machine()
}

fn settings(url: Option<String>, name: Option<String>) -> webccl::Result<Settings> {
    let mut settings = url.map_or_else(Settings::from_env, |url| Ok(Settings::for_url(url)))?;
    settings.name = name.or(settings.name);
    Ok(settings)
}

fn form(py: Python, settings: webccl::Result<Settings>, patience: Duration) -> PyResult<Group> {
    let settings = settings.map_err(|error| raise(py, error))?;
    Ok(Group::new(wait_to_join(py, patience, webccl::Group::with_settings(settings))?, Arc::default()))
}
