use webccl::{DType, Error, Fused, Op, ReducedOn, Replicas, bf16, testing, wgpu};
use webccl_tests::case::{Placed, assert_same};
use webccl_tests::reference;

use crate::arithmetic::on_device;

#[test]
fn a_buffer_larger_than_one_binding_is_right_to_its_last_element() {
    let Some(gpu) = testing::gpu() else { return };
    let count = (wgpu::Limits::default().max_storage_buffer_binding_size / 4 + 1001) as u32;
    on_device(2, async |group| {
        let mut values: Vec<u32> = (0..count).collect();
        if group.rank() == 0 {
            let buffer = gpu.upload(&values);
            assert_eq!(
                group.all_reduce(gpu.slice::<u32>(&buffer, ..), Op::Sum).await.unwrap().reduced_on,
                Some(ReducedOn::Device)
            );
            group.broadcast_local(gpu.slice::<u32>(&buffer, ..), &mut values).await.unwrap();
        } else {
            group.all_reduce(&mut values, Op::Sum).await.unwrap();
        }
        assert!(values.into_iter().eq((0..count).map(|index| 2 * index)));
    });
}

#[test]
fn small_calls_and_what_the_shaders_lack_pass_through_the_host() {
    let Some(gpu) = testing::gpu() else { return };
    testing::run(2, async |group| {
        let buffer = gpu.upload(&vec![0_u8; 4 << 20]);
        let place = async |slice, op| group.all_reduce(slice, op).await.unwrap().reduced_on.unwrap();
        assert_eq!(place(gpu.slice::<f32>(&buffer, ..), Op::Sum).await, ReducedOn::Device);
        assert_eq!(place(gpu.slice::<f32>(&buffer, ..8), Op::Sum).await, ReducedOn::Host);
        assert_eq!(place(gpu.slice::<f64>(&buffer, ..), Op::Sum).await, ReducedOn::Host);
        assert_eq!(place(gpu.slice::<i32>(&buffer, ..), Op::Avg).await, ReducedOn::Host);
    });
}

#[test]
fn a_fused_list_of_odd_lengths_and_offsets_is_reduced_in_few_launches() {
    let Some(gpu) = testing::gpu() else { return };
    for dtype in [DType::U8, DType::I16, DType::I64] {
        let part = |rank: usize, index: usize| {
            reference::to_bytes(dtype, (0..index * 37 % 301).map(|at| (at * 7 + index + rank) as u64))
        };
        on_device(3, async |group| {
            let gpu = Some(&gpu).filter(|_| group.rank() > 0);
            let mut parts: Vec<_> = (0..300)
                .map(|index| Placed::new(&part(group.rank(), index), dtype, gpu, index % 5))
                .collect();
            let stats =
                group.all_reduce(Fused::new(parts.iter_mut().map(Placed::buffer)), Op::Sum).await.unwrap();
            assert!((1..50).contains(&stats.kernel_launches), "{stats:?}");
            for (index, got) in parts.into_iter().enumerate() {
                let expected = reference::reduce(dtype, Op::Sum, &[0, 1, 2].map(|rank| part(rank, index)));
                assert_same(&got.into_bytes(&group).await, &expected, (dtype, index));
            }
        });
    }
}

#[test]
fn calls_in_flight_on_neighbouring_bytes_leave_each_other_alone() {
    let Some(gpu) = testing::gpu() else { return };
    on_device(2, async |group| {
        let mut values: Vec<u8> = (0..120).collect();
        let buffer = gpu.upload(&values);
        let calls: Vec<_> = (0..40)
            .map(|call| group.all_reduce(gpu.slice::<u8>(&buffer, 3 * call..3 * call + 3), Op::Sum).start())
            .collect();
        futures::future::try_join_all(calls).await.unwrap();
        group.broadcast_local(gpu.slice::<u8>(&buffer, ..), &mut values).await.unwrap();
        assert!(values.into_iter().eq((0..120).map(|value| 2 * value)));
    });
}

#[test]
fn several_devices_in_one_rank_reduce_to_any_target_and_broadcast_back() {
    let Some(gpus) = (0..3).map(|_| testing::gpu()).collect::<Option<Vec<_>>>() else { return };
    let inputs = reference::hostile_inputs(DType::Bf16, 3, 700_000, 3);
    let expected = reference::reduce(DType::Bf16, Op::Avg, &inputs);
    on_device(1, async |group| {
        for target_gpu in [None, Some(&gpus[1])] {
            let mut sources: Vec<_> = gpus
                .iter()
                .zip(&inputs)
                .map(|(gpu, input)| Placed::new(input, DType::Bf16, Some(gpu), 1))
                .collect();
            let mut target = Placed::new(&inputs[0], DType::Bf16, target_gpu, 2);
            let mut replicas = Replicas(sources.iter_mut().map(Placed::buffer).collect());
            let stats = group.reduce_local(&mut replicas, target.buffer(), Op::Avg).await.unwrap();
            assert_eq!((stats.reduced_on, stats.bytes_sent), (Some(ReducedOn::Device), 0));
            group.broadcast_local(target.buffer(), replicas).await.unwrap();
            for buffer in sources.into_iter().chain([target]) {
                assert_same(&buffer.into_bytes(&group).await, &expected, ());
            }
        }

        let buffers = [0, 1].map(|index| gpus[index].upload(&[index as u16 + 1; 5]));
        let (slice, mut sums) = (|index: usize| gpus[index].slice::<u16>(&buffers[index], 1..4), [0_u16; 5]);
        group.reduce_local(Replicas(vec![slice(0), slice(1)]), slice(1), Op::Sum).await.unwrap();
        group.broadcast_local(slice(1), Replicas(vec![slice(0), slice(1)])).await.unwrap();
        group.broadcast_local(gpus[0].slice::<u16>(&buffers[0], ..5), &mut sums).await.unwrap();
        assert_eq!(sums, [1, 3, 3, 3, 1]);

        let [mut source, mut target] =
            [0, 1].map(|index| Placed::new(&inputs[index], DType::Bf16, Some(&gpus[index]), 0));
        group.reduce_local(Replicas(vec![source.buffer()]), target.buffer(), Op::Avg).await.unwrap();
        assert_same(&target.into_bytes(&group).await, &inputs[0], "one source keeps even its NaNs' bits");
    });
}

