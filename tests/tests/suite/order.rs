//! Calls that share memory give the result of running in the order in which they were begun.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use futures::FutureExt;
use serde_json::json;
use webccl::{Elastic, Error, Gpu, Group, Hub, HubSettings, Op, Settings, testing};
use webccl_tests::aliasing::{Arena, Program, Shape, groups};
use webccl_tests::puppet::{Stage, receive_bytes, send_bytes, tell};
use webccl_tests::simulator::{Programs, Setup};

/// Any call counts for 128 KiB of a rank's 20 MiB, so the many small ones exhaust that too.
const SMALL: Shape = Shape { ranks: 3, steps: 30, share: 3000, wholes: 1, has_strides: |_, _| true };
const MANY: Shape = Shape { steps: 600, share: 20, ..SMALL };
const LARGE: Shape = Shape { ranks: 2, steps: 24, share: 700_000, ..SMALL };

fn simulate(seed: u64, shape: Shape) {
    let mut setup = Setup::new(shape.ranks);
    (setup.seed, setup.jitter) = (seed, Duration::from_micros([0, 100, 5000][seed as usize % 3]));
    setup.preferences.max_segment = if shape.share < 10_000 { 4096 } else { u32::MAX };
    let (program, finished) = (Rc::new(Program::random(seed, shape)), Rc::new(Cell::new(0)));
    let mut programs = Programs::new(setup);
    for _ in 0..shape.ranks {
        let (program, finished) = (program.clone(), finished.clone());
        let rank = async move |_, driver| {
            let whole = Group::on(driver, None).await.unwrap();
            program.run(&groups(&whole).await, [None; 2]).await;
            whole.close().await.unwrap();
            finished.set(finished.get() + 1);
        };
        programs.spawn(None, rank).unwrap();
    }
    programs.keep_busy(seed as usize % shape.ranks, Duration::from_millis(seed % 4 * 300));
    while finished.get() < shape.ranks {
        programs.step();
        let simulator = programs.simulator();
        assert!(simulator.notices.is_empty(), "with seed {seed}: {:?}", simulator.notices);
    }
}

#[test]
fn random_programs_match_the_model_in_the_simulator() {
    (0..150).for_each(|seed| simulate(seed, Shape { ranks: 2 + seed as usize % 4, ..SMALL }));
    (0..8).for_each(|seed| simulate(seed, MANY));
    simulate(0, LARGE);
}

#[test]
#[ignore = "heavy"]
fn thousands_of_random_programs_match_the_model_in_the_simulator() {
    (150..2000).for_each(|seed| simulate(seed, Shape { ranks: 2 + seed as usize % 4, ..SMALL }));
    (8..80).for_each(|seed| simulate(seed, MANY));
    (1..8).for_each(|seed| simulate(seed, LARGE));
}

/// Each rank is in two whole groups, which know nothing of each other.
fn on_real_links(programs: &[Program], shares_memory: bool, gpus: impl Fn(usize) -> [Option<Gpu>; 2] + Sync) {
    let size = programs[0].calls.len();
    let second = Hub::start(HubSettings::new(size)).unwrap();
    let adjust = |settings: &mut Settings| settings.preferences.shares_memory = shares_memory;
    testing::run_with(HubSettings::new(size), adjust, async |first| {
        let mut settings = Settings::for_url(second.url());
        settings.rank = Some(first.rank());
        let second = Group::with_settings(settings).await.unwrap();
        let (all, gpus) = ([groups(&first).await, groups(&second).await].concat(), gpus(first.rank()));
        for program in programs {
            program.run(&all, gpus.each_ref().map(Option::as_ref)).await;
        }
        second.close().await.unwrap();
    });
}

fn programs(shape: Shape, seeds: std::ops::Range<u64>) -> Vec<Program> {
    seeds.map(|seed| Program::random(seed, Shape { wholes: 2, ..shape })).collect()
}

#[test]
fn random_programs_match_the_model_on_real_links_and_across_whole_groups() {
    for shares_memory in [true, false] {
        let first = 100 * u64::from(shares_memory);
        for (shape, count) in [(SMALL, 30), (MANY, 2), (LARGE, 1)] {
            on_real_links(&programs(shape, first..first + count), shares_memory, |_| [None, None]);
        }
    }
}

