//! Which GPU a process uses when it names none.

/// What `webccl run` and torchrun, Open MPI, MPICH and Slurm call a process's rank on its machine.
const LOCAL_RANK: [&str; 4] =
    ["LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"];

/// This process's rank among those on its machine, if a launcher has said.
pub fn local_rank() -> Result<Option<usize>, String> {
    let read = |name| Some((name, std::env::var(name).ok().filter(|value| !value.is_empty())?));
    let parse = |(name, value): (&str, String)| {
        value.trim().parse().map_err(|_| format!("{name} is {value:?}, but must be a number"))
    };
    LOCAL_RANK.into_iter().find_map(read).map(parse).transpose()
}

/// The adapter that wgpu prefers. The ranks of one machine take turns among those of its kind.
pub async fn default_adapter() -> Result<wgpu::Adapter, String> {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let power_preference =
        wgpu::PowerPreference::from_env().unwrap_or(wgpu::PowerPreference::HighPerformance);
    let options = wgpu::RequestAdapterOptions { power_preference, ..Default::default() };
    let preferred = instance.request_adapter(&options).await.map_err(|_| "no GPU adapter was found")?;
    let Some(rank) = local_rank()? else { return Ok(preferred) };
    let wgpu::AdapterInfo { backend, device_type, .. } = preferred.get_info();
    let mut alike = instance.enumerate_adapters(backend.into()).await;
    alike.retain(|adapter| adapter.get_info().device_type == device_type);
    Ok(rank.checked_rem(alike.len()).map_or(preferred, |index| alike.swap_remove(index)))
}
