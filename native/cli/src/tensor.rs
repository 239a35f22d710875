//! A buffer that is filled and checked on the host, and that calls use where `--memory` says.

use anyhow::{Result, anyhow, bail, ensure};
use webccl::{Buffer, DType, Gpu, GpuSlice, Group, Untyped, wgpu};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Memory {
    Host,
    Gpu,
    Cuda,
}

impl Memory {
    pub async fn open(self) -> Result<Option<Gpu>> {
        match self {
            Self::Host => Ok(None),
            Self::Gpu => Gpu::open().await.map(Some).map_err(|cause| anyhow!("{cause}; use --memory host")),
            Self::Cuda => bail!("this release has no CUDA back end; use --memory gpu or host"),
        }
    }
}

pub struct Tensor {
    host: Untyped<Vec<u8>>,
    device: Option<GpuSlice>,
}

impl Tensor {
    pub fn new(gpu: Option<&Gpu>, dtype: DType, count: usize) -> Result<Self> {
        let len = count * dtype.size();
        let allocate = |gpu: &Gpu| {
            let (size, most) = (len.next_multiple_of(4) as u64, gpu.device().limits().max_buffer_size);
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
        };
        let device = gpu.map(allocate).transpose()?;
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(len).map_err(|_| anyhow!("there is no room for {len} bytes"))?;
        bytes.resize(len, 0);
        Ok(Self { host: Untyped(dtype, bytes), device })
    }

    /// The host's copy.
    pub fn bytes(&mut self) -> &mut [u8] {
        &mut self.host.1
    }

    pub fn buffer(&mut self) -> &mut dyn Buffer {
        match &mut self.device {
            Some(device) => device,
            None => &mut self.host,
        }
    }

    /// Makes what was written to the host's copy visible to calls.
    pub async fn upload(&mut self, group: &Group) -> Result<()> {
        if let Some(device) = &mut self.device {
            group.broadcast_local(&mut self.host, device).await?;
        }
        Ok(())
    }

    /// Brings the host's copy up to date.
    pub async fn download(&mut self, group: &Group) -> Result<&mut [u8]> {
        if let Some(device) = &mut self.device {
            group.broadcast_local(device, &mut self.host).await?;
        }
        Ok(self.bytes())
    }
}
