//! webccl's WGSL kernels, and the wgpu code that runs them natively and on the web.

mod gpu;
mod source;
mod stages;

pub use gpu::{Gpu, GpuSlice};
pub use source::{constants, source};
pub use wgpu;
