//! Scatter, compute, reduce, gather. The root scatters 500,000 ones; each rank multiplies its share by
//! rank + 1 on its GPU and sums x²/2 there; the sums are reduced to the root, and the shares gathered.
//!
//! It runs in f64 if every rank's adapter has that, and in f32 otherwise, as with a tab:
//!
//! ```text
//! webccl run -n 1 --tabs 1 --page native/examples/scatter_compute_gather -- \
//!     target/debug/examples/scatter_compute_gather
//! ```

use std::fmt::Display;

use webccl::{DType, Element, Gpu, Group, Op, wgpu};

const COUNT: usize = 500_000;
const ROOT: usize = 0;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    pollster::block_on(async {
        let (gpu, group) = (Gpu::open().await?, Group::from_env().await?);
        let mut all_have_f64 = [gpu.device().features().contains(wgpu::Features::SHADER_F64)];
        group.all_reduce(&mut all_have_f64, Op::And).await?;
        if all_have_f64[0] {
            run::<f64>(&group, &gpu).await?;
        } else {
            run::<f32>(&group, &gpu).await?;
        }
        Ok(group.close().await?)
    })
}

async fn run<T: Element + From<u8> + Display>(group: &Group, gpu: &Gpu) -> webccl::Result<()> {
    let (rank, size) = (group.rank(), group.size());
    let mut whole = vec![T::from(1); if rank == ROOT { COUNT } else { 0 }];
    let share = gpu.upload(&vec![T::from(0); COUNT / size + usize::from(rank < COUNT % size)]);
    let (own_sum, mut sum) = (gpu.upload(&[T::from(0)]), [T::from(0)]);

    group.scatter((&whole, gpu.slice::<T>(&share, ..)), ROOT).await?;
    let enable = if T::DTYPE == DType::F64 { "enable wgpu_f64;" } else { "" };
    compute(
        gpu,
        &format!("{enable} alias Real = {}; const FACTOR = {};", T::DTYPE, rank + 1),
        [&share, &own_sum],
    );
    group.reduce((gpu.slice::<T>(&own_sum, ..), &mut sum), Op::Sum, ROOT).await?;
    group.gather((gpu.slice::<T>(&share, ..), &mut whole), ROOT).await?;

    if rank == ROOT {
        println!(
            "in {}, the sum is {} and the shares run from {} to {}",
            T::DTYPE,
            sum[0],
            whole[0],
            whole[COUNT - 1]
        );
    }
    Ok(())
}

fn compute(gpu: &Gpu, declarations: &str, buffers: [&wgpu::Buffer; 2]) {
    let (device, source) = (
        gpu.device(),
        wgpu::ShaderSource::Wgsl([declarations, include_str!("compute.wgsl")].concat().into()),
    );
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    let entries = &[0, 1].map(|binding| wgpu::BindGroupEntry {
        binding,
        resource: buffers[binding as usize].as_entire_binding(),
    });
    let bindings = device.create_bind_group(&wgpu::BindGroupDescriptor {
        label: None,
        layout: &pipeline.get_bind_group_layout(0),
        entries,
    });
    let mut encoder = device.create_command_encoder(&Default::default());
    let mut pass = encoder.begin_compute_pass(&Default::default());
    pass.set_pipeline(&pipeline);
    pass.set_bind_group(0, &bindings, &[]);
    pass.dispatch_workgroups(1, 1, 1);
    drop(pass);
    gpu.queue().submit([encoder.finish()]);
}
