//! A wgpu device and its buffers, as calls take them.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use parking_lot::Mutex;
use webccl_core::arithmetic::{DType, Element};
use webccl_core::memory::{Buffer, Device, DeviceMemory, Memories, Memory, Region, Stages};
use wgpu::BufferUsages;

use crate::error::GpuError;
use crate::stages::{Pipelines, WgpuStages, direct_mapping};

/// A wgpu device whose buffers calls can use. Make one for each device, and clone it: it keeps the
/// compiled kernels, and a rank keeps staging buffers for as long as it lives.
///
/// ```no_run
/// use webccl::{Gpu, Group, Op};
///
/// # pollster::block_on(async {
/// let (gpu, group) = (Gpu::open().await?, Group::from_env().await?);
/// let gradients = gpu.upload(&[0.5_f32; 1000]);
/// group.all_reduce(gpu.slice::<f32>(&gradients, ..), Op::Avg).await?;
/// group.close().await
/// # }).unwrap();
/// ```
#[derive(Clone)]
pub struct Gpu(Arc<WgpuDevice>);

struct WgpuDevice {
    device: wgpu::Device,
    queue: wgpu::Queue,
    pipelines: Pipelines,
}

impl Device for WgpuDevice {
    fn stages(&self) -> Result<Box<dyn Stages>, String> {
        Ok(Box::new(WgpuStages::new(&self.device, &self.queue, &self.pipelines)?))
    }
}

impl Gpu {
    /// Uses the caller's device. It needs no features, and no limits beyond the defaults. Where memory is
    /// unified, `MAPPABLE_PRIMARY_BUFFERS` saves a copy.
    pub fn new(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        Self(Arc::new(WgpuDevice { device, queue, pipelines: Arc::new(Mutex::new(HashMap::new())) }))
    }

    /// Opens a device on the default adapter, with all of the adapter's limits, or says why there is none.
    /// wgpu's variables, such as `WGPU_BACKEND`, steer the choice, and `LOCAL_RANK` picks among several.
    pub async fn open() -> Result<Self, GpuError> {
        let adapter = crate::adapter::default_adapter().await?;
        let descriptor = wgpu::DeviceDescriptor {
            required_features: adapter.features()
                & (wgpu::Features::SHADER_F64 | direct_mapping(&adapter.get_info())),
            required_limits: adapter.limits(),
            ..Default::default()
        };
        let (device, queue) = adapter.request_device(&descriptor).await.map_err(GpuError::NoDevice)?;
        Ok(Self::new(device, queue))
    }

    /// The device.
    pub fn device(&self) -> &wgpu::Device {
        &self.0.device
    }

    /// The queue. A call sees all that was submitted to it before, and later submissions see the result.
    pub fn queue(&self) -> &wgpu::Queue {
        &self.0.queue
    }

    /// A range of a buffer, in elements, for a call. The buffer needs `COPY_SRC` and `COPY_DST`.
    pub fn slice<T: Element>(&self, buffer: &wgpu::Buffer, elements: impl RangeBounds<u64>) -> GpuSlice {
        self.slice_of(T::DTYPE, buffer, elements)
    }

    /// [`Gpu::slice`] for a type that is known only at run time.
    pub fn slice_of(&self, dtype: DType, buffer: &wgpu::Buffer, elements: impl RangeBounds<u64>) -> GpuSlice {
        let start = match elements.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match elements.end_bound() {
            Bound::Included(&last) => Some(last.saturating_add(1)),
            Bound::Excluded(&end) => Some(end),
            Bound::Unbounded => None,
        };
        let memory = if buffer.usage().contains(BufferUsages::COPY_SRC | BufferUsages::COPY_DST) {
            let allocation = BuildHasherDefault::<DefaultHasher>::default().hash_one(buffer);
            let region = Region::of_elements(allocation, buffer.size(), dtype, (start, end));
            region.map(|region| DeviceMemory::new(self.0.clone(), Arc::new(buffer.clone()), region))
        } else {
            Err(format!("a GPU buffer needs the usages COPY_SRC and COPY_DST, but has {:?}", buffer.usage()))
        };
        GpuSlice { dtype, memory }
    }

    /// Makes a buffer that holds `values`, and that both calls and compute shaders can use. Its size is
    /// rounded up to a multiple of 4 bytes.
    pub fn upload<T: Element>(&self, values: &[T]) -> wgpu::Buffer {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let bytes: &[u8] = bytemuck::cast_slice(values);
        let (size, mapped_at_creation) = (bytes.len().next_multiple_of(4) as u64, !bytes.is_empty());
        let buffer = self.device().create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation,
        });
        // A lost device maps nothing. The call that gets the buffer reports the loss.
        if mapped_at_creation && let Ok(mut view) = buffer.get_mapped_range_mut(..) {
            view.slice(..bytes.len()).copy_from_slice(bytes);
            drop(view);
            buffer.unmap();
        }
        buffer
    }
}

/// Elements in a GPU buffer. It holds a handle to the buffer, so background calls can own it.
///
/// ```
/// use webccl::{Op, testing};
///
/// let Some(gpu) = testing::gpu() else { return };
/// testing::run(2, async |group| {
///     let buffer = gpu.upload(&[1_u32, 2, 3, 4]);
///     let (middle, mut sums) = (gpu.slice::<u32>(&buffer, 1..3), [0_u32; 2]);
///     group.all_reduce((middle, &mut sums), Op::Sum).await.unwrap();
///     assert_eq!(sums, [4, 6]);
/// });
/// ```
#[derive(Clone)]
pub struct GpuSlice {
    dtype: DType,
    /// A range that makes no sense is reported by the call that gets it.
    memory: Result<DeviceMemory, String>,
}

impl Buffer for GpuSlice {
    fn lend<'a>(&'a mut self, into: &mut Memories<'a>) -> Result<(), String> {
        into.push(Memory::device(self.dtype, self.memory.as_ref().map_err(String::clone)?));
        Ok(())
    }
}
