//! A call's arguments, and its statistics.

use std::str::FromStr;

use parking_lot::Mutex;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use webccl::{Op, Rank, Request};

use crate::arrays::Arrays;
use crate::span::Span;
use crate::views;
use crate::waiting::duration;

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
        let mut request = Request::new(named(collective)?);
        let mut scale = None;
        for (name, value) in arguments.iter().filter(|(_, value)| !value.is_none()) {
            set(&mut request, &mut scale, name.extract()?, &value).map_err(|error| {
                PyValueError::new_err(format!("{name} cannot be {value:?}: {}", error.value(value.py())))
            })?;
        }
        if let Some(factor) = scale {
            if !matches!(request.operator, Some(webccl::Operator::BuiltIn(Op::Sum))) {
                return Err(PyValueError::new_err("only a sum can be scaled"));
            }
            request.operator = Some(Op::ScaledSum(factor).into());
        }
        let [read, written] = [&sources, &targets].map(|spans| spans.as_deref().unwrap_or_default());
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

fn set(request: &mut Request, scale: &mut Option<f64>, name: &str, value: &Bound<PyAny>) -> PyResult<()> {
    match name {
        "op" => request.operator = Some(named::<Op>(value.extract()?)?.into()),
        "scale" => *scale = value.extract()?,
        "root" | "peer" => request.root = value.extract()?,
        "tag" => request.tag = value.extract()?,
        "counts" => request.counts = value.extract()?,
        "receive_counts" => request.receive_counts = value.extract()?,
        "algorithm" => request.algorithm = Some(named(value.extract()?)?),
        "channels" => request.channels = value.extract()?,
        "wire" => request.wire = named(value.extract()?)?,
        "deadline" => request.deadline = Some(duration(value.extract()?)?),
        _ => return Err(PyValueError::new_err("there is no such option")),
    }
    Ok(())
}

fn named<T: FromStr>(name: &str) -> PyResult<T> {
    name.parse().map_err(|_| PyValueError::new_err("the name is unknown"))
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
    fn bytes_sent(&self) -> u64 {
        self.0.bytes_sent
    }

    #[getter]
    fn bytes_received(&self) -> u64 {
        self.0.bytes_received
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
