//! Runs the samples that `build.rs` finds. One that is no whole program runs on two ranks, and can use the
//! names here. JavaScript's and Python's samples are run by those languages' tests.

#![cfg(test)]

use webccl::*;

include!(concat!(env!("OUT_DIR"), "/samples.rs"));

type Outcome = std::result::Result<(), Box<dyn std::error::Error>>;

struct Names {
    group: Group,
    gpu: Gpu,
    device: wgpu::Device,
    queue: wgpu::Queue,
    buffer: wgpu::Buffer,
    first: Gpu,
    second: Gpu,
    a: wgpu::Buffer,
    b: wgpu::Buffer,
    values: Vec<f32>,
    gradients: Vec<f32>,
    weights: Vec<f32>,
    on_host: Vec<f32>,
}

fn with_names(sample: impl AsyncFn(Names) -> Outcome + Sync) {
    let Some((gpu, second)) = testing::gpu().zip(testing::gpu()) else { return };
    testing::run(2, async |group| {
        let [values, gradients, weights, on_host] = [(); 4].map(|()| vec![1.0; 1000]);
        let [buffer, a, b] = [&gpu, &gpu, &second].map(|gpu| gpu.upload(&values));
        let (device, queue) = (gpu.device().clone(), gpu.queue().clone());
        let [gpu, first, second] = [&gpu, &gpu, &second].map(Gpu::clone);
        let names = Names {
            group,
            gpu,
            device,
            queue,
            buffer,
            first,
            second,
            a,
            b,
            values,
            gradients,
            weights,
            on_host,
        };
        sample(names).await.unwrap();
    });
}

/// Besides the group, a sample gets a device's number, and an address, a length and a stream on it.
#[cfg(target_os = "linux")]
fn with_cuda(sample: impl AsyncFn(Group, (usize, u64, usize, usize)) -> Outcome + Sync) {
    use cuda::cudarc::driver::{CudaContext, DevicePtr};
    let Some(_) = webccl_tests::cuda::Double::load() else { return };
    testing::run(2, async |group| {
        let stream = CudaContext::new(0).unwrap().new_stream().unwrap();
        let slice = stream.alloc_zeros::<u16>(64).unwrap();
        let address = slice.device_ptr(&stream).0;
        sample(group, (0, address, slice.len(), stream.cu_stream() as usize)).await.unwrap();
    });
}

fn compute_something_else() {}

fn compute(weights: &[f32]) -> Vec<f32> {
    weights.into()
}

fn apply(weights: &mut [f32], gradient: &[f32]) {
    weights.iter_mut().zip(gradient).for_each(|(weight, slope)| *weight -= 0.01 * slope);
}

/// Fails, so that a sample has something to recover from.
async fn train(group: &Group) -> Result<()> {
    Err(group.abort("the sample is about failure"))
}

/// Those that wait for a browser or another machine, or need a program of the reader's, are only parsed.
#[cfg(unix)]
#[test]
fn the_webccl_commands_run() {
    use std::process::Command;

    use webccl_tests::process::{binary, example, run};

    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    std::os::unix::fs::symlink(binary(), path("webccl")).unwrap();
    std::os::unix::fs::symlink(example("all_reduce"), path("my-program")).unwrap();
    let header = br#"{"w":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}"#;
    let checkpoint = [&header.len().to_le_bytes(), &header[..], &1_f32.to_le_bytes()].concat();
    (0..2).for_each(|rank| std::fs::write(path(&format!("in{rank}.safetensors")), &checkpoint).unwrap());
    let programs = format!("{}:{}", folder.path().display(), std::env::var("PATH").unwrap());

    let lines = SHELL.iter().flat_map(|block| block.lines()).map(|line| line.split(" # ").next().unwrap());
    let mut ran = 0;
    for line in lines.filter(|line| line.starts_with("webccl ") || line.starts_with("WEBCCL_TRACE=")) {
        let waits = ["serve", "--tabs", "--open", "--page", "python", "node", "target/"]
            .iter()
            .any(|word| line.contains(word));
        let line = if waits { format!("{} --help", line.split(" -- ").next().unwrap()) } else { line.into() };
        run(Command::new("sh").args(["-c", &line]).env("PATH", &programs).current_dir(&folder)).succeeded();
        ran += usize::from(!waits);
    }
    assert!(ran >= 5, "only {ran} commands were found");
}
