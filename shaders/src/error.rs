//! Why a GPU could not be opened.

use crate::local_rank::LocalRankError;

/// Why [`Gpu::open`](crate::Gpu::open) failed. `?` turns it into webccl's `Error::Setup`.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum GpuError {
    /// The machine or the browser has no GPU that wgpu can use.
    #[error("no GPU adapter was found")]
    NoAdapter,
    /// The adapter refused to open a device.
    #[error("the GPU did not open: {0}")]
    NoDevice(wgpu::RequestDeviceError),
    /// The variable that picks among several GPUs is wrong.
    #[error(transparent)]
    LocalRank(#[from] LocalRankError),
}

impl From<GpuError> for webccl_core::Error {
    fn from(error: GpuError) -> Self {
        Self::Setup(error.to_string())
    }
}

impl From<GpuError> for String {
    fn from(error: GpuError) -> Self {
        error.to_string()
    }
}