#[test]
fn random_programs_match_the_model_on_the_gpu() {
    let Some(gpu) = testing::gpu() else { return };
    // Rank 0 has both arenas on the GPU, rank 1 has one, and rank 2 none.
    let has_strides = |rank, arena| arena + rank >= 2;
    for (shape, count) in [(SMALL, 12), (MANY, 1), (LARGE, 1)] {
        let gpus = |rank| [0, 1].map(|arena| (!has_strides(rank, arena)).then(|| gpu.clone()));
        on_real_links(&programs(Shape { has_strides, ..shape }, 0..count), true, gpus);
    }
}

#[test]
fn random_programs_match_the_model_in_a_tab() {
    let shapes = [SMALL, SMALL, SMALL, SMALL, SMALL, SMALL, MANY, MANY, Shape { share: 300_000, ..LARGE }];
    let in_tab =
        |(seed, shape)| Program::random(seed, Shape { ranks: 2, has_strides: |rank, _| rank == 0, ..shape });
    let programs: Vec<_> = (0..).zip(shapes).map(in_tab).collect();
    Stage::new(1, 1).with_tabs(async |group, _| {
        for program in &programs {
            let order = json!({ "act": "program", "calls": program.to_json(1), "onGpu": [program.seed % 2 == 0, false] });
            tell(&group, 1, order).await;
            for arena in &program.before[1] {
                send_bytes(&group, 1, bytemuck::cast_slice(arena)).await;
            }
            program.run(&groups(&group).await, [None; 2]).await;
            for arena in 0..2 {
                let bytes = receive_bytes(&group, 1).await;
                let values: Vec<_> = bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
                program.check(1, arena, &values);
            }
        }
    });
}

#[test]
fn two_all_reduces_of_one_gpu_buffer_run_one_after_the_other() {
    let Some(gpu) = testing::gpu() else { return };
    testing::run(2, async |group| {
        for len in [3, 500_000] {
            let buffer = gpu.upload(&vec![[1_u32, 10][group.rank()]; len]);
            let calls = [(); 2].map(|()| group.all_reduce(gpu.slice::<u32>(&buffer, ..), Op::Sum).start());
            let mut result = vec![0; len];
            group.broadcast_local(gpu.slice::<u32>(&buffer, ..), &mut result).await.unwrap();
            assert!(result == vec![22_u32; len]);
            futures::future::try_join_all(calls).await.unwrap();
        }
    });
}

#[test]
fn an_all_gather_reads_what_the_reduce_scatter_before_it_wrote() {
    let Some(gpu) = testing::gpu() else { return };
    testing::run(2, async |group| {
        let buffer = gpu.upload(&[0_u32; 1000]);
        let share = || gpu.slice::<u32>(&buffer, ..);
        let first = group.reduce_scatter((vec![group.rank() as u32 + 1; 2000], share()), Op::Sum).start();
        let ((_, whole), _) = group.all_gather((share(), vec![0_u32; 2000])).start().await.unwrap();
        assert!(whole == [3; 2000]);
        first.await.unwrap();
    });
}

#[test]
fn a_barrier_ends_after_the_collectives_before_it() {
    testing::run(2, async |group| {
        let earlier = group.all_reduce(vec![1_f32; 5_000_000], Op::Sum).start();
        group.barrier().await.unwrap();
        let mut earlier = Box::pin(earlier);
        let poll = earlier.poll_idle(&mut std::task::Context::from_waker(std::task::Waker::noop()));
        assert!(matches!(poll, std::task::Poll::Ready(Ok((sums, _))) if sums.iter().all(|&sum| sum == 2.0)));
    });
}

