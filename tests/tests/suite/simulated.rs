//! The real executor in virtual time.

use std::time::Duration;

use webccl::{Algorithm, Collective, Error, Op, Request, Untyped};
use webccl_tests::case::{Buffers, Case};
use webccl_tests::simulator::{Hollow, Setup, Simulator, regret, time};

type Bytes = Untyped<Vec<u8>>;

fn sum() -> Request {
    Request { operator: Some(Op::Sum.into()), ..Request::new(Collective::AllReduce) }
}

fn jittery(size: usize, seed: u64, max_segment: u32) -> Setup {
    let mut setup =
        Setup { jitter: Duration::from_millis(1), seed, ranks_per_machine: 3, ..Setup::new(size) };
    setup.preferences.max_segment = max_segment;
    setup
}

#[test]
fn random_calls_match_the_reference_with_several_in_flight_and_late_ranks() {
    for seed in 0..600 {
        let mut random = fastrand::Rng::with_seed(seed);
        let size = [1, 2, 3, 4, 5, 7, 8, 13][random.usize(..8)];
        let mut simulator = Simulator::new(jittery(size, seed, [16, 256, 1 << 18][random.usize(..3)]));
        let cases: Vec<_> = (0..4).map(|call| Case::random(4 * seed + call, size, 300)).collect();
        let buffers: Vec<_> = cases.iter().map(Case::buffers).collect();
        let mut started = Vec::new();
        for rank in 0..size {
            for (case, buffers) in cases.iter().zip(&buffers) {
                let (Buffers { input, output }, after) = buffers[rank].clone();
                let id = match output {
                    Some(output) => simulator.start(
                        rank,
                        &case.request(rank),
                        (Untyped(case.dtype, input), Untyped(case.dtype, output)),
                    ),
                    None => simulator.start(rank, &case.request(rank), Untyped(case.dtype, input)),
                };
                started.push((rank, id, case, after));
                simulator.run_for(Duration::from_micros(random.u64(..200)));
            }
        }
        for (rank, id, case, after) in started {
            let (result, buffers) = if case.in_place {
                let (result, input) = simulator.wait::<Bytes>(rank, id);
                (result, Buffers { input: input.1, output: None })
            } else {
                let (result, (input, output)) = simulator.wait::<(Bytes, Bytes)>(rank, id);
                (result, Buffers { input: input.1, output: Some(output.1) })
            };
            assert_eq!(result.map(|stats| stats.algorithm), Ok(case.algorithm), "{case:?}");
            buffers.assert_eq(&after, (rank, case));
        }
        (0..size).for_each(|rank| assert_eq!(simulator.close(rank), Ok(()), "seed {seed}"));
    }
}

#[test]
fn arrival_order_and_segment_size_never_change_a_result() {
    let inputs = webccl_tests::reference::hostile_inputs(webccl::DType::F32, 7, 2000, 1);
    for recipe in webccl_core::algorithms::recipes(Collective::AllReduce) {
        let request = Request { algorithm: Some(recipe.algorithm), channels: Some(2), ..sum() };
        let mut results = Vec::new();
        for (seed, max_segment) in [(1, 256), (2, 1024), (3, 1 << 18)] {
            let mut simulator = Simulator::new(jittery(7, seed, max_segment));
            let ids: Vec<_> = (0..7)
                .map(|rank| {
                    simulator.start(rank, &request, Untyped(webccl::DType::F32, inputs[rank].clone()))
                })
                .collect();
            results.extend((0..7).map(|rank| simulator.wait::<Bytes>(rank, ids[rank]).1.1));
        }
        assert!(
            results.iter().all(|result| *result == results[0] && *result != inputs[0]),
            "{}",
            recipe.algorithm
        );
    }
}

#[test]
fn segments_keep_the_links_busy() {
    let bytes = 16 << 20;
    for (algorithm, buffers_sent) in [(Algorithm::Ring, 2.0 * 7.0 / 8.0), (Algorithm::DoubleTree, 2.0)] {
        let (time, _) = time(Setup::new(8), &Request { algorithm: Some(algorithm), ..sum() }, bytes);
        let at_line_rate = buffers_sent * bytes as f64 / Setup::new(8).preferences.figures.bandwidth as f64;
        assert!(
            (1.0..1.2).contains(&(time.as_secs_f64() / at_line_rate)),
            "{algorithm}: {time:?} against {at_line_rate} s"
        );
    }
}

