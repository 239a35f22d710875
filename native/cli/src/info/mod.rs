//! `webccl info`: what this machine has, and whether it computes rightly.

mod conformance;

use std::io::Write;

use anyhow::{Result, ensure};
use webccl::wgpu;

use crate::device::{Device, describe};

const REDUCES: &str = "  reduces all but f64 and integer avg, which pass through the host";

/// List the GPU adapters and CUDA devices, and what each can do
#[derive(clap::Args)]
pub struct Info {
    /// Instead, check that the default adapter and CUDA device give the same bits as the host
    #[arg(long)]
    check: bool,
}

impl Info {
    pub async fn execute(self) -> Result<()> {
        let out = &mut std::io::stdout();
        if self.check {
            return check(out).await;
        }
        writeln!(out, "Host: reduces every type with every operation")?;
        list_adapters(out).await?;
        list_cuda_devices(out)
    }
}

async fn list_adapters(out: &mut impl Write) -> Result<()> {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let adapters = instance.enumerate_adapters(wgpu::Backends::all()).await;
    for (index, adapter) in adapters.iter().enumerate() {
        let (info, limits) = (adapter.get_info(), adapter.limits());
        writeln!(out, "Adapter {index}: {}", describe(&info))?;
        writeln!(out, "  driver: {} {}", info.driver, info.driver_info)?;
        writeln!(out, "  largest buffer: {} MiB", limits.max_buffer_size >> 20)?;
        if adapter.get_downlevel_capabilities().flags.contains(wgpu::DownlevelFlags::COMPUTE_SHADERS) {
            writeln!(out, "{REDUCES}")?;
        } else {
            writeln!(out, "  has no compute shaders")?;
        }
    }
    if adapters.is_empty() {
        writeln!(out, "No GPU adapter was found, so ranks here use host memory")?;
    }
    Ok(())
}

#[cfg(feature = "cuda")]
fn list_cuda_devices(out: &mut impl Write) -> Result<()> {
    use webccl::cuda::Cuda;
    let count = match Cuda::count() {
        Ok(count) => count,
        Err(cause) => return Ok(writeln!(out, "CUDA: {cause}")?),
    };
    for ordinal in 0..count {
        match Cuda::device(ordinal) {
            Ok(cuda) => {
                let (nvrtc, target) = cuda.compiler();
                let (major, minor) = nvrtc.version;
                writeln!(out, "CUDA device {ordinal}: {}", cuda.name())?;
                writeln!(out, "  kernels: compiled for {target} by NVRTC {major}.{minor}\n{REDUCES}")?;
            }
            Err(cause) => writeln!(out, "CUDA device {ordinal} cannot be used: {cause}")?,
        }
    }
    Ok(())
}

#[cfg(not(feature = "cuda"))]
fn list_cuda_devices(out: &mut impl Write) -> Result<()> {
    Ok(writeln!(out, "CUDA: {}", crate::device::WITHOUT_CUDA)?)
}

/// Prints a line for both interfaces together and one for each, which starts with its verdict.
async fn check(out: &mut impl Write) -> Result<()> {
    let (wgpu, cuda) = (Device::wgpu().await, Device::cuda());
    let together = [cuda.as_ref().ok(), wgpu.as_ref().ok(), None];
    let mixed = match together {
        [Some(_), Some(_), _] => Ok("a CUDA, a wgpu and a host rank"),
        [Some(_), None, _] => Ok("a CUDA rank and two host ranks"),
        [None, Some(_), _] => Ok("a wgpu rank and two host ranks"),
        [None, None, _] => Err("there is no GPU"),
    };
    let alone =
        |device: &Result<Device, String>| device.as_ref().map(Device::to_string).map_err(String::clone);
    // The mixed group is first so that each kernel is compiled once, not by three ranks at a time.
    let checks = [
        ("mixed", mixed.map(String::from).map_err(String::from), together),
        ("wgpu", alone(&wgpu), [wgpu.as_ref().ok(); 3]),
        ("CUDA", alone(&cuda), [cuda.as_ref().ok(); 3]),
    ];
    let mut has_failed = false;
    for (name, subject, devices) in checks {
        match subject.map(|subject| (subject, conformance::check(devices))) {
            Ok((subject, Ok(summary))) => writeln!(out, "passed   {name}: {subject}: {summary}")?,
            Ok((subject, Err(error))) => {
                has_failed = true;
                let error = format!("{error:#}");
                let (first, rest) = error.split_once('\n').unwrap_or((&error, ""));
                writeln!(out, "FAILED   {name}: {subject}: {first}")?;
                rest.lines().try_for_each(|line| writeln!(std::io::stderr(), "{line}"))?
            }
            #[cfg(feature = "cuda")]
            Err(cause) if name == "CUDA" && webccl::cuda::Cuda::count().is_ok_and(|count| count > 0) => {
                has_failed = true;
                writeln!(out, "FAILED   {name}: {cause}")?
            }
            Err(cause) => writeln!(out, "SKIPPED  {name}: {cause}")?,
        }
    }
    ensure!(!has_failed, "a GPU failed the check; WEBCCL_KERNELS=host keeps arithmetic off it");
    ensure!(mixed.is_ok(), "there is no GPU to check");
    Ok(())
}
