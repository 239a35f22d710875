use pyo3::prelude::*;

use crate::error::raise;

/// A value that a forked process can neither use nor drop: it has none of webccl's threads, locks may be
/// held for ever there, and the sockets are its parent's too.
pub struct Unforked<T> {
    /// Taken only when it is dropped.
    value: Option<T>,
    process: u32,
}

impl<T> Unforked<T> {
    pub fn new(value: T) -> Self {
        Self { value: Some(value), process: std::process::id() }
    }

    pub fn here(&self) -> Option<&T> {
        self.value.as_ref().filter(|_| self.process == std::process::id())
    }

    pub fn get(&self, py: Python) -> PyResult<&T> {
        self.here().ok_or_else(|| {
            let cause =
                format!("the group belongs to process {}, and cannot be used in a fork", self.process);
            raise(py, webccl::Error::Refused(cause))
        })
    }
}

impl<T> Drop for Unforked<T> {
    fn drop(&mut self) {
        if self.here().is_none() {
            std::mem::forget(self.value.take());
        }
    }
}
