//! Random calls over real links, with each rank's buffers on the host or on a GPU.

use webccl::{Gpu, HubSettings, ReducedOn, testing, wgpu};
use webccl_tests::case::Case;
use webccl_tests::reference::has_shader;

fn check_random_calls(
    gpu: Option<&Gpu>,
    kernels: ReducedOn,
    sizes: &[usize],
    max_segment: u32,
    longest: usize,
    calls: u64,
) {
    for &size in sizes {
        let cases: Vec<_> = (0..calls)
            .map(|call| Case::random(1000 * size as u64 + call + longest as u64, size, longest))
            .collect();
        let buffers: Vec<_> = cases.iter().map(Case::buffers).collect();
        let adjust = |settings: &mut webccl::Settings| {
            (settings.kernels, settings.preferences.max_segment) = (Some(kernels), max_segment);
            settings.machine = settings.rank.map(|rank| (rank % 2).to_string());
        };
        testing::run_with(HubSettings::new(size), adjust, async |group| {
            for (case, buffers) in cases.iter().zip(&buffers) {
                let mut random = fastrand::Rng::with_seed(case.seed + group.rank() as u64);
                let (gpu, (before, after)) = (gpu.filter(|_| random.u8(..4) > 0), &buffers[group.rank()]);
                let (got, stats) = before
                    .call(&group, case.request(group.rank()), case.dtype, gpu, random.usize(..70))
                    .await;
                got.assert_eq(after, (group.rank(), case));
                let place =
                    if gpu.is_some() && has_shader(case.dtype, case.op) { kernels } else { ReducedOn::Host };
                assert_eq!(
                    (stats.algorithm, stats.reduced_on),
                    (case.algorithm, case.collective.reduces().then_some(place)),
                    "{case:?}"
                );
            }
            group.close().await.unwrap();
        });
    }
}

#[test]
fn host_buffers_in_tiny_segments() {
    check_random_calls(None, ReducedOn::Host, &[1, 2, 3, 7], 64, 500, 150);
}

#[test]
fn host_buffers_beyond_the_eager_credit() {
    check_random_calls(None, ReducedOn::Host, &[2, 3], u32::MAX, 700_001, 15);
}

#[test]
fn gpu_buffers_with_device_kernels() {
    let Some(gpu) = testing::gpu() else { return };
    check_random_calls(Some(&gpu), ReducedOn::Device, &[1, 2, 3, 5], 512, 1500, 120);
}

/// Where memory is unified, the other tests' devices upload straight into the work buffer.
#[test]
fn gpu_buffers_on_a_device_with_no_features() {
    let Some(_keeps_the_driver_loaded) = testing::gpu() else { return };
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let adapter = pollster::block_on(instance.request_adapter(&Default::default())).unwrap();
    let (device, queue) = pollster::block_on(adapter.request_device(&Default::default())).unwrap();
    check_random_calls(Some(&Gpu::new(device, queue)), ReducedOn::Device, &[2], 4096, 20_000, 25);
}

#[test]
fn gpu_buffers_with_host_kernels() {
    let Some(gpu) = testing::gpu() else { return };
    check_random_calls(Some(&gpu), ReducedOn::Host, &[1, 2, 4], 512, 1500, 60);
}

#[test]
fn gpu_buffers_larger_than_the_staging_ring() {
    let Some(gpu) = testing::gpu() else { return };
    check_random_calls(Some(&gpu), ReducedOn::Device, &[3], u32::MAX, 1_200_003, 18);
}