/// Were the two columns taken to overlap, each rank's send would wait for its receive.
#[test]
fn calls_on_interleaved_columns_do_not_wait_for_each_other() {
    testing::run(2, async |group| {
        let (matrix, other) = (Arena::new(&[group.rank() as u32 + 1; 2000], None), 1 - group.rank());
        let receive = group.receive(matrix.run(0, 1000, 2), other, 0).start();
        group.send(matrix.run(1, 1000, 2), other, 0).await.unwrap();
        receive.await.unwrap();
        assert!(matrix.read(&group).await == [other as u32 + 1, group.rank() as u32 + 1].repeat(1000));
    });
}

#[test]
fn a_held_call_does_not_hold_up_later_ones_that_share_nothing_with_it() {
    testing::run(2, async |group| {
        let values = Arena::new(&[1, 1], None);
        let receive = (group.rank() == 0).then(|| group.receive(values.run(0, 1, 1), 1, 0).start());
        let held = group.all_reduce(values.run(0, 1, 1), Op::Sum).start();
        group.all_reduce(values.run(1, 1, 1), Op::Sum).await.unwrap();
        match receive {
            Some(receive) => drop(receive.await.unwrap()),
            None => drop(group.send(&[5_u32], 0, 0).await.unwrap()),
        }
        held.await.unwrap();
        assert_eq!(values.read(&group).await, [6, 2]);
    });
}

#[test]
fn a_receive_into_a_buffer_that_is_being_sent_waits_if_the_send_can_end_and_is_otherwise_refused() {
    testing::run(2, async |group| {
        let (values, other) = (Arena::new(&vec![group.rank() as u32; 1 << 20], None), 1 - group.rank());
        let send = group.send(values.run(0, 10, 1), other, 0).start();
        group.receive(values.run(0, 10, 1), other, 0).await.unwrap();
        send.await.unwrap();
        assert_eq!(values.read(&group).await[..10], [other as u32; 10]);

        let send = group.send(values.run(10, 500_000, 1), other, 0).start();
        let refusal =
            group.receive(values.run(10, 500_000, 1), other, 0).now_or_never().unwrap().unwrap_err();
        assert!(matches!(&refusal, Error::Refused(cause) if cause.contains("still being sent")), "{refusal}");
        group.barrier().await.unwrap();
        let (received, _) = group.receive(vec![9_u32; 500_000], other, 0).start().await.unwrap();
        assert!(received == vec![other as u32; 500_000]);
        send.await.unwrap();
    });
}

#[test]
fn no_call_comes_between_the_steps_of_an_elastic_one() {
    let hub = Hub::start(HubSettings::new(2)).unwrap();
    let member = async |rank: usize| {
        let mut settings = Settings::for_url(hub.url());
        settings.rank = Some(rank);
        let mut elastic = Elastic::with_settings(settings, 1).await.unwrap();
        let (group, values) = (elastic.group().clone(), Arena::new(&[[1, 10][rank]; 3], None));
        let (all, mut seen) = (|| values.run(0, 3, 1), [0_u32; 3]);
        futures::try_join!(elastic.sync(all()), group.broadcast_local(all(), &mut seen)).unwrap();
        assert_eq!(seen, [1; 3]);

        let before = group.all_reduce(all(), Op::Sum).start();
        futures::try_join!(elastic.all_reduce(all(), Op::Sum), group.all_reduce(all(), Op::Sum)).unwrap();
        before.await.unwrap();
        assert_eq!(values.read(&group).await, [8; 3]);
    };
    std::thread::scope(|scope| _ = [0, 1].map(|rank| scope.spawn(move || pollster::block_on(member(rank)))));
}

#[test]
fn a_receive_is_refused_if_small_sends_of_its_buffer_exceed_the_credit_together() {
    testing::run(2, async |group| {
        let (values, other) = (Arena::new(&[1; 250_000], None), 1 - group.rank());
        let sends = [(); 3].map(|()| group.send(values.run(0, 250_000, 1), other, 0).start());
        let refusal = group.receive(values.run(0, 250_000, 1), other, 0).now_or_never().unwrap();
        assert!(matches!(refusal, Err(Error::Refused(_))));
        group.barrier().await.unwrap();
        for _ in 0..3 {
            group.receive(vec![0_u32; 250_000], other, 0).await.unwrap();
        }
        futures::future::try_join_all(sends).await.unwrap();
    });
}
