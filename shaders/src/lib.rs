//! webccl's WGSL kernels, and the wgpu code that runs them natively and on the web.

mod adapter;
mod gpu;
mod source;
mod stages;

pub use adapter::local_rank;
pub use gpu::{Gpu, GpuSlice};
pub use source::{constants, source};
pub use wgpu;
