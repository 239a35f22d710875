//! The kernels against the reference, and cases that other libraries get wrong.

use strum::VariantArray;
use webccl::{
    Collective, CustomOp, DType, Element, Error, Gpu, HubSettings, Op, ReducedOn, Replicas, bf16, f16,
    testing,
};
use webccl_core::algorithms::recipes;
use webccl_tests::case::{Placed, assert_same};
use webccl_tests::reference::{self, has_shader, hostile_inputs, operations};

pub fn on_device<T: Send>(size: usize, rank: impl AsyncFn(webccl::Group) -> T + Sync) -> Vec<T> {
    testing::run_with(HubSettings::new(size), |settings| settings.kernels = Some(ReducedOn::Device), rank)
}

async fn reduce(
    group: &webccl::Group,
    gpu: Option<&Gpu>,
    dtype: DType,
    op: impl Into<webccl::Operator>,
    inputs: &[Vec<u8>],
) -> (Vec<u8>, Option<ReducedOn>) {
    let mut sources: Vec<_> = inputs.iter().map(|input| Placed::new(input, dtype, gpu, 0)).collect();
    let mut target = Placed::new(&inputs[0], dtype, gpu, 0);
    let stats = group
        .reduce_local(Replicas(sources.iter_mut().map(Placed::buffer).collect()), target.buffer(), op)
        .await
        .unwrap();
    (target.into_bytes(group).await, stats.reduced_on)
}

fn check_kernels(gpu: Option<&Gpu>) {
    on_device(1, async |group| {
        for (dtype, op) in
            DType::VARIANTS.iter().flat_map(|&dtype| operations(dtype).into_iter().map(move |op| (dtype, op)))
        {
            for sources in [2, 3, 7] {
                let inputs = hostile_inputs(dtype, sources, 30_001, 5);
                let (got, reduced_on) = reduce(&group, gpu, dtype, op, &inputs).await;
                assert_same(&got, &reference::reduce(dtype, op, &inputs), (dtype, op, sources));
                assert_eq!(
                    reduced_on,
                    Some(if gpu.is_some() && has_shader(dtype, op) {
                        ReducedOn::Device
                    } else {
                        ReducedOn::Host
                    })
                );
            }
        }
    });
}

#[test]
fn host_kernels_match_the_reference_on_special_values_and_random_bits() {
    check_kernels(None);
}

#[test]
fn wgsl_kernels_match_the_reference_on_special_values_and_random_bits() {
    let Some(gpu) = testing::gpu() else { return };
    check_kernels(Some(&gpu));
}

/// Two f32 sources take a shorter way, unless a value is near an end of the range.
#[test]
fn ordinary_sums_are_right_on_a_gpu_with_or_without_a_stray_special_value() {
    let Some(gpu) = testing::gpu() else { return };
    let mut random = fastrand::Rng::with_seed(4);
    let (mut ordinary, specials) = ([vec![], vec![]], reference::specials(DType::F32));
    for _ in 0..100_003 {
        let magnitude = random.u64(26 << 23..253 << 23);
        for input in &mut ordinary {
            let near = magnitude ^ random.u64(..1 << 23);
            input.push([0, magnitude, near, near][random.usize(..4)] | random.u64(..2) << 31);
        }
    }
    let mut strayed = ordinary.clone();
    for at in (0..100_003).step_by(1201) {
        strayed.iter_mut().for_each(|input| input[at] = specials[random.usize(..specials.len())]);
    }
    on_device(1, async |group| {
        for inputs in [&ordinary, &strayed] {
            let inputs = inputs.clone().map(|input| reference::to_bytes(DType::F32, input));
            for op in [Op::Sum, Op::Avg, Op::ScaledSum(-0.3)] {
                let (got, _) = reduce(&group, Some(&gpu), DType::F32, op, &inputs).await;
                assert_same(&got, &reference::reduce(DType::F32, op, &inputs), op);
            }
        }
    });
}

/// A custom operation never probes the hardware, and so reaches the code for adapters that round wrongly.
#[test]
fn wgsl_arithmetic_is_right_without_the_hardware() {
    let Some(gpu) = testing::gpu() else { return };
    on_device(1, async |group| {
        for (op, function) in [(Op::Sum, "add_f32"), (Op::Prod, "multiply_f32")] {
            let source = format!(
                "fn combine(a: u32, b: u32) -> u32 {{ let x = {function}(a, b); return select(x, NAN, is_nan(x)); }}"
            );
            let inputs = hostile_inputs(DType::F32, 2, 300_000, 6);
            let (got, _) = reduce(
                &group,
                Some(&gpu),
                DType::U32,
                &CustomOp::wgsl(function, DType::U32, &source),
                &inputs,
            )
            .await;
            assert_same(&got, &reference::reduce(DType::F32, op, &inputs), op);
        }
    });
}

