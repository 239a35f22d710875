//! Compressed calls: the formats, the error bound, and the same bits on every rank and kind of memory.

use webccl::{
    Algorithm, Collective, DType, Error, Fused, Gpu, HubSettings, Op, ReducedOn, Replicas, Request, Wire,
    bf16, f16, testing,
};
use webccl_core::algorithms::recipes;
use webccl_tests::case::{Case, Placed, assert_same};
use webccl_tests::reference::{bits, float_bits, hostile_inputs, to_bytes};

use crate::arithmetic::on_device;

const PAIRINGS: [(DType, Wire); 5] = [
    (DType::F32, Wire::Bf16),
    (DType::F32, Wire::Int8),
    (DType::Bf16, Wire::Bf16),
    (DType::Bf16, Wire::Int8),
    (DType::F16, Wire::Int8),
];

fn floats(dtype: DType, bytes: &[u8]) -> Vec<f32> {
    let float = |element| match dtype {
        DType::F16 => f16::from_bits(bits(element) as u16).to_f32(),
        DType::Bf16 => bf16::from_bits(bits(element) as u16).to_f32(),
        _ => f32::from_bits(bits(element) as u32),
    };
    bytes.chunks(dtype.size()).map(float).collect()
}

fn bytes(dtype: DType, values: impl IntoIterator<Item = f32>) -> Vec<u8> {
    to_bytes(dtype, values.into_iter().map(|value| float_bits(dtype, value.into())))
}

fn largest_finite(values: &[f32]) -> f32 {
    values.iter().filter(|value| value.is_finite()).fold(0.0, |largest, value| value.abs().max(largest))
}

/// What is left of values that travel once, as docs/arithmetic.md puts it.
fn travelled(wire: Wire, values: &[f32]) -> Vec<f32> {
    let block = |block: &[f32]| {
        let least = (largest_finite(block) * (1.0 / 126.0)).to_bits();
        let scale = f32::from_bits((least / 512 + 1) * 512).max(f32::MIN_POSITIVE);
        let element = |&value: &f32| match wire {
            Wire::Bf16 => bf16::from_f32(value).to_f32(),
            _ if value.is_finite() => f32::from((value * scale.recip()).round_ties_even() as i8) * scale,
            _ => value,
        };
        block.iter().map(element).collect::<Vec<_>>()
    };
    values.chunks(128).flat_map(block).collect()
}

/// Blocks of every magnitude that the type has, with a few infinities and NaNs.
fn varied(dtype: DType, count: usize, seed: u64, exponents: std::ops::Range<i32>) -> Vec<u8> {
    let mut own = fastrand::Rng::with_seed(seed);
    let value = |index: usize| {
        let size = 2_f64.powi(fastrand::Rng::with_seed(index as u64 / 300).i32(exponents.clone()));
        match own.u16(..300) {
            0 => own.choice([f32::NAN, f32::INFINITY, f32::NEG_INFINITY, -0.0]).unwrap(),
            _ => ((2.0 * own.f64() - 1.0) * size) as f32,
        }
    };
    bytes(dtype, (0..count).map(value))
}

#[test]
fn host_and_wgsl_codecs_match_the_reference_on_special_values_and_every_magnitude() {
    let gpu = testing::gpu();
    for (dtype, wire) in PAIRINGS {
        let exponents = if dtype == DType::F16 { -25..17 } else { -150..129 };
        let input =
            [hostile_inputs(dtype, 2, 3000, 8).concat(), varied(dtype, 300_003, 9, exponents)].concat();
        let expected = bytes(dtype, travelled(wire, &floats(dtype, &input)));
        on_device(2, async |group| {
            for root in 0..2 {
                let mut values = Placed::new(&input, dtype, gpu.as_ref().filter(|_| group.rank() == 1), 3);
                group.broadcast(values.buffer(), root).wire(wire).await.unwrap();
                assert_same(&values.into_bytes(&group).await, &expected, (dtype, wire, root, group.rank()));
            }
        });
    }
}

