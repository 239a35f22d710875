//! Why CUDA could not be used.

use std::ffi::CStr;

use cudarc::driver::DriverError;
use webccl_shaders::LocalRankError;

/// Why a device could not be opened, memory allocated or a kernel compiled. `?` turns it into webccl's
/// `Error::Setup`. A failure during a call is that call's error instead.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CudaError {
    /// NVIDIA's driver is not installed.
    #[error("no CUDA driver was found ({})", names.join(" or "))]
    NoDriver {
        /// The libraries that were looked for.
        names: &'static [&'static str],
    },
    /// The driver is for a CUDA before 11.2.
    #[error("the CUDA driver is too old: webccl needs one for CUDA 11.2 or later")]
    OldDriver,
    /// A call to the driver failed.
    #[error("the CUDA driver reported: {text} ({:?})", error.0)]
    Driver {
        /// Its status.
        error: DriverError,
        /// The driver's words for that.
        text: String,
    },
    /// There are fewer devices than the ordinal needs.
    #[error("there is no CUDA device {ordinal}, as the driver has {count}")]
    NoSuchDevice {
        /// The device that was asked for.
        ordinal: usize,
        /// The number of devices.
        count: usize,
    },
    /// The variable that picks among several devices is wrong.
    #[error(transparent)]
    LocalRank(#[from] LocalRankError),
    /// The device did not give the memory.
    #[error("cannot allocate {bytes} bytes on CUDA device {ordinal}: {cause}")]
    Allocation {
        /// What was asked for.
        bytes: usize,
        /// The device.
        ordinal: usize,
        /// What the driver said.
        cause: Box<CudaError>,
    },
    /// NVRTC is missing, does not suit the driver and the device, or failed. The text says which.
    #[error("{0}")]
    Nvrtc(String),
    /// A kernel has a mistake, which the compiler's message shows.
    #[error("the GPU kernel does not compile: {0}")]
    InvalidKernel(String),
    /// A custom operation uses this part of WGSL, for which webccl has no CUDA.
    #[error(
        "the GPU kernel uses {0}, which webccl cannot translate for CUDA; a custom operation that needs it runs \
         on CUDA buffers as a closure with no WGSL"
    )]
    Untranslatable(String),
}

impl CudaError {
    /// Only for an error that the driver has returned, since it asks the driver for the text.
    pub(crate) fn from_driver(error: DriverError) -> Self {
        let text = error.error_string().map(CStr::to_string_lossy).unwrap_or_default().into_owned();
        Self::Driver { error, text }
    }
}

impl From<CudaError> for webccl_core::Error {
    fn from(error: CudaError) -> Self {
        Self::Setup(error.to_string())
    }
}

impl From<CudaError> for String {
    fn from(error: CudaError) -> Self {
        error.to_string()
    }
}
