//! Tools that the tests and benchmarks share.

pub mod actor;
pub mod aliasing;
pub mod browser;
pub mod case;
#[cfg(target_os = "linux")]
pub mod cuda;
pub mod hosts;
pub mod process;
pub mod puppet;
pub mod reference;
pub mod runtimes;
pub mod simulator;
pub mod targets;
