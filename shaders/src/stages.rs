//! The staging ring on a wgpu device.

use std::collections::HashMap;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use webccl_core::arithmetic::Shader;
use webccl_core::memory::{Batch, Spot, Stages, Transfer};
use wgpu::{BufferUsages as Usages, ErrorFilter, MapMode};

/// A device's compiled kernels.
pub type Pipelines = Arc<Mutex<HashMap<Shader, wgpu::ComputePipeline>>>;

/// Something that must have gone well for a batch to count.
type Check = BoxFuture<'static, Result<(), String>>;

pub struct WgpuStages {
    device: wgpu::Device,
    queue: wgpu::Queue,
    pipelines: Pipelines,
    layout: wgpu::PipelineLayout,
    stages: Vec<Stage>,
    is_emulated: bool,
}

struct Stage {
    /// Mapped except while its batch runs. Where memory is unified it is the work buffer itself.
    upload: wgpu::Buffer,
    work: wgpu::Buffer,
    download: wgpu::Buffer,
    binding: wgpu::BindGroup,
    checks: Vec<Check>,
}

/// The feature that lets kernels work in mapped memory, unless that would be across a bus.
pub fn direct_mapping(adapter: &wgpu::AdapterInfo) -> wgpu::Features {
    match adapter.device_type {
        wgpu::DeviceType::IntegratedGpu | wgpu::DeviceType::Cpu => wgpu::Features::MAPPABLE_PRIMARY_BUFFERS,
        _ => wgpu::Features::empty(),
    }
}

/// Runs `work` so that its errors come back as a future. Uncaught, wgpu would panic.
fn guarded<T>(device: &wgpu::Device, work: impl FnOnce() -> T) -> (T, Check) {
    let [a, b, c] = [ErrorFilter::Internal, ErrorFilter::OutOfMemory, ErrorFilter::Validation]
        .map(|filter| device.push_error_scope(filter));
    let result = work();
    let errors = futures::future::join3(c.pop(), b.pop(), a.pop());
    let check = errors
        .map(|(a, b, c)| a.or(b).or(c).map_or(Ok(()), |error| Err(format!("the GPU reported: {error}"))));
    (result, check.boxed())
}

fn map(buffer: &wgpu::Buffer, mode: MapMode, len: u32) -> Check {
    let (sender, receiver) = oneshot::channel();
    buffer.map_async(mode, ..u64::from(len), |result| drop(sender.send(result)));
    receiver.map(|result| result.ok().and_then(Result::ok).ok_or_else(lost)).boxed()
}

/// `Device::poll` panics when the driver reports a loss. The layer below it returns that, and a poll that
/// does not wait has no other error.
fn poll_device(device: &wgpu::Device) -> Result<(), String> {
    #[cfg(not(target_arch = "wasm32"))]
    if let Some(core) = device.as_core() {
        return core.poll(wgpu::wgt::PollType::Poll).map(drop).map_err(|_| lost());
    }
    device.poll(wgpu::PollType::Poll).map(drop).map_err(|error| format!("the GPU reported: {error}"))
}

fn lost() -> String {
    "the GPU device was lost".into()
}

impl WgpuStages {
    pub fn new(device: &wgpu::Device, queue: &wgpu::Queue, pipelines: &Pipelines) -> Result<Self, String> {
        let ((layout, mut stages), mut check) = guarded(device, || {
            let ty = wgpu::BindingType::Buffer {
                ty: wgpu::BufferBindingType::Storage { read_only: false },
                has_dynamic_offset: false,
                min_binding_size: None,
            };
            let entries = &[wgpu::BindGroupLayoutEntry {
                binding: 0,
                visibility: wgpu::ShaderStages::COMPUTE,
                ty,
                count: None,
            }];
            let bindings =
                device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries });
            let layout = wgpu::PipelineLayoutDescriptor {
                bind_group_layouts: &[Some(&bindings)],
                ..Default::default()
            };
            let stages: Vec<_> = (0..Batch::STAGES).map(|_| Stage::new(device, &bindings)).collect();
            (device.create_pipeline_layout(&layout), stages)
        });
        // Natively the answer is known at once. On the web the first batch waits for it.
        match (&mut check).now_or_never() {
            Some(result) => result?,
            None => stages[0].checks.push(check),
        }
        Ok(Self {
            device: device.clone(),
            queue: queue.clone(),
            pipelines: pipelines.clone(),
            layout,
            stages,
            is_emulated: device.adapter_info().device_type == wgpu::DeviceType::Cpu,
        })
    }

    fn pipeline(&self, shader: &Shader) -> Result<wgpu::ComputePipeline, String> {
        if let Some(pipeline) = self.pipelines.lock().get(shader) {
            return Ok(pipeline.clone());
        }
        let (label, source) = (Some("webccl"), wgpu::ShaderSource::Wgsl(crate::source(shader).into()));
        let module = self.device.create_shader_module(wgpu::ShaderModuleDescriptor { label, source });
        // Natively, the device's own error leaves out what is wrong with a custom operation's text.
        let mut messages =
            module.get_compilation_info().now_or_never().into_iter().flat_map(|info| info.messages);
        if let Some(error) =
            messages.find(|message| message.message_type == wgpu::CompilationMessageType::Error)
        {
            return Err(format!("the GPU kernel does not compile: {}", error.message.trim()));
        }
        let pipeline = self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: Some(&self.layout),
            module: &module,
            entry_point: Some("main"),
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &crate::constants(shader),
                ..Default::default()
            },
            cache: None,
        });
        self.pipelines.lock().insert(shader.clone(), pipeline.clone());
        Ok(pipeline)
    }

    fn encode(&self, stage: &Stage, batch: &Batch) -> Result<wgpu::CommandBuffer, String> {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        if stage.upload != stage.work {
            encoder.copy_buffer_to_buffer(&stage.upload, 0, &stage.work, 0, u64::from(batch.uploaded));
        }
        stage.copy(&mut encoder, &batch.before)?;
        if let Some(shader) = batch.shader.as_ref().filter(|_| batch.workgroups > 0) {
            let mut pass = encoder.begin_compute_pass(&Default::default());
            pass.set_pipeline(&self.pipeline(shader)?);
            pass.set_bind_group(0, &stage.binding, &[]);
            pass.dispatch_workgroups(batch.workgroups, 1, 1);
        }
        stage.copy(&mut encoder, &batch.after)?;
        Ok(encoder.finish())
    }
}

