//! An all-reduce of GPU buffers beside its parts done bare, one after another: 2 ranks, a device each.

use std::alloc::{GlobalAlloc, Layout, System};
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use webccl::wgpu::{self, BufferUsages as Usages, MapMode};
use webccl::{Gpu, Group, HubSettings, Op, ReducedOn, Settings, Stats, testing};
use webccl_tests::targets::{Targets, median};

const LIMIT: f64 = 1.15;
const RANKS: usize = 2;
const ROUNDS: usize = 9;
const SIZES: [usize; 3] = [5_000_016, 16 << 20, 64 << 20];

const ADD: &str = "
@group(0) @binding(0) var<storage, read_write> sums: array<vec4<f32>>;
@group(0) @binding(1) var<storage> terms: array<vec4<f32>>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < arrayLength(&terms) {
        sums[id.x] += terms[id.x];
    }
}";

/// Counts the allocations that are large enough to be for a segment.
struct Counter(AtomicUsize);

#[global_allocator]
static LARGE_ALLOCATIONS: Counter = Counter(AtomicUsize::new(0));

// SAFETY: the system's allocator does all the work.
#[allow(unsafe_code)]
unsafe impl GlobalAlloc for Counter {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() >= 64 << 10 {
            self.0.fetch_add(1, Relaxed);
        }
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn main() -> ExitCode {
    let Some(gpus) = (0..RANKS).map(|_| testing::gpu()).collect::<Option<Vec<_>>>() else {
        return ExitCode::FAILURE;
    };
    println!("On {}. Times are in ms. The last ratio", gpus[0].device().adapter_info().name);
    println!("counts the kernel on one rank's share only, the least arithmetic that an all-reduce can do.\n");
    println!(
        "| bytes | dispatches | large allocations | host all-reduce | read-back | kernel | upload \
         | GPU all-reduce | over their sum | limit | | with a share's kernel |"
    );
    println!("|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|---|--:|");
    let mut targets = Targets::default();
    for bytes in SIZES {
        let adjust = |settings: &mut Settings| settings.kernels = Some(ReducedOn::Device);
        let mut ranks = testing::run_with(HubSettings::new(RANKS), adjust, async |group| {
            measure(&group, &gpus[group.rank()], bytes).await
        });
        let Measured { seconds, stats: Stats { kernel_launches, .. }, allocations } = ranks.remove(0);
        let [host, read, kernel, share, upload, whole] = seconds.map(|seconds| seconds * 1e3);
        let [ratio, strict] = [kernel, share].map(|kernel| whole / (host + read + kernel + upload));
        println!(
            "| {bytes} | {kernel_launches} | {allocations} | {host:.0} | {read:.0} | {kernel:.0} | {upload:.0} \
             | {whole:.0} | {ratio:.2}x | {LIMIT}x | {} | {strict:.2}x |",
            targets.judge(ratio <= LIMIT)
        );
    }
    targets.exit_code()
}

struct Measured {
    /// The slowest rank's median for each part and for the whole, which take turns.
    seconds: [f64; 6],
    /// Of one more call, with the large allocations that all ranks made during it.
    stats: Stats,
    allocations: usize,
}

async fn measure(group: &Group, gpu: &Gpu, bytes: usize) -> Measured {
    let input = |index: usize| (index % 251) as f32 - 100.0;
    let mut values: Vec<_> = (0..bytes / 4).map(input).collect();
    let (bare, buffer) = (Bare::new(gpu, &values), gpu.upload(&values));
    let mut times: [Vec<f64>; 6] = Default::default();
    for round in 0..=ROUNDS {
        for (part, times) in times.iter_mut().enumerate() {
            group.barrier().await.unwrap();
            let start = Instant::now();
            match part {
                0 => _ = group.all_reduce(&mut values, Op::Sum).await.unwrap(),
                1 => bare.read_back(&mut values),
                2 => bare.add(bytes),
                3 => bare.add(bytes / RANKS),
                4 => bare.upload(&values),
                _ => _ = group.all_reduce(gpu.slice::<f32>(&buffer, ..), Op::Sum).await.unwrap(),
            }
            let mut seconds = [start.elapsed().as_secs_f64()];
            group.all_reduce(&mut seconds, Op::Max).await.unwrap();
            times.extend((round > 0).then_some(seconds[0]));
        }
    }
    let before = LARGE_ALLOCATIONS.0.load(Relaxed);
    let stats = group.all_reduce(gpu.slice::<f32>(&buffer, ..), Op::Sum).await.unwrap();
    let allocations = LARGE_ALLOCATIONS.0.load(Relaxed) - before;

    group.broadcast_local(gpu.slice::<f32>(&buffer, ..), &mut values).await.unwrap();
    let growth = (RANKS as f32).powi(ROUNDS as i32 + 2);
    assert!(values.into_iter().eq((0..bytes / 4).map(|index| growth * input(index))), "the sums are wrong");
    Measured { seconds: times.map(median), stats, allocations }
}

/// Plain wgpu, with every buffer made beforehand.
struct Bare<'a> {
    gpu: &'a Gpu,
    buffer: wgpu::Buffer,
    readable: wgpu::Buffer,
    writable: wgpu::Buffer,
    pipeline: wgpu::ComputePipeline,
    bindings: wgpu::BindGroup,
}

