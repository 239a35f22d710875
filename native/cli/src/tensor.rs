//! A buffer that is filled and checked on the host, and that calls use where `--memory` says.

use anyhow::{Result, anyhow};
use webccl::{Buffer, DType, Group, Untyped};

use crate::device::Device;

pub struct Tensor {
    host: Untyped<Vec<u8>>,
    device: Option<Box<dyn Buffer>>,
}

impl Tensor {
    pub fn new(device: Option<&Device>, dtype: DType, count: usize) -> Result<Self> {
        let len = count * dtype.size();
        let device = device.map(|device| device.allocate(dtype, count)).transpose()?;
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