#[test]
fn the_planner_is_near_the_best_forced_algorithm() {
    use Collective::*;
    for collective in [AllReduce, Reduce, ReduceScatter, Broadcast, AllGather] {
        for (size, bytes) in [(2, 1 << 10), (3, 1 << 20), (8, 1 << 16), (13, 1 << 10), (13, 1 << 22)] {
            let (choice, ratio) = regret(&Setup::new(size), collective, bytes);
            assert!(ratio <= 1.15, "{collective}, {size} ranks, {bytes} bytes: {choice} takes {ratio:.2}x");
        }
    }
}

#[test]
fn a_reproducible_group_ignores_its_links() {
    let choices = |reproducible| {
        let choose = |latency| {
            let mut setup = Setup::new(8);
            (setup.preferences.reproducible, setup.preferences.figures.latency) = (reproducible, latency);
            time(setup, &sum(), 1 << 12).1
        };
        [Duration::ZERO, Duration::from_millis(20)].map(choose)
    };
    assert!(matches!(choices(false), [near, far] if near != far));
    assert!(matches!(choices(true), [near, far] if near == far));
}

#[test]
fn a_rank_that_runs_ahead_is_held_back_and_later_served() {
    for count in [0, 1 << 18] {
        let mut simulator = Simulator::new(Setup::new(2));
        let (request, calls) = (
            Request { root: Some(0), ..Request::new(Collective::Broadcast) },
            if count == 0 { 10_000 } else { 100 },
        );
        let ahead: Vec<_> = (0..calls).map(|_| simulator.start(0, &request, Hollow(count))).collect();
        simulator.run_for(Duration::from_secs(5));
        assert!((1..=2 << 20).contains(&simulator.delivered[1]), "{}", simulator.delivered[1]);
        assert!(simulator.nodes[0].has_background_calls());
        for id in ahead {
            let late = simulator.start(1, &request, Hollow(count));
            assert_eq!(simulator.wait::<Hollow>(1, late).0.unwrap().bytes_received, 4 * count);
            simulator.wait::<Hollow>(0, id).0.unwrap();
        }
    }
}

#[test]
fn a_late_rank_is_waited_for_and_named() {
    let mut simulator = Simulator::new(Setup::new(3));
    let early = [0, 2].map(|rank| simulator.start(rank, &sum(), vec![1]));
    simulator.run_for(Duration::from_secs(29));
    assert_eq!(simulator.notices, [""; 0]);
    simulator.run_for(Duration::from_secs(100));
    // Two ranks say so after 30 s, and whenever that has doubled.
    assert_eq!(simulator.notices.len(), 6);
    assert!(
        simulator.notices[0].contains("after 30s, call 1, all-reduce of 1 i32")
            && simulator.notices[0].ends_with("waits for rank 1")
    );
    simulator.start(1, &sum(), vec![1]);
    assert_eq!(simulator.wait::<Vec<i32>>(2, early[1]).1, [3]);
}

#[test]
fn every_survivor_names_a_dead_rank_within_a_second_and_a_frozen_one_within_the_timeout() {
    for (seed, is_killed) in (0..40).zip([true, false].into_iter().cycle()) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut simulator = Simulator::new(jittery(6, seed, 1 << 14));
        simulator.run_for(Duration::from_millis(random.u64(..3000)));
        let ids: Vec<_> = (0..6).map(|rank| simulator.start(rank, &sum(), Hollow(1 << 20))).collect();
        simulator.run_for(Duration::from_micros(random.u64(..2000)));
        let (victim, since) = (random.usize(..6), simulator.now());
        if is_killed {
            simulator.kill(victim)
        } else {
            simulator.freeze(victim)
        }
        for rank in (0..6).filter(|&rank| rank != victim) {
            let result = simulator.wait::<Hollow>(rank, ids[rank]).0;
            assert!(
                matches!(result, Err(Error::RankLost { rank, .. }) if rank == victim),
                "seed {seed}: {result:?}"
            );
        }
        assert!(
            simulator.now() - since <= Duration::from_secs(if is_killed { 1 } else { 15 }),
            "seed {seed}"
        );
    }
}

