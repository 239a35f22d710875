//! The GPU that `--memory` names.

use std::fmt;

use anyhow::{Result, anyhow, ensure};
use webccl::{Buffer, DType, Gpu, GpuSlice, wgpu};

#[cfg(not(feature = "cuda"))]
pub const WITHOUT_CUDA: &str = "this webccl was built without the feature `cuda`";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Memory {
    Host,
    Gpu,
    Cuda,
}

impl Memory {
    pub async fn open(self) -> Result<Option<Device>> {
        match self {
            Self::Host => Ok(None),
            Self::Gpu => {
                Device::wgpu().await.map(Some).map_err(|cause| anyhow!("{cause}; use --memory host"))
            }
            Self::Cuda => {
                Device::cuda().map(Some).map_err(|cause| anyhow!("{cause}; use --memory gpu or host"))
            }
        }
    }
}

/// A GPU, through one interface or the other.
pub enum Device {
    Wgpu(Gpu),
    #[cfg(feature = "cuda")]
    Cuda(webccl::cuda::Cuda),
}

impl Device {
    /// The default adapter.
    pub async fn wgpu() -> Result<Self, String> {
        Ok(Self::Wgpu(Gpu::open().await?))
    }

    /// The default CUDA device.
    pub fn cuda() -> Result<Self, String> {
        #[cfg(feature = "cuda")]
        return Ok(Self::Cuda(webccl::cuda::Cuda::open()?));
        #[cfg(not(feature = "cuda"))]
        Err(WITHOUT_CUDA.into())
    }

    pub fn allocate(&self, dtype: DType, count: usize) -> Result<Box<dyn Buffer>> {
        Ok(match self {
            Self::Wgpu(gpu) => Box::new(allocate_on_wgpu(gpu, dtype, count)?),
            #[cfg(feature = "cuda")]
            Self::Cuda(cuda) => Box::new(cuda.allocate(dtype, count)?),
        })
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Wgpu(gpu) => f.write_str(&describe(&gpu.device().adapter_info())),
            #[cfg(feature = "cuda")]
            Self::Cuda(cuda) => write!(f, "{} (CUDA device {})", cuda.name(), cuda.ordinal()),
        }
    }
}

fn allocate_on_wgpu(gpu: &Gpu, dtype: DType, count: usize) -> Result<GpuSlice> {
    let (size, most) =
        ((count * dtype.size()).next_multiple_of(4) as u64, gpu.device().limits().max_buffer_size);
    ensure!(size <= most, "this GPU's largest buffer is {most} bytes, not {size}");
    let usage = wgpu::BufferUsages::COPY_SRC | wgpu::BufferUsages::COPY_DST;
    let scope = gpu.device().push_error_scope(wgpu::ErrorFilter::OutOfMemory);
    let buffer = gpu.device().create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size,
        usage,
        mapped_at_creation: false,
    });
    ensure!(pollster::block_on(scope.pop()).is_none(), "the GPU has no room for {size} bytes");
    Ok(gpu.slice_of(dtype, &buffer, ..count as u64))
}

pub fn describe(info: &wgpu::AdapterInfo) -> String {
    let emulated = if info.device_type == wgpu::DeviceType::Cpu { ", emulated on the CPU" } else { "" };
    format!("{} ({:?}{emulated})", info.name, info.backend)
}
