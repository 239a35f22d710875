//! A call's arguments, and its statistics.

use parking_lot::Mutex;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use webccl::{Collective, DType, Rank, Request};

use crate::arrays::Arrays;
use crate::span::Span;
use crate::{options, views};

/// A call that has yet to be made, once.
#[pyclass(frozen, module = "webccl._native")]
pub struct Call(Mutex<Option<(Request, Arrays)>>);

#[pymethods]
impl Call {
    /// `place` is the caller's rank and the size of its group.
    #[new]
    fn new(
        collective: &str,
        place: (Rank, usize),
        sources: Option<Vec<Span>>,
        targets: Option<Vec<Span>>,
        arguments: &Bound<PyDict>,
    ) -> PyResult<Self> {
        let [read, written] = [&sources, &targets].map(|spans| spans.as_deref().unwrap_or_default());
        let dtype = read.iter().chain(written).next().map_or(DType::U8, |span| span.dtype);
        let mut request = options::request(named(collective)?, dtype, arguments)?;
        views::apply(&mut request, place, read, written).map_err(PyValueError::new_err)?;
        let arrays = Arrays::new(&request, place, sources, targets)?;
        Ok(Self(Some((request, arrays)).into()))
    }

    /// A call whose arguments make no sense.
    #[staticmethod]
    fn refused(collective: &str, cause: String) -> PyResult<Self> {
        Ok(Self(Some((Request::new(named(collective)?), Arrays::refused(cause))).into()))
    }
}

impl Call {
    pub fn take(&self) -> PyResult<(Request, Arrays)> {
        self.0.lock().take().ok_or_else(|| PyValueError::new_err("the call has been made already"))
    }
}

fn named(collective: &str) -> PyResult<Collective> {
    collective.parse().map_err(|_| PyValueError::new_err(format!("{collective:?} is not a collective")))
}

/// What one call did on this rank.
#[pyclass(frozen, module = "webccl")]
pub struct Stats(pub webccl::Stats);

#[pymethods]
impl Stats {
    #[getter]
    fn call(&self) -> u64 {
        self.0.call
    }

    #[getter]
    fn algorithm(&self) -> String {
        self.0.algorithm.to_string()
    }

    #[getter]
    fn channels(&self) -> u8 {
        self.0.channels
    }

    #[getter]
    fn arrangement(&self) -> usize {
        self.0.arrangement
    }

    #[getter]
    fn steps(&self) -> usize {
        self.0.steps
    }

    #[getter]
    fn segments(&self) -> u32 {
        self.0.segments
    }

    #[getter]
    fn bytes_sent(&self) -> u64 {
        self.0.bytes_sent
    }

    #[getter]
    fn bytes_received(&self) -> u64 {
        self.0.bytes_received
    }

    #[getter]
    fn kernel_launches(&self) -> u64 {
        self.0.kernel_launches
    }

    #[getter]
    fn reduced_on(&self) -> Option<String> {
        self.0.reduced_on.map(|place| place.to_string())
    }

    #[getter]
    fn source(&self) -> Option<Rank> {
        self.0.source
    }

    fn __repr__(&self) -> String {
        let webccl::Stats { call, algorithm, bytes_sent, bytes_received, .. } = self.0;
        format!(
            "<webccl.Stats of call {call}: {algorithm}, {bytes_sent} bytes sent, {bytes_received} received>"
        )
    }
}