#[test]
fn ranks_that_make_different_random_calls_never_hang_and_never_all_succeed() {
    for seed in 0..400 {
        let size = 2 + seed as usize % 4;
        let [usual, mut odd] = [seed, seed + 1000].map(|seed| Case {
            in_place: true,
            is_uneven: false,
            ..Case::random(seed, size, 0)
        });
        if seed % 2 == 0 && usual.collective.has_root() {
            odd = Case { root: (usual.root + 1) % size, ..usual.clone() };
        } else if (odd.collective, odd.algorithm) == (usual.collective, usual.algorithm) {
            continue;
        }
        let mut simulator = Simulator::new(jittery(size, seed, 64));
        let mut start = |rank| {
            let case = if rank == seed as usize % size { &odd } else { &usual };
            let len = if case.collective == Collective::Barrier { 0 } else { 480 };
            simulator.start(rank, &case.request(rank), Untyped(case.dtype, vec![0_u8; len]))
        };
        let ids: Vec<_> = (0..size).map(&mut start).collect();
        (0..size).for_each(|rank| simulator.leave(rank));
        let errors: Vec<_> = (0..size)
            .filter_map(|rank| {
                simulator.wait::<Bytes>(rank, ids[rank]).0.err().or(simulator.close(rank).err())
            })
            .collect();
        assert!(
            !errors.is_empty() && errors.iter().all(|error| matches!(error, Error::Mismatch { call: 1, .. })),
            "seed {seed}: {errors:?}"
        );
    }
}

#[test]
fn damaged_frames_never_cause_a_panic() {
    let mut failures = 0;
    for seed in 0..3000 {
        let case = Case { in_place: true, is_uneven: false, ..Case::random(seed, 3, 0) };
        let mut simulator = Simulator::new(jittery(3, seed, 64));
        let mut random = fastrand::Rng::with_seed(seed);
        simulator.tamper = Box::new(move |frame| match random.u8(..40) {
            0 => frame.truncate(random.usize(..frame.len())),
            1 => frame.push(0),
            2..6 => frame[random.usize(..88)] = [0, 1, 2, 5, 255][random.usize(..5)],
            _ => {}
        });
        let len = if case.collective == Collective::Barrier { 0 } else { 480 };
        let ids = [0, 1, 2]
            .map(|rank| simulator.start(rank, &case.request(rank), Untyped(case.dtype, vec![0_u8; len])));
        simulator.run_for(Duration::from_secs(2));
        failures += usize::from(
            simulator.nodes[0].take_outcome(ids[0]).is_some_and(|outcome| outcome.result.is_err()),
        );
    }
    assert!(failures > 500, "the damage was mostly harmless: {failures}");
}

#[test]
fn a_refused_call_fails_the_group_even_if_the_others_frames_came_first() {
    let mut simulator = Simulator::new(Setup::new(2));
    let reduce = Request { root: Some(0), collective: Collective::Reduce, ..sum() };
    for value in [1, 2] {
        simulator.start(1, &reduce, vec![value]);
    }
    simulator.run_for(Duration::from_millis(1));
    simulator.start(0, &reduce, (vec![0], vec![0, 0]));
    let retry = simulator.start(0, &reduce, vec![0]);
    assert!(matches!(simulator.wait::<Vec<i32>>(0, retry).0, Err(Error::RankFailed { rank: 0, .. })));
}

#[test]
fn a_large_unmatched_send_is_remarked_on_and_holds_up_no_small_one() {
    let mut simulator = Simulator::new(Setup::new(2));
    let message = |collective, peer, tag| Request { root: Some(peer), tag, ..Request::new(collective) };
    let large = simulator.start(0, &message(Collective::Send, 1, 1), vec![0_f32; 1 << 23]);
    simulator.start(0, &sum(), Hollow(1 << 24));
    let small = simulator.start(0, &message(Collective::Send, 1, 2), Hollow(1 << 16));
    simulator.wait::<Hollow>(0, small).0.unwrap();
    simulator.run_for(Duration::from_secs(31));
    assert_eq!(simulator.notices[0], "webccl: after 30s, a send of 8388608 f32 with tag 1 waits for rank 1");
    simulator.start(1, &message(Collective::Receive, 0, 1), Hollow(1 << 23));
    simulator.wait::<Vec<f32>>(0, large).0.unwrap();
}

#[test]
fn a_rank_that_waits_to_close_names_the_one_that_is_behind() {
    let mut simulator = Simulator::new(Setup::new(2));
    let broadcast = Request { root: Some(0), ..Request::new(Collective::Broadcast) };
    simulator.start(0, &broadcast, vec![1]);
    simulator.leave(0);
    simulator.run_for(Duration::from_secs(31));
    assert_eq!(simulator.notices, ["webccl: after 30s, closing the group waits for rank 1"]);
    simulator.start(1, &broadcast, vec![0]);
    assert_eq!(simulator.close(0), Ok(()));
}
