//! `webccl._native`, the private module under the Python package. The package says where an array's
//! elements lie; this crate lends them to webccl, and waits without the GIL.

#![cfg(feature = "extension")]

mod arrays;
mod call;
mod elastic;
mod error;
mod group;
mod joining;
mod options;
mod running;
mod session;
mod snapshot;
mod span;
mod unforked;
mod views;
mod waiting;
mod work;

#[pyo3::pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        call::{Call, Stats},
        elastic::Elastic,
        error::Error,
        group::Group,
        joining::{join, join_at, join_elastic, join_with_hub, machine},
        span::{locate, overlap},
        work::Work,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the `webccl` command, and returns its exit code.
    #[pyfunction]
    fn command(py: Python, arguments: Vec<std::ffi::OsString>) -> u8 {
        py.detach(|| webccl_cli::main(arguments))
    }
}