#[test]
fn every_algorithm_keeps_the_bound_and_gives_all_ranks_the_same_bits() {
    const COUNT: usize = 3001;
    for (size, (dtype, wire)) in [2, 3, 6, 7].into_iter().flat_map(|size| PAIRINGS.map(|pair| (size, pair))) {
        let inputs: Vec<_> = (0..size).map(|rank| varied(dtype, COUNT, rank as u64, -8..10)).collect();
        let adjust = |settings: &mut webccl::Settings| {
            settings.machine = settings.rank.map(|rank| (rank % 2).to_string());
        };
        let results = testing::run_with(HubSettings::new(size), adjust, async |group| {
            let mut results = Vec::new();
            for recipe in recipes(Collective::AllReduce) {
                let mut values = Placed::new(&inputs[group.rank()], dtype, None, 0);
                let call = group.all_reduce(values.buffer(), Op::Avg);
                call.wire(wire).algorithm(recipe.algorithm).await.unwrap();
                results.push((recipe.algorithm, values.into_bytes(&group).await));
            }
            results
        });
        assert!(results.iter().all(|theirs| *theirs == results[0]), "{size} ranks, {dtype} as {wire}");

        let inputs: Vec<_> = inputs.iter().map(|input| floats(dtype, input)).collect();
        let reach = if wire == Wire::Int8 { 127 } else { 0 };
        let mean = |of: &dyn Fn(&[f32]) -> f32| {
            inputs.iter().map(|input| f64::from(of(input))).sum::<f64>() / size as f64
        };
        let results: Vec<_> =
            results[0].iter().map(|(name, result)| (*name, floats(dtype, result))).collect();
        for index in 0..COUNT {
            let near = index.saturating_sub(reach)..COUNT.min(index + reach + 1);
            let (exact, magnitude) =
                (mean(&|input| input[index]), mean(&|input| largest_finite(&input[near.clone()])));
            for (algorithm, result) in &results {
                let (got, packings) =
                    (f64::from(result[index]), if *algorithm == Algorithm::Direct { 2 } else { size });
                let narrowing = if dtype == DType::F32 { 0.0 } else { got.abs() / 256.0 + 1e-7 };
                let is_right = if exact.is_finite() {
                    (got - exact).abs() <= wire.error_bound(packings) * magnitude + narrowing
                        && got.is_finite()
                } else {
                    got == exact || got.is_nan() && exact.is_nan()
                };
                assert!(
                    is_right,
                    "{got} for {exact}: {size} ranks, {dtype} as {wire}, {algorithm}, at {index}"
                );
            }
        }
    }
}

/// Each rank's buffers after random compressed calls, with most of them on `gpu`.
fn random_calls(
    cases: &[(Case, Wire)],
    gpu: Option<&Gpu>,
    kernels: ReducedOn,
    max_segment: u32,
) -> Vec<Vec<Vec<u8>>> {
    let buffers: Vec<_> = cases.iter().map(|(case, _)| case.buffers()).collect();
    let adjust = |settings: &mut webccl::Settings| {
        (settings.kernels, settings.preferences.max_segment) = (Some(kernels), max_segment);
        settings.machine = settings.rank.map(|rank| (rank % 2).to_string());
    };
    testing::run_with(HubSettings::new(cases[0].0.size), adjust, async |group| {
        let mut results = Vec::new();
        for ((case, wire), buffers) in cases.iter().zip(&buffers) {
            let mut random = fastrand::Rng::with_seed(case.seed + group.rank() as u64);
            let (gpu, (before, exact)) = (gpu.filter(|_| random.u8(..4) > 0), &buffers[group.rank()]);
            let request = Request { wire: *wire, ..case.request(group.rank()) };
            let (got, stats) = before.call(&group, request, case.dtype, gpu, random.usize(..70)).await;
            let place = if gpu.is_some() { kernels } else { ReducedOn::Host };
            assert_eq!(stats.reduced_on, case.collective.reduces().then_some(place), "{case:?}");
            if got.output.is_some() {
                assert_same(&got.input, &before.input, case);
            }
            let (got, exact) =
                (got.output.unwrap_or(got.input), exact.output.as_ref().unwrap_or(&exact.input));
            // No element of a case is larger than 512.
            let bound = (wire.error_bound(case.size) + 1.0 / 128.0) as f32 * 512.0 * case.size as f32;
            for (got, exact) in floats(case.dtype, &got).into_iter().zip(floats(case.dtype, exact)) {
                let is_right = got == exact || (got - exact).abs() <= bound || got.is_nan() && exact.is_nan();
                assert!(is_right, "{got} for {exact} as {wire} in {case:?}");
            }
            results.push(got);
        }
        results
    })
}

#[test]
fn random_calls_give_the_same_bits_whatever_the_memory_and_the_segments() {
    let gpu = testing::gpu();
    for (size, longest, calls) in [(2, 1500, 40), (3, 1500, 60), (5, 3000, 60), (3, 900_001, 6)] {
        let case = |call: usize| {
            let (dtype, wire) = PAIRINGS[call % PAIRINGS.len()];
            let op = [Op::Sum, Op::Avg, Op::ScaledSum(-0.3)][call % 3];
            let case = Case::random((1000 * size + call + longest) as u64, size, longest);
            (Case { dtype, op, is_moderate: true, ..case }, wire)
        };
        let cases: Vec<_> =
            (0..calls).map(case).filter(|(case, _)| case.collective != Collective::Barrier).collect();
        let on_host = random_calls(&cases, None, ReducedOn::Host, 8192);
        for (kernels, max_segment) in [(ReducedOn::Device, u32::MAX), (ReducedOn::Host, longest as u32 / 10)]
        {
            for (rank, results) in random_calls(&cases, gpu.as_ref(), kernels, max_segment).iter().enumerate()
            {
                for ((got, expected), case) in results.iter().zip(&on_host[rank]).zip(&cases) {
                    assert_same(got, expected, (rank, kernels, case));
                }
            }
        }
    }
}

