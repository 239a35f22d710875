//! Collectives on CUDA buffers.

use webccl::cuda::Cuda;
use webccl::{DType, Error, Fused, HubSettings, Op, ReducedOn, Replicas, Untyped, Wire, testing};
use webccl_tests::case::{Buffers, Case, assert_same};
use webccl_tests::cuda::Double;
use webccl_tests::reference::{self, has_shader};

use super::Guarded;
use crate::arithmetic::on_device;

/// Rank 1 is on wgpu and rank 3 on the host. The others are on CUDA.
fn check_random_calls(kernels: ReducedOn, sizes: &[usize], max_segment: u32, longest: usize, calls: u64) {
    let Some((_, gpu)) = Double::load().zip(testing::gpu()) else { return };
    for &size in sizes {
        let cases: Vec<_> =
            (0..calls).map(|call| Case::random(7000 * size as u64 + call, size, longest)).collect();
        let buffers: Vec<_> = cases.iter().map(Case::buffers).collect();
        let adjust = |settings: &mut webccl::Settings| {
            (settings.kernels, settings.preferences.max_segment) = (Some(kernels), max_segment);
        };
        testing::run_with(HubSettings::new(size), adjust, async |group| {
            let rank = group.rank();
            for (case, buffers) in cases.iter().zip(&buffers) {
                let ((before, after), request) = (&buffers[rank], case.request(rank));
                let mut random = fastrand::Rng::with_seed(case.seed + rank as u64);
                if rank % 2 == 1 {
                    let (got, _) =
                        before.call(&group, request, case.dtype, Some(&gpu).filter(|_| rank == 1), 0).await;
                    got.assert_eq(after, (rank, case));
                    continue;
                }
                let input =
                    Guarded::new(&group, rank / 2 % 2, case.dtype, &before.input, random.usize(..7)).await;
                let (stats, output) = match &before.output {
                    Some(output) => {
                        let output =
                            Guarded::new(&group, random.usize(..2), case.dtype, output, random.usize(..7))
                                .await;
                        (
                            group.call(request, (input.buffer(), output.buffer())).await,
                            Some(output.read(&group).await),
                        )
                    }
                    None => (group.call(request, input.buffer()).await, None),
                };
                let place = if has_shader(case.dtype, case.op) { kernels } else { ReducedOn::Host };
                assert_eq!(stats.unwrap().reduced_on, case.collective.reduces().then_some(place), "{case:?}");
                Buffers { input: input.read(&group).await, output }.assert_eq(after, (rank, case));
            }
        });
    }
}

#[test]
fn random_calls_beside_wgpu_and_host_ranks() {
    check_random_calls(ReducedOn::Device, &[1, 2, 5], 512, 1500, 80);
}

#[test]
fn random_calls_with_host_kernels() {
    check_random_calls(ReducedOn::Host, &[1, 3], 512, 1500, 40);
}

#[test]
fn random_calls_larger_than_the_staging_ring() {
    check_random_calls(ReducedOn::Device, &[3], u32::MAX, 1_200_003, 12);
}

#[test]
fn a_message_goes_from_one_device_to_another() {
    let Some(_) = Double::load() else { return };
    let message: Vec<u8> = (0..6_000_001).map(|index| (index % 251) as u8).collect();
    testing::run(2, async |group| {
        if group.rank() == 0 {
            group.send(Guarded::new(&group, 0, DType::U8, &message, 1).await.buffer(), 1, 0).await.unwrap();
        } else {
            let inbox = Guarded::new(&group, 1, DType::U8, &vec![0; message.len()], 2).await;
            group.receive(inbox.buffer(), 0, 0).await.unwrap();
            assert_same(&inbox.read(&group).await, &message, ());
        }
    });
}

