use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

pyo3::create_exception!(
    webccl,
    Error,
    PyRuntimeError,
    "Why a call failed. `kind` names the kind of failure, and `rank` the rank to blame, if any."
);

pub fn raise(py: Python, error: webccl::Error) -> PyErr {
    let exception = Error::new_err(error.to_string());
    let value = exception.value(py);
    let described = value.setattr("kind", error.kind()).and_then(|()| value.setattr("rank", error.rank()));
    described.err().unwrap_or(exception)
}