#[test]
fn an_all_reduce_over_several_devices_crosses_the_network_once() {
    let Some(gpus) = (0..3).map(|_| testing::gpu()).collect::<Option<Vec<_>>>() else { return };
    on_device(3, async |group| {
        for recipe in webccl_core::algorithms::recipes(webccl::Collective::AllReduce) {
            // Six buffers in all, which hold 10 to 60.
            let first = [0, 1, 3][group.rank()];
            let values = |index: usize| vec![10.0 * (first + index + 1) as f32; 100_001];
            let mut buffers: Vec<_> = (0..=group.rank())
                .map(|index| {
                    Placed::new(bytemuck::cast_slice(&values(index)), DType::F32, Some(&gpus[index]), 0)
                })
                .collect();
            let stats = group
                .all_reduce(Replicas(buffers.iter_mut().map(Placed::buffer).collect()), Op::Avg)
                .algorithm(recipe.algorithm)
                .await
                .unwrap();
            let plain = group.all_reduce(values(0), Op::Avg).algorithm(recipe.algorithm).await.unwrap();
            assert_eq!(stats.bytes_sent, plain.bytes_sent);
            for buffer in buffers {
                assert_same(
                    &buffer.into_bytes(&group).await,
                    bytemuck::cast_slice(&[35.0_f32; 100_001]),
                    recipe.algorithm,
                );
            }
        }
        let mut halves = Replicas(vec![
            vec![bf16::from_f32([256.0, 1.0, 1.0][group.rank()])],
            vec![bf16::from_f32([1.0, 1.0, 0.0][group.rank()])],
        ]);
        group.all_reduce(&mut halves, Op::Sum).await.unwrap();
        assert_eq!(halves.0, [[bf16::from_f32(260.0)]; 2]);
    });
}

#[test]
fn unusable_ranges_are_refused() {
    let Some(gpu) = testing::gpu() else { return };
    let buffer = gpu.upload(&[0_f32; 8]);
    let descriptor = wgpu::BufferDescriptor {
        label: None,
        size: 16,
        usage: wgpu::BufferUsages::STORAGE,
        mapped_at_creation: false,
    };
    testing::run(1, async |group| {
        let refuses = |result, cause: &str| {
            assert!(matches!(&result, Err(Error::Refused(text)) if text.contains(cause)), "{result:?}")
        };
        let slice = |range| gpu.slice::<f32>(&buffer, range);
        refuses(
            group.all_reduce(slice(4..9), Op::Sum).await,
            "elements 4..9 are not in a GPU buffer of 8 f32",
        );
        refuses(
            group.all_reduce(gpu.slice::<f32>(&gpu.device().create_buffer(&descriptor), ..), Op::Sum).await,
            "COPY_SRC and COPY_DST",
        );
        refuses(group.all_reduce((slice(0..4), slice(3..7)), Op::Sum).await, "overlap");
        refuses(
            group.all_reduce(Fused::new([slice(0..4), slice(5..6), slice(0..4)]), Op::Sum).await,
            "overlap",
        );
        group.all_reduce((slice(0..4), slice(4..8)), Op::Sum).await.unwrap();
    });
}

#[test]
fn a_failure_of_one_ranks_gpu_reaches_every_rank() {
    for fault in ["device", "buffer", "shader", "foreign"] {
        let Some((gpu, other)) = testing::gpu().zip(testing::gpu()) else { return };
        let errors = on_device(2, async |group| {
            let source = if fault == "shader" {
                "fn combine( {"
            } else {
                "fn combine(a: u32, b: u32) -> u32 { return a; }"
            };
            let op = webccl::CustomOp::host("first", |a: u32, _| a).with_wgsl(source);
            if group.rank() == 0 {
                return group.all_reduce(&mut [0_u32; 64], &op).await.err().or(group.close().await.err());
            }
            let buffer = if fault == "foreign" { &other } else { &gpu }.upload(&[0_u32; 64]);
            match fault {
                "device" => gpu.device().destroy(),
                "buffer" => buffer.destroy(),
                _ => {}
            }
            group.all_reduce(gpu.slice::<u32>(&buffer, ..), &op).await.err()
        });
        assert!(
            errors.iter().all(
                |error| matches!(error, Some(Error::RankFailed { rank: 1, cause }) if cause.contains("GPU"))
            ),
            "{fault}: {errors:?}"
        );
    }
}