#[test]
fn lists_and_replicas_on_a_gpu_give_the_hosts_bits() {
    let Some((gpu, other)) = testing::gpu().zip(testing::gpu()) else { return };
    for (dtype, wire) in PAIRINGS {
        on_device(2, async |group| {
            let part =
                |index: usize| varied(dtype, index * 37 % 301, (index + 50 * group.rank()) as u64, 0..4);
            let mut results = Vec::new();
            for gpus in [[None; 2], [Some(&gpu), Some(&other)]] {
                let mut parts: Vec<_> =
                    (0..40).map(|index| Placed::new(&part(index), dtype, gpus[0], index % 3)).collect();
                let list = Fused::new(parts.iter_mut().map(Placed::buffer));
                let stats = group.all_reduce(list, Op::Sum).wire(wire).await.unwrap();
                let is_whole = dtype == DType::F32 || wire == Wire::Bf16;
                assert_eq!(stats.reduced_on == Some(ReducedOn::Device), gpus[0].is_some() && is_whole);

                let mut replicas = gpus.map(|gpu| Placed::new(&part(7), dtype, gpu, 1));
                let all = Replicas(replicas.iter_mut().map(Placed::buffer).collect());
                group.all_reduce(all, Op::Avg).wire(wire).await.unwrap();
                let mut result = Vec::new();
                for buffer in parts.into_iter().chain(replicas) {
                    result.extend(buffer.into_bytes(&group).await);
                }
                results.push(result);
            }
            assert_same(&results[1], &results[0], (dtype, wire));
        });
    }
}

#[test]
fn messages_and_sums_send_fewer_bytes_only_when_asked() {
    testing::run(4, async |group| {
        for (wire, block_bytes) in [(Wire::Int8, 132), (Wire::Bf16, 256), (Wire::Exact, 512)] {
            let (values, mut received) = (vec![0.1_f32; 128 * 800], vec![0.0_f32; 128 * 800]);
            let sum = group.all_reduce((&values, &mut received), Op::Sum).algorithm(Algorithm::Ring);
            assert_eq!(sum.wire(wire).await.unwrap().bytes_sent, 1200 * block_bytes);

            let send = group.send(&values, (group.rank() + 1) % 4, 0).wire(wire);
            let (sent, _) =
                futures::try_join!(send, group.receive(&mut received, None, 0).wire(wire)).unwrap();
            assert_eq!(sent.bytes_sent, 800 * block_bytes);
            assert!(received == if wire == Wire::Exact { values } else { travelled(wire, &values) });
        }
    });
}

#[test]
fn a_group_of_one_loses_nothing() {
    testing::run(1, async |group| {
        let mut values = [0.1_f32, 1000.0];
        group.all_reduce(&mut values, Op::Sum).wire(Wire::Int8).await.unwrap();
        group.broadcast(&mut values, 0).wire(Wire::Bf16).await.unwrap();
        assert_eq!(values, [0.1, 1000.0]);
    });
}

#[test]
fn ranks_that_disagree_on_the_wire_are_told_each_call() {
    let errors = testing::run(3, async |group| {
        let wire = [Wire::Exact, Wire::Bf16, Wire::Int8][group.rank()];
        group.all_reduce(&mut [1.0_f32; 8], Op::Sum).wire(wire).await.unwrap_err()
    });
    for error in errors {
        let calls = ["8 f32, sum (", "8 f32, sum, as bf16 on the wire", "8 f32, sum, as int8 on the wire"];
        assert!(matches!(error, Error::Mismatch { .. }), "{error}");
        assert!(calls.iter().all(|call| error.to_string().contains(call)), "{error}");
    }
}

#[test]
fn compression_with_no_meaning_is_refused() {
    for size in [1, 2] {
        testing::run(size, async |group| {
            let refusal = |text: &str| Err(Error::Refused(text.into()));
            assert_eq!(
                group.all_reduce(&mut [1], Op::Sum).wire(Wire::Int8).await,
                refusal("int8 on the wire is for f32, f16 and bf16, not i32")
            );
            assert_eq!(
                group.broadcast(&mut [1.0_f64], 0).wire(Wire::Bf16).await,
                refusal("bf16 on the wire is for f32, f16 and bf16, not f64")
            );
            assert_eq!(
                group.all_reduce(&mut [1.0_f32], Op::Max).wire(Wire::Bf16).await,
                refusal("bf16 on the wire is for sum, avg and scaled sums, not max")
            );
            assert_eq!(
                group.all_reduce(&mut [f16::ONE], Op::Sum).wire(Wire::Bf16).await,
                refusal("bf16 on the wire is no smaller than f16; use int8")
            );
            assert_eq!(
                group.barrier().wire(Wire::Int8).await,
                refusal("a barrier has no elements to compress")
            );
            group.barrier().await.unwrap();
        });
    }
}
