//! Averages a buffer that the program's own compute shader wrote, on the program's own wgpu device.

use webccl::{Gpu, Group, Op, wgpu};

const COUNT: u32 = 1_000_000;

const SHADER: &str = "
    override scale: f32;
    @group(0) @binding(0) var<storage, read_write> values: array<f32>;

    @compute @workgroup_size(64)
    fn main(@builtin(global_invocation_id) id: vec3<u32>) {
        values[id.x] = f32(id.x) * scale;
    }
";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    pollster::block_on(async {
        let group = Group::from_env().await?;
        let adapter = wgpu::Instance::default().request_adapter(&Default::default()).await?;
        let (device, queue) = adapter.request_device(&Default::default()).await?;

        let usage = wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_SRC | wgpu::BufferUsages::COPY_DST;
        let buffer = device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: 4 * u64::from(COUNT),
            usage,
            mapped_at_creation: false,
        });
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &device.create_shader_module(wgpu::ShaderModuleDescriptor {
                label: None,
                source: wgpu::ShaderSource::Wgsl(SHADER.into()),
            }),
            entry_point: None,
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &[("scale", group.rank() as f64 + 1.0)],
                ..Default::default()
            },
            cache: None,
        });
        let entries = &[wgpu::BindGroupEntry { binding: 0, resource: buffer.as_entire_binding() }];
        let bindings = device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.get_bind_group_layout(0),
            entries,
        });
        let mut encoder = device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&pipeline);
        pass.set_bind_group(0, &bindings, &[]);
        pass.dispatch_workgroups(COUNT / 64, 1, 1);
        drop(pass);
        queue.submit([encoder.finish()]);

        // There is no need to wait for the shader: the call's work follows it on the queue.
        let gpu = Gpu::new(device, queue);
        group.all_reduce(gpu.slice::<f32>(&buffer, ..), Op::Avg).await?;

        let mut last = [0.0_f32];
        group.broadcast_local(gpu.slice::<f32>(&buffer, u64::from(COUNT) - 1..), &mut last).await?;
        println!("rank {}: the last mean is {}", group.rank(), last[0]);
        Ok(group.close().await?)
    })
}
