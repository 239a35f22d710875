//! Times the f32 sum kernel alone, on two large sources, against a copy on the same device.
//!
//! `kernel_bandwidth wgpu|cuda MIB` prints the GB/s that each of the two reads and writes.

use std::error::Error;
use std::time::{Duration, Instant};

use webccl::cuda::cudarc::driver::{CudaContext, DevicePtr, DevicePtrMut, result};
use webccl::cuda::{Cuda, kernel::Source};
use webccl::{DType, Gpu, Group, Op, wgpu};
use webccl_core::arithmetic::{Kernel, Shader};
use webccl_core::memory::Batch;
use webccl_tests::targets::median;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// A workgroup's words of each of the two sources, as staging gives them to a GPU.
const WORKGROUP_WORDS: usize = Batch::WORKGROUP_BYTES as usize / 8;

/// One batch with one job, far larger than staging would make it.
struct Work {
    words: Vec<u32>,
    workgroups: u32,
    /// The elements in each source, and the word at which the first starts. The other and the sum follow it.
    count: usize,
    start: usize,
}

impl Work {
    fn new(mebibytes: usize) -> Self {
        let count = mebibytes << 18;
        let workgroups = count / WORKGROUP_WORDS;
        let record = 3 * workgroups;
        let start = (record + 8).next_multiple_of(1024);
        let [first, second, sum] = [0, 1, 2].map(|index| 4 * (start + index * count));
        let firsts = (0..count).step_by(WORKGROUP_WORDS);
        let mut table: Vec<_> = firsts.flat_map(|first| [record, first, first + WORKGROUP_WORDS]).collect();
        table.extend([0, count, sum, 2, 1_f32.to_bits() as usize, 2, 4 * first, 4 * second]);
        table.resize(start, 0);
        let mut words: Vec<_> = table.into_iter().map(|word| word.try_into().unwrap()).collect();
        words.extend((0..2 * count).map(|index| (1.0 + (index % 1021) as f32).to_bits()));
        words.resize(start + 3 * count, 0);
        Self { words, workgroups: workgroups as u32, count, start }
    }

    fn check(&self, after: &[u32]) -> Result<()> {
        let part = |index: usize| {
            after[self.start + index * self.count..][..self.count].iter().map(|&bits| f32::from_bits(bits))
        };
        let is_right = part(0).zip(part(1)).map(|(a, b)| a + b).eq(part(2));
        if is_right { Ok(()) } else { Err("the kernel's sums are wrong".into()) }
    }
}

/// The median seconds for one piece of work. `run` queues so many of them, and waits.
fn time(mut run: impl FnMut(u32) -> Result<()>) -> Result<f64> {
    let mut each = |times: u32| {
        let start = Instant::now();
        run(times).map(|()| start.elapsed() / times)
    };
    each(1)?;
    let times = 1 + Duration::from_millis(30).div_duration_f64(each(1)?) as u32;
    Ok(median((0..9).map(|_| Ok(each(times)?.as_secs_f64())).collect::<Result<_>>()?))
}

fn on_wgpu(shader: &Shader, mebibytes: usize) -> Result<(Work, [f64; 2])> {
    let gpu = pollster::block_on(Gpu::open())?;
    let (device, largest) = (gpu.device(), gpu.device().limits().max_storage_buffer_binding_size as usize);
    let work = Work::new(mebibytes.min(largest >> 22));
    let (buffer, other) = (gpu.upload(&work.words), gpu.upload(&vec![0_u32; work.count]));
    let source = wgpu::ShaderSource::Wgsl(webccl_shaders::source(shader).into());
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
        entry_point: Some("main"),
        compilation_options: wgpu::PipelineCompilationOptions {
            constants: &webccl_shaders::constants(shader),
            ..Default::default()
        },
        cache: None,
    });
    let (layout, entries) = (
        &pipeline.get_bind_group_layout(0),
        &[wgpu::BindGroupEntry { binding: 0, resource: buffer.as_entire_binding() }],
    );
    let binding = device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries });
    let time_encoded = |encode: &dyn Fn(&mut wgpu::CommandEncoder)| {
        time(|times| {
            let mut encoder = device.create_command_encoder(&Default::default());
            (0..times).for_each(|_| encode(&mut encoder));
            gpu.queue().submit([encoder.finish()]);
            Ok(device.poll(wgpu::PollType::wait_indefinitely()).map(drop)?)
        })
    };
    let kernel = time_encoded(&|encoder| {
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&pipeline);
        pass.set_bind_group(0, &binding, &[]);
        pass.dispatch_workgroups(work.workgroups, 1, 1);
    })?;
    let copy = time_encoded(&|encoder| {
        encoder.copy_buffer_to_buffer(&buffer, 4 * work.start as u64, &other, 0, other.size())
    })?;

    let mut after = vec![0_u32; work.words.len()];
    let group = pollster::block_on(Group::with_settings(Default::default()))?;
    pollster::block_on(group.broadcast_local(gpu.slice::<u32>(&buffer, ..), &mut after))?;
    work.check(&after).map(|()| (work, [kernel, copy]))
}

#[allow(unsafe_code)]
fn on_cuda(shader: &Shader, mebibytes: usize) -> Result<(Work, [f64; 2])> {
    let (cuda, source, work) = (Cuda::open()?, Source::print(shader)?, Work::new(mebibytes));
    let (nvrtc, target) = cuda.compiler();
    let (image, stream) =
        (nvrtc.compile(&source, target)?, CudaContext::new(cuda.ordinal())?.default_stream());
    let (mut buffer, other) = (stream.clone_htod(&work.words)?, stream.clone_htod(&vec![0_u32; work.count])?);
    let (mut address, mut words) = (buffer.device_ptr_mut(&stream).0, work.words.len() as u32);
    let (from, to) = (address + 4 * work.start as u64, other.device_ptr(&stream).0);
    // SAFETY: NVRTC has just made the image.
    let function = unsafe {
        result::module::get_function(
            result::module::load_data(image.as_ptr().cast())?,
            Source::ENTRY_POINT.into(),
        )
    }?;
    let kernel = time(|times| {
        let (grid, block) = ((work.workgroups, 1, 1), (source.threads, 1, 1));
        let arguments = &mut [(&raw mut address).cast(), (&raw mut words).cast()];
        // SAFETY: these are the kernel's parameters, and it keeps within the buffer.
        (0..times).try_for_each(|_| unsafe {
            result::launch_kernel(function, grid, block, 0, stream.cu_stream(), arguments)
        })?;
        Ok(stream.synchronize()?)
    })?;
    let copy = time(|times| {
        // SAFETY: both buffers have these bytes.
        (0..times).try_for_each(|_| unsafe {
            result::memcpy_dtod_async(to, from, 4 * work.count, stream.cu_stream())
        })?;
        Ok(stream.synchronize()?)
    })?;
    work.check(&stream.clone_dtoh(&buffer)?).map(|()| (work, [kernel, copy]))
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let shader =
        Kernel::new(DType::F32, &Op::Sum.into())?.shader().ok_or("there is no kernel for the sum")?;
    let (work, [kernel, copy]) = match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["wgpu", mebibytes] => on_wgpu(&shader, mebibytes.parse()?)?,
        ["cuda", mebibytes] => on_cuda(&shader, mebibytes.parse()?)?,
        _ => return Err("usage: kernel_bandwidth wgpu|cuda MIB".into()),
    };
    let gigabytes = 4e-9 * work.count as f64;
    println!("{:.2} {:.2}", 3.0 * gigabytes / kernel, 2.0 * gigabytes / copy);
    Ok(())
}