#[test]
fn every_half_survives_widening_and_every_divisor_rounds_rightly() {
    let gpu = testing::gpu();
    on_device(1, async |group| {
        for gpu in [None, gpu.as_ref()] {
            for dtype in [DType::F16, DType::Bf16] {
                let inputs = vec![reference::to_bytes(dtype, 0..1 << 16); 2];
                assert_same(
                    &reduce(&group, gpu, dtype, Op::Min, &inputs).await.0,
                    &reference::reduce(dtype, Op::Min, &inputs),
                    dtype,
                );
            }
            for sources in [5, 6, 11, 16, 100, 255] {
                let mut inputs = hostile_inputs(DType::F32, 1, 3000, 7);
                inputs.resize(sources, vec![0; inputs[0].len()]);
                assert_same(
                    &reduce(&group, gpu, DType::F32, Op::Avg, &inputs).await.0,
                    &reference::reduce(DType::F32, Op::Avg, &inputs),
                    sources,
                );
            }
        }
    });
}

/// Checks an all-reduce with the inputs on each rank in turn, by every algorithm, on the host and on a GPU.
fn check_everywhere<T: Element>(op: Op, inputs: &[&[T]], expected: &[T]) {
    let gpu = testing::gpu();
    on_device(inputs.len(), async |group| {
        for (gpu, recipe) in [None, gpu.as_ref()]
            .into_iter()
            .flat_map(|gpu| recipes(Collective::AllReduce).iter().map(move |recipe| (gpu, recipe)))
        {
            for turn in 0..inputs.len() {
                let mut values = Placed::new(
                    bytemuck::cast_slice(inputs[(group.rank() + turn) % inputs.len()]),
                    T::DTYPE,
                    gpu,
                    1,
                );
                group.all_reduce(values.buffer(), op).algorithm(recipe.algorithm).await.unwrap();
                assert_same(
                    &values.into_bytes(&group).await,
                    bytemuck::cast_slice(expected),
                    (op, recipe.algorithm, turn, gpu.is_some()),
                );
            }
        }
    });
}

#[test]
fn nan_wins_min_and_max_from_any_rank_and_zeros_are_ordered() {
    let inputs: [&[f32]; 4] = [&[1.0, 0.0], &[f32::from_bits(0xffc0_1234), -0.0], &[3.0, 0.0], &[4.0, 0.0]];
    check_everywhere(Op::Min, &inputs, &[f32::from_bits(0x7fc0_0000), -0.0]);
    check_everywhere(Op::Max, &inputs, &[f32::from_bits(0x7fc0_0000), 0.0]);
}

#[test]
fn half_types_are_rounded_once() {
    let [large, one, minus, total] = [256.0, 1.0, -256.0, 260.0].map(|value| [bf16::from_f32(value)]);
    check_everywhere(Op::Sum, &[&large, &one, &one, &one, &one], &total);
    check_everywhere(Op::Sum, &[&large, &one, &minus], &one);
    let [large, minus] = [60000.0, -60000.0].map(|value| [f16::from_f32(value)]);
    check_everywhere(Op::Avg, &[&large[..]; 4], &large);
    check_everywhere(Op::Sum, &[&large, &large, &minus], &large);
}

#[test]
fn integer_means_round_toward_zero_and_do_not_overflow() {
    check_everywhere(Op::Avg, &[&[3, -3], &[6, -6], &[10, -10]], &[6_i32, -6]);
    check_everywhere(
        Op::Avg,
        &[&[i64::MAX, i64::MIN], &[i64::MAX, i64::MIN], &[i64::MAX - 1, i64::MIN + 1]],
        &[i64::MAX - 1, i64::MIN + 1],
    );
}

#[test]
fn bools_are_ored_and_anded() {
    let inputs: [&[bool]; 3] = [&[true, false, false], &[true, true, false], &[true, false, false]];
    for (op, expected) in [(Op::Sum, true), (Op::Max, true), (Op::Prod, false), (Op::Min, false)] {
        check_everywhere(op, &inputs, &[true, expected, false]);
    }
}

