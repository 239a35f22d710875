use std::io::Write;

use anyhow::Result;
use webccl::wgpu;

pub async fn execute() -> Result<()> {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let adapters = instance.enumerate_adapters(wgpu::Backends::all()).await;
    let mut out = std::io::stdout().lock();
    writeln!(out, "Host: reduces every type with every operation")?;
    for (index, adapter) in adapters.iter().enumerate() {
        let (info, limits) = (adapter.get_info(), adapter.limits());
        writeln!(out, "Adapter {index}: {}", describe(&info))?;
        writeln!(out, "  driver: {} {}", info.driver, info.driver_info)?;
        writeln!(out, "  largest buffer: {} MiB", limits.max_buffer_size >> 20)?;
        if adapter.get_downlevel_capabilities().flags.contains(wgpu::DownlevelFlags::COMPUTE_SHADERS) {
            writeln!(out, "  reduces all but f64 and integer avg, which pass through the host")?;
        } else {
            writeln!(out, "  has no compute shaders")?;
        }
    }
    if adapters.is_empty() {
        writeln!(out, "No GPU adapter was found, so ranks here use host memory")?;
    }
    Ok(writeln!(out, "CUDA: this release has no CUDA back end")?)
}

pub fn describe(info: &wgpu::AdapterInfo) -> String {
    let emulated = if info.device_type == wgpu::DeviceType::Cpu { ", emulated on the CPU" } else { "" };
    format!("{} ({:?}{emulated})", info.name, info.backend)
}
