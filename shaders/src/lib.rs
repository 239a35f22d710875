//! webccl's WGSL kernels, and with the feature `wgpu`, the code that runs them natively and on the web.

#[cfg(feature = "wgpu")]
mod adapter;
#[cfg(feature = "wgpu")]
mod error;
#[cfg(feature = "wgpu")]
mod gpu;
mod local_rank;
mod source;
#[cfg(feature = "wgpu")]
mod stages;

pub use local_rank::{LocalRankError, local_rank};
pub use source::{constants, source};
#[cfg(feature = "wgpu")]
pub use {error::GpuError, gpu::Gpu, gpu::GpuSlice, wgpu};