/// The double puts allocations end to end, and refuses a copy that spans two.
#[test]
fn a_list_of_neighbouring_allocations_and_odd_ranges_gives_the_hosts_bits() {
    let Some(_) = Double::load() else { return };
    let shapes: [fn(usize) -> (usize, usize); 2] = [|_| (128, 0), |index| (index * 37 % 301, index % 5)];
    for (shape, wire) in shapes.into_iter().flat_map(|shape| [(shape, Wire::Exact), (shape, Wire::Int8)]) {
        on_device(2, async |group| {
            let (mut on_host, mut on_cuda) = (Vec::new(), Vec::new());
            for (index, (len, offset)) in (0..100).map(shape).enumerate() {
                let value = |at| reference::float_bits(DType::F16, (at * 7 + index + group.rank()) as f64);
                let bytes = reference::to_bytes(DType::F16, (0..len).map(value));
                on_cuda.push(Guarded::new(&group, group.rank(), DType::F16, &bytes, offset).await);
                on_host.push(Untyped(DType::F16, bytes));
            }
            group.all_reduce(Fused::new(&mut on_host), Op::Sum).wire(wire).await.unwrap();
            let stats =
                group.all_reduce(Fused::new(on_cuda.iter().map(Guarded::buffer)), Op::Sum).wire(wire).await;
            // An int8 list whose parts meet inside words is packed on the host.
            let is_ragged = wire != Wire::Exact && shape(1).0 % 2 == 1;
            assert_eq!(stats.unwrap().reduced_on == Some(ReducedOn::Host), is_ragged);
            for (got, expected) in on_cuda.iter().zip(on_host) {
                assert_same(&got.read(&group).await, &expected.1, wire);
            }
        });
    }
}

#[test]
fn several_devices_in_one_rank_contribute_and_get_the_result() {
    let Some((_, gpu)) = Double::load().zip(testing::gpu()) else { return };
    let inputs = reference::hostile_inputs(DType::Bf16, 6, 300_000, 3);
    let expected = reference::reduce(DType::Bf16, Op::Max, &inputs);
    on_device(2, async |group| {
        let inputs = &inputs[3 * group.rank()..];
        let first = Guarded::new(&group, 0, DType::Bf16, &inputs[0], 1).await;
        let second = Guarded::new(&group, 1, DType::Bf16, &inputs[1], 2).await;
        let mut third = webccl_tests::case::Placed::new(&inputs[2], DType::Bf16, Some(&gpu), 0);
        let replicas = Replicas(vec![Box::new(first.buffer()), Box::new(second.buffer()), third.buffer()]);
        assert_eq!(group.all_reduce(replicas, Op::Max).await.unwrap().reduced_on, Some(ReducedOn::Device));
        for got in [first.read(&group).await, second.read(&group).await, third.into_bytes(&group).await] {
            assert_same(&got, &expected, ());
        }
    });
}

#[test]
#[allow(unsafe_code)]
fn unusable_memory_is_refused_and_the_group_goes_on() {
    use webccl::cuda::cudarc::driver::{DevicePtr, sys};
    let Some(_) = Double::load() else { return };
    assert!(Cuda::device(8).unwrap_err().to_string().contains("there is no CUDA device 8"));
    assert!(
        Cuda::device(0)
            .unwrap()
            .allocate(DType::F32, usize::MAX)
            .is_err_and(|cause| cause.to_string().contains("out of memory"))
    );
    testing::run(1, async |group| {
        let refuses = |result, cause: &str| {
            assert!(matches!(&result, Err(Error::Refused(text)) if text.contains(cause)), "{result:?}")
        };
        let (stream, captured, on_host) = (super::new_stream(0), super::new_stream(0), [0_f32; 8]);
        let slice = stream.clone_htod(&on_host).unwrap();
        let address = slice.device_ptr(&stream).0;
        // SAFETY: the one call that is not refused has the slice's own range.
        let raw = |ordinal, address, len, stream: sys::CUstream| unsafe {
            Cuda::device(ordinal).unwrap().raw(DType::F32, address, len, stream as usize)
        };
        let (sum, default) = (|buffer| group.all_reduce(buffer, Op::Sum), std::ptr::null_mut());
        refuses(sum(raw(0, address, 9, default)).await, "not in the memory of CUDA device 0");
        refuses(sum(raw(0, address, usize::MAX, default)).await, "not in the memory of CUDA device 0");
        refuses(sum(raw(1, address, 8, default)).await, "not in the memory of CUDA device 1");
        refuses(sum(raw(0, on_host.as_ptr() as u64, 8, default)).await, "not in the memory");
        refuses(sum(raw(0, address + 2, 1, default)).await, "not aligned for f32");
        refuses(
            sum(raw(0, address, 8, default).slice(4..9)).await,
            "elements 4..9 are not in a CUDA buffer of 8 f32",
        );
        refuses(
            group.all_reduce((raw(0, address, 4, default), raw(0, address + 12, 4, default)), Op::Sum).await,
            "overlap",
        );
        captured.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED).unwrap();
        refuses(sum(raw(0, address, 8, captured.cu_stream())).await, "cannot be captured");
        sum(raw(0, address, 8, stream.cu_stream())).await.unwrap();
        sum(raw(0, 0, 0, default)).await.unwrap();
    });
}