impl<'a> Bare<'a> {
    fn new(gpu: &'a Gpu, values: &[f32]) -> Self {
        let (device, size) = (gpu.device(), size_of_val(values) as u64);
        let staging = |usage| {
            device.create_buffer(&wgpu::BufferDescriptor {
                label: None,
                size,
                usage,
                mapped_at_creation: false,
            })
        };
        let source = wgpu::ShaderSource::Wgsl(ADD.into());
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        let (buffer, terms) = (gpu.upload(values), gpu.upload(values));
        let entries = [(0, &buffer), (1, &terms)]
            .map(|(binding, buffer)| wgpu::BindGroupEntry { binding, resource: buffer.as_entire_binding() });
        let layout = &pipeline.get_bind_group_layout(0);
        Self {
            bindings: device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: None,
                layout,
                entries: &entries,
            }),
            readable: staging(Usages::MAP_READ | Usages::COPY_DST),
            writable: staging(Usages::MAP_WRITE | Usages::COPY_SRC),
            gpu,
            buffer,
            pipeline,
        }
    }

    fn wait(&self) {
        self.gpu.device().poll(wgpu::PollType::wait_indefinitely()).unwrap();
    }

    fn run(&self, record: impl FnOnce(&mut wgpu::CommandEncoder)) {
        let mut encoder = self.gpu.device().create_command_encoder(&Default::default());
        record(&mut encoder);
        self.gpu.queue().submit([encoder.finish()]);
        self.wait();
    }

    fn map(&self, buffer: &wgpu::Buffer, mode: MapMode) {
        buffer.map_async(mode, .., Result::unwrap);
        self.wait();
    }

    fn read_back(&self, values: &mut [f32]) {
        self.run(|encoder| encoder.copy_buffer_to_buffer(&self.buffer, 0, &self.readable, 0, None));
        self.map(&self.readable, MapMode::Read);
        bytemuck::cast_slice_mut(values).copy_from_slice(&self.readable.get_mapped_range(..).unwrap());
        self.readable.unmap();
    }

    fn add(&self, bytes: usize) {
        self.run(|encoder| {
            let mut pass = encoder.begin_compute_pass(&Default::default());
            pass.set_pipeline(&self.pipeline);
            pass.set_bind_group(0, &self.bindings, &[]);
            pass.dispatch_workgroups(bytes.div_ceil(256 * 16) as u32, 1, 1);
        });
    }

    fn upload(&self, values: &[f32]) {
        self.map(&self.writable, MapMode::Write);
        self.writable.get_mapped_range_mut(..).unwrap().copy_from_slice(bytemuck::cast_slice(values));
        self.writable.unmap();
        self.run(|encoder| encoder.copy_buffer_to_buffer(&self.writable, 0, &self.buffer, 0, None));
    }
}
