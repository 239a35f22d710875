//! Which GPU a process uses when it names none.

use crate::error::GpuError;
use crate::local_rank::local_rank;

/// The adapter that wgpu prefers. The ranks of one machine take turns among those of its kind.
pub async fn default_adapter() -> Result<wgpu::Adapter, GpuError> {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let power_preference =
        wgpu::PowerPreference::from_env().unwrap_or(wgpu::PowerPreference::HighPerformance);
    let options = wgpu::RequestAdapterOptions { power_preference, ..Default::default() };
    let preferred = instance.request_adapter(&options).await.map_err(|_| GpuError::NoAdapter)?;
    let Some(rank) = local_rank()? else { return Ok(preferred) };
    let wgpu::AdapterInfo { backend, device_type, .. } = preferred.get_info();
    let mut alike = instance.enumerate_adapters(backend.into()).await;
    alike.retain(|adapter| adapter.get_info().device_type == device_type);
    Ok(rank.checked_rem(alike.len()).map_or(preferred, |index| alike.swap_remove(index)))
}