#[test]
fn fewer_elements_than_ranks_and_uneven_shares_are_exact() {
    for count in [1, 3, 10] {
        let values: Vec<_> = (1..=count).collect();
        check_everywhere(
            Op::Sum,
            &[&values[..]; 4],
            &values.iter().map(|value| 4 * value).collect::<Vec<i32>>(),
        );
    }
    let shares = testing::run(4, async |group| {
        let mut share = vec![0; [3, 3, 2, 2][group.rank()]];
        group.reduce_scatter((&[0, 1, 2, 3, 4, 5, 6, 7, 8, 9], &mut share), Op::Sum).await.unwrap();
        share
    });
    assert_eq!(shares, [&[0, 4, 8][..], &[12, 16, 20], &[24, 28], &[32, 36]]);
}

#[test]
fn every_collective_takes_no_elements_and_the_next_call_is_right() {
    let gpu = testing::gpu();
    on_device(3, async |group| {
        for gpu in [None, gpu.as_ref()] {
            for &collective in Collective::VARIANTS.iter().filter(|collective| !collective.is_message()) {
                let request = webccl::Request {
                    operator: Some(Op::Sum.into()),
                    root: Some(1),
                    ..webccl::Request::new(collective)
                };
                group.call(request, Placed::new(&[], DType::F32, gpu, 0).buffer()).await.unwrap();
            }
            let [mut sent, mut received] = [(); 2].map(|()| Placed::new(&[], DType::F32, gpu, 0));
            group.send(sent.buffer(), (group.rank() + 1) % 3, 0).await.unwrap();
            group.receive(received.buffer(), None, 0).await.unwrap();
            let mut values = [2];
            group.all_reduce(&mut values, Op::Prod).await.unwrap();
            assert_eq!(values, [8]);
        }
    });
}

#[test]
fn a_pairing_with_no_meaning_is_refused_and_the_group_goes_on() {
    testing::run(2, async |group| {
        let refusal = |text: &str| Err(Error::Refused(text.into()));
        assert_eq!(group.all_reduce(&mut [1.0_f32], Op::Xor).await, refusal("xor has no meaning for f32"));
        assert_eq!(
            group.all_reduce(&mut [1], Op::ScaledSum(0.5)).await,
            refusal("a scaled sum needs floats, not i32")
        );
        assert_eq!(
            group.all_reduce(&mut [true], Op::Avg).await,
            refusal("avg has no meaning for bool; use min or max")
        );
        group.barrier().await.unwrap();
        group.close().await.unwrap();
    });
}

#[test]
fn a_custom_operation_runs_as_a_closure_or_as_wgsl() {
    let Some(gpu) = testing::gpu() else { return };
    let source = "fn combine(a: i32, b: i32) -> i32 { return select(a, b, abs(b) > abs(a)); }";
    let closure = CustomOp::host("furthest", |a: i16, b: i16| if b.abs() > a.abs() { b } else { a });
    let forms = [
        (closure.clone(), None),
        (closure.clone(), Some(&gpu)),
        (closure.with_wgsl(source), Some(&gpu)),
        (CustomOp::wgsl("furthest", DType::I16, source), Some(&gpu)),
    ];
    let places = on_device(4, async |group| {
        let (op, gpu) = &forms[group.rank()];
        let values: Vec<_> =
            (0..3001).map(|index| if index % 4 == group.rank() { -100 - index as i16 } else { 50 }).collect();
        let mut values = Placed::new(bytemuck::cast_slice(&values), DType::I16, *gpu, 1);
        let stats = group.all_reduce(values.buffer(), op).algorithm(webccl::Algorithm::Ring).await.unwrap();
        assert_same(
            &values.into_bytes(&group).await,
            bytemuck::cast_slice(&(0..3001).map(|index| -100 - index).collect::<Vec<i16>>()),
            (),
        );
        stats.reduced_on.unwrap()
    });
    assert_eq!(places, [ReducedOn::Host, ReducedOn::Host, ReducedOn::Device, ReducedOn::Device]);
}

#[test]
#[ignore = "needs 9 GiB of memory; the full test run includes it"]
fn a_buffer_beyond_4_gib_is_right_to_its_last_element() {
    const LEN: usize = (1 << 32) + 5;
    testing::run(2, async |group| {
        let period =
            |factor: usize| (0..251 * 1024).map(|index| (index % 251 * factor) as u8).collect::<Vec<_>>();
        let (mut values, own) = (Vec::with_capacity(LEN), period(group.rank() + 1));
        while values.len() < LEN {
            values.extend_from_slice(&own[..own.len().min(LEN - values.len())]);
        }
        group.all_reduce(&mut values, Op::Sum).await.unwrap();
        let sums = period(3);
        assert!(values.chunks(sums.len()).all(|run| *run == sums[..run.len()]));
    });
}
