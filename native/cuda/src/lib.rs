//! CUDA memory in webccl's calls. The driver and NVRTC are loaded at run time, so building needs no toolkit.
//!
//! [`lend`] takes a cudarc slice, and [`Cuda::raw`] any device pointer.

mod buffer;
mod claim;
mod device;
mod driver;
mod error;
#[doc(hidden)]
pub mod kernel;
mod lent;
mod stages;

pub use buffer::CudaBuffer;
pub use cudarc;
pub use device::Cuda;
pub use error::CudaError;
pub use lent::{Lent, lend};