impl Stage {
    fn new(device: &wgpu::Device, layout: &wgpu::BindGroupLayout) -> Self {
        let buffer = |size: u32, usage: Usages| {
            let mapped_at_creation = usage.contains(Usages::MAP_WRITE);
            device.create_buffer(&wgpu::BufferDescriptor {
                label: Some("webccl staging"),
                size: size.into(),
                usage,
                mapped_at_creation,
            })
        };
        let usage = Usages::STORAGE | Usages::COPY_SRC | Usages::COPY_DST;
        let (upload, work) = if device.features().intersects(direct_mapping(&device.adapter_info())) {
            let work = buffer(Batch::WORK_BYTES, usage | Usages::MAP_WRITE);
            (work.clone(), work)
        } else {
            (
                buffer(Batch::TRANSFER_BYTES, Usages::MAP_WRITE | Usages::COPY_SRC),
                buffer(Batch::WORK_BYTES, usage),
            )
        };
        let entries = &[wgpu::BindGroupEntry { binding: 0, resource: work.as_entire_binding() }];
        Self {
            upload,
            download: buffer(Batch::TRANSFER_BYTES, Usages::MAP_READ | Usages::COPY_DST),
            binding: device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries }),
            work,
            checks: Vec::new(),
        }
    }

    fn locate<'a>(&'a self, spot: &'a Spot) -> Result<(&'a wgpu::Buffer, u64), String> {
        Ok(match spot {
            Spot::Caller(buffer, offset) => {
                (buffer.downcast_ref().ok_or("the buffer is not wgpu's")?, *offset)
            }
            Spot::Work(offset) => (&self.work, u64::from(*offset)),
            Spot::Download(offset) => (&self.download, u64::from(*offset)),
        })
    }

    fn copy(&self, encoder: &mut wgpu::CommandEncoder, transfers: &[Transfer]) -> Result<(), String> {
        for Transfer { from, to, len } in transfers {
            let ((from, source), (to, target)) = (self.locate(from)?, self.locate(to)?);
            encoder.copy_buffer_to_buffer(from, source, to, target, u64::from(*len));
        }
        Ok(())
    }
}

impl Stages for WgpuStages {
    fn upload(&mut self, stage: usize, offset: u32, bytes: &[u8]) -> Result<(), String> {
        let range = u64::from(offset)..u64::from(offset) + bytes.len() as u64;
        self.stages[stage].upload.get_mapped_range_mut(range).map_err(|_| lost())?.copy_from_slice(bytes);
        Ok(())
    }

    fn submit(&mut self, index: usize, batch: &Batch) -> Result<(), String> {
        let stage = &self.stages[index];
        let (maps, check) = guarded(&self.device, || {
            stage.upload.unmap();
            self.queue.submit([self.encode(stage, batch)?]);
            Ok::<_, String>([
                map(&stage.upload, MapMode::Write, Batch::TRANSFER_BYTES),
                map(&stage.download, MapMode::Read, batch.downloaded),
            ])
        });
        // Checked from the back: an error's cause comes before the maps that it broke.
        self.stages[index].checks.splice(..0, maps?.into_iter().chain([check]));
        Ok(())
    }

    fn poll(&mut self, stage: usize, waker: &Waker) -> Poll<Result<(), String>> {
        poll_device(&self.device)?;
        let checks = &mut self.stages[stage].checks;
        while let Some(check) = checks.last_mut() {
            ready!(check.poll_unpin(&mut Context::from_waker(waker)))?;
            checks.pop();
        }
        Poll::Ready(Ok(()))
    }

    fn download(&mut self, stage: usize, offset: u32, len: u32, into: &mut Vec<u8>) -> Result<(), String> {
        let start = offset / 8 * 8;
        let view = self.stages[stage]
            .download
            .get_mapped_range(u64::from(start)..u64::from((offset + len).next_multiple_of(4)));
        into.extend_from_slice(&view.map_err(|_| lost())?[(offset - start) as usize..][..len as usize]);
        Ok(())
    }

    fn release(&mut self, stage: usize) {
        // If the device was lost just now, the next batch says so.
        drop(guarded(&self.device, || self.stages[stage].download.unmap()));
    }

    fn workgroup_bytes(&self) -> u32 {
        if self.is_emulated { Batch::EMULATED_WORKGROUP_BYTES } else { Batch::WORKGROUP_BYTES }
    }
}

impl Drop for WgpuStages {
    fn drop(&mut self) {
        // On the web, dropping a buffer leaves its memory to the garbage collector.
        self.stages
            .iter()
            .flat_map(|stage| [&stage.upload, &stage.work, &stage.download])
            .for_each(wgpu::Buffer::destroy);
    }
}
