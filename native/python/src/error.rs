use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

pyo3::create_exception!(
    webccl,
    Error,
    PyRuntimeError,
    "Why a call failed. `kind` names the kind of failure."
);

pub fn raise(py: Python, error: webccl::Error) -> PyErr {
    let exception = Error::new_err(error.to_string());
    exception.value(py).setattr("kind", error.kind()).err().unwrap_or(exception)
}
