//! Results and plans, on threads that flush subnormals or round another way.

#![allow(unsafe_code)]

use std::arch::asm;
use std::time::Duration;

use webccl::{Collective, CustomOp, DType, Gpu, Op, Replicas, Request, Wire, testing};
use webccl_core::plan::{DryRun, Measurement, Preferences};
use webccl_core::wire::Entry;
use webccl_tests::case::{Placed, assert_same};
use webccl_tests::reference::{self, hostile_inputs, operations};

use crate::arithmetic::on_device;

/// The default, flushing, and rounding down, up and toward zero.
#[cfg(target_arch = "x86_64")]
const MODES: [u64; 5] = [0x1f80, 0x9fc0, 0x3f80, 0x5f80, 0x7f80];
#[cfg(target_arch = "aarch64")]
const MODES: [u64; 5] = [0, 1 << 24 | 1 << 19, 2 << 22, 1 << 22, 3 << 22];

/// Sets this thread's mode, and returns the one before.
fn swap_mode(mode: u64) -> u64 {
    let mut before = 0_u64;
    // SAFETY: the tests do no arithmetic of their own until they have put the default back.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut before, in(reg) &raw const mode);
        #[cfg(target_arch = "aarch64")]
        asm!("mrs {}, fpcr", "msr fpcr, {}", inout(reg) before, in(reg) mode);
    }
    // Without x86's record of exceptions.
    before & !0x3f
}

async fn in_mode<T>(mode: u64, work: impl Future<Output = T>) -> T {
    swap_mode(mode);
    let result = work.await;
    assert_eq!(swap_mode(MODES[0]), mode, "the thread's mode has changed");
    result
}

fn check_kernels(mode: u64, gpu: Option<&Gpu>, dtypes: &[DType]) {
    on_device(1, async |group| {
        for &dtype in dtypes {
            // As an f32 the first factor is rounded up, the second down, and the third is subnormal.
            for op in operations(dtype).into_iter().chain([0.1, 0.7, 1e-40].map(Op::ScaledSum)) {
                let inputs = hostile_inputs(dtype, 3, 5001, 5);
                let mut sources: Vec<_> =
                    inputs.iter().map(|input| Placed::new(input, dtype, gpu, 0)).collect();
                let mut target = Placed::new(&inputs[0], dtype, gpu, 0);
                let sources = Replicas(sources.iter_mut().map(Placed::buffer).collect());
                in_mode(mode, group.reduce_local(sources, target.buffer(), op)).await.unwrap();
                let expected = reference::reduce(dtype, op, &inputs);
                assert_same(&target.into_bytes(&group).await, &expected, (mode, dtype, op));
            }
        }
    });
}

#[test]
fn host_kernels_ignore_the_threads_mode() {
    for mode in MODES {
        check_kernels(mode, None, &[DType::F16, DType::Bf16, DType::F32, DType::F64]);
    }
}

#[test]
fn wgsl_kernels_ignore_the_mode_of_the_thread_that_opens_the_device_and_calls() {
    for &mode in &MODES[1..] {
        // An emulated GPU's threads inherit the mode.
        let Some(gpu) = pollster::block_on(in_mode(mode, async { testing::gpu() })) else { return };
        check_kernels(mode, Some(&gpu), &[DType::F32]);
    }
}

#[test]
fn compressed_and_custom_calls_ignore_one_ranks_mode() {
    let inputs = hostile_inputs(DType::F32, 2, 5001, 5);
    let custom = CustomOp::host("sum", |a: f32, b: f32| if (a + b).is_nan() { 0.0 } else { a + b });
    let results = |mode, wire, gpu: Option<&Gpu>| {
        on_device(2, async |group| {
            let mut values = Placed::new(&inputs[group.rank()], DType::F32, gpu, 0);
            let call = match wire {
                Wire::Exact => group.all_reduce(values.buffer(), &custom),
                _ => group.all_reduce(values.buffer(), Op::Avg).wire(wire),
            };
            in_mode([mode, MODES[0]][group.rank()], call).await.unwrap();
            values.into_bytes(&group).await
        })
    };
    for wire in [Wire::Exact, Wire::Bf16, Wire::Int8] {
        let expected = results(MODES[0], wire, None).remove(0);
        for &mode in &MODES[1..] {
            let gpu = pollster::block_on(in_mode(mode, async { testing::gpu() }));
            for got in [None, gpu.as_ref()].into_iter().flat_map(|gpu| results(mode, wire, gpu)) {
                assert_same(&got, &expected, (mode, wire));
            }
        }
    }
}

#[test]
fn the_mode_comes_back_after_a_custom_operation_panics() {
    let op = CustomOp::host("broken", |_: f32, _| panic!("on purpose"));
    testing::run(1, async |group| {
        let call = group.reduce_local(Replicas(vec![vec![1.0_f32]; 2]), vec![0.0_f32], &op);
        assert!(in_mode(MODES[1], call).await.unwrap_err().to_string().contains("panicked"));
    });
}

#[test]
fn the_planners_costs_ignore_the_threads_mode() {
    let entries: Vec<_> = (0..5).map(|machine| Entry { machine, ..Entry::default() }).collect();
    let ports =
        [3, 3, 70, 70, 900].map(|bandwidth| Measurement { latency: Duration::from_millis(1), bandwidth });
    let dry_run = DryRun::new(Preferences::default(), &entries, &ports);
    let request = Request { operator: Some(Op::Sum.into()), ..Request::new(Collective::AllReduce) };
    // So slow that a cost's last bit is more than a nanosecond.
    let times = |mode| {
        let forecasts =
            pollster::block_on(in_mode(mode, async { dry_run.forecasts(&request, DType::F32, 1 << 33) }));
        forecasts.unwrap().iter().map(|forecast| forecast.time).collect::<Vec<_>>()
    };
    for mode in MODES {
        assert_eq!(times(mode), times(MODES[0]), "{mode:x}");
    }
}
