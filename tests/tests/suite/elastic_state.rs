//! Whose state an elastic group starts from, and how it reaches the others.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures::future::{join, join_all};
use pollster::block_on;
use webccl::{
    Buffer, DType, Elastic, Error, Fused, Gpu, Group, Hub, HubSettings, Op, Replicas, Settings, testing,
};
use webccl_core::membership::{self, HubConfig};
use webccl_core::wire::{FromHub, Joining};
use webccl_tests::browser::Chromium;
use webccl_tests::case::{Placed, assert_same};
use webccl_tests::puppet::Stage;
use webccl_tests::simulator::{Process, Programs, Setup};

/// The rank that a founder claims, whether it names itself the source, and its step.
type Claims = (Option<usize>, bool, u64);

const PLAIN: Claims = (None, false, 0);

async fn enter(hub: &Hub, (rank, source, steps): Claims) -> Result<Elastic, Error> {
    let mut settings = Settings::for_url(hub.url());
    (settings.rank, settings.source, settings.steps) = (rank, source, steps);
    Elastic::with_settings(settings, 1).await
}

fn found<const N: usize>(claims: [Claims; N]) -> (Hub, [Elastic; N]) {
    let hub = Hub::start(HubSettings::new(N)).unwrap();
    let groups = block_on(futures::future::try_join_all(claims.map(|claims| enter(&hub, claims))));
    (hub, groups.unwrap().try_into().unwrap())
}

/// Each founder's result and state, after the first `sync`.
fn sync_all(groups: &mut [Elastic], states: &[i32]) -> Vec<(Result<(), Error>, i32)> {
    block_on(join_all(groups.iter_mut().zip(states).map(async |(group, &state)| {
        let mut state = [state];
        (group.sync(&mut state).await.map(drop), state[0])
    })))
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: &Result<T, Error>, kind: &str, phrase: &str) {
    assert!(
        result.as_ref().is_err_and(|error| error.kind() == kind && error.to_string().contains(phrase)),
        "{result:?}"
    );
}

#[test]
fn a_named_source_gives_its_state_and_step_and_all_keep_their_ranks() {
    let (_hub, mut groups) = found([(Some(0), false, 900), (None, false, 0), (Some(2), true, 500)]);
    let places: Vec<_> = groups.iter().map(|group| (group.group().rank(), group.steps())).collect();
    assert_eq!(places, [(0, 500), (1, 500), (2, 500)]);
    assert_eq!(sync_all(&mut groups, &[1, 2, 3]), vec![(Ok(()), 3); 3]);
    block_on(join_all(groups.iter_mut().map(async |group| {
        group.all_reduce(&mut [1], Op::Sum).await.unwrap();
        assert_eq!(group.steps(), 501);
    })));
}

#[test]
fn with_no_source_named_it_is_the_founder_that_claimed_rank_0() {
    let (_hub, mut groups) = found([PLAIN, (Some(0), false, 7)]);
    assert_eq!(sync_all(&mut groups, &[1, 2]), vec![(Ok(()), 2); 2]);
    assert_eq!(groups[0].steps(), 7);
}

#[test]
fn states_that_differ_with_no_single_source_are_an_error_and_are_kept() {
    let source = (None, true, 0);
    for claims in [[PLAIN; 3], [(Some(1), false, 0), PLAIN, PLAIN], [(Some(0), false, 0), source, source]] {
        let (_hub, mut groups) = found(claims);
        for _ in 0..2 {
            for ((result, kept), state) in sync_all(&mut groups, &[0, 0, 9]).iter().zip([0, 0, 9]) {
                assert_fails(result, "Setup", "set `source` on exactly one founder");
                assert_eq!(*kept, state);
            }
        }
        assert_eq!(sync_all(&mut groups, &[9; 3]), vec![(Ok(()), 9); 3]);
    }
}

#[test]
fn several_sources_with_one_state_give_it_to_the_rest() {
    let (_hub, mut groups) = found([(Some(0), false, 0), (None, true, 4), (None, true, 4)]);
    assert_eq!(sync_all(&mut groups, &[0, 9, 9]), vec![(Ok(()), 9); 3]);
}

#[test]
fn steps_that_differ_with_no_single_source_are_an_error() {
    let hub = Hub::start(HubSettings::new(2)).unwrap();
    for result in block_on(join_all([PLAIN, (None, false, 500)].map(|claims| enter(&hub, claims)))) {
        assert_fails(&result, "Setup", "step 500");
    }
}

#[test]
fn the_rest_do_not_go_on_with_their_own_state_when_the_source_has_gone() {
    for claims in [(Some(0), false, 0), (Some(2), true, 0), PLAIN] {
        let (_hub, [source, mut rest @ ..]) = found([claims, PLAIN, PLAIN]);
        source.group().abort("it has crashed");
        // A group that has no state still goes on.
        block_on(join_all(rest.iter_mut().map(async |group| {
            assert_eq!(group.all_reduce(&mut [1], Op::Sum).await.unwrap().contributors.len(), 2);
        })));
        for (result, _) in sync_all(&mut rest, &[0, 0]) {
            assert_fails(&result, "Dropped", "held the group's state");
        }
    }
}

#[test]
fn another_founder_can_go_before_the_first_sync() {
    let (_hub, [other, mut rest @ ..]) = found([(Some(0), false, 0), PLAIN, (None, true, 0)]);
    other.group().abort("it has crashed");
    assert_eq!(sync_all(&mut rest, &[0, 9]), vec![(Ok(()), 9); 2]);
}

#[test]
fn a_newcomer_is_turned_away_if_it_is_a_source_or_ahead_and_admitted_if_behind() {
    let (hub, [mut member]) = found([(None, true, 100)]);
    block_on(member.sync(&mut [5])).unwrap();
    assert_fails(&block_on(enter(&hub, (None, true, 100))), "Setup", "join without `source`");
    assert_fails(&block_on(enter(&hub, (None, false, 101))), "Setup", "only at step 100");
    let restarted = async {
        let (mut group, mut state) = (enter(&hub, (Some(0), false, 90)).await.unwrap(), [0]);
        group.sync(&mut state).await.unwrap();
        assert_eq!((state, group.steps()), ([5], 100));
        group
    };
    let admit = async { while member.sync(&mut [5]).await.unwrap().newcomers.is_empty() {} };
    std::thread::scope(|scope| {
        let restarted = scope.spawn(|| block_on(restarted));
        block_on(admit);
        restarted.join().unwrap();
    });
}

#[test]
fn a_group_of_one_resumes_too_and_a_plain_group_has_no_source() {
    let mut settings = Settings::default();
    (settings.source, settings.steps) = (true, 500);
    assert_eq!(block_on(Elastic::with_settings(settings.clone(), 1)).unwrap().steps(), 500);
    assert_fails(&block_on(Group::with_settings(settings)), "Setup", "for elastic groups");
}

/// Odd lengths, and one long enough to be cut into pieces.
const PARTS: [(DType, usize); 6] = [
    (DType::F32, 3),
    (DType::I64, 1),
    (DType::U8, 0),
    (DType::Bf16, 70_001),
    (DType::U8, 5),
    (DType::F64, 2),
];

fn part(seed: u64, index: usize) -> Vec<u8> {
    let (mut random, (dtype, len)) = (fastrand::Rng::with_seed(seed << 8 | index as u64), PARTS[index]);
    (0..len * dtype.size()).map(|_| random.u8(..)).collect()
}

/// Syncs a state whose parts are on the host and the GPU in turn.
async fn sync_mixed(
    group: &mut Elastic,
    gpu: Option<&Gpu>,
    parts: Vec<Vec<u8>>,
) -> Result<Vec<Vec<u8>>, Error> {
    let rank = group.group().rank();
    let place = |index: usize| {
        Placed::new(&parts[index], PARTS[index].0, gpu.filter(|_| (index + rank) % 2 == 1), index % 3)
    };
    let mut placed: Vec<_> = (0..PARTS.len()).map(place).collect();
    group.set_deadline(Some(Duration::from_secs(600)));
    group.sync(Fused::new(placed.iter_mut().map(Placed::buffer))).await?;
    Ok(join_all(placed.into_iter().map(|part| part.into_bytes(group.group()))).await)
}

#[test]
fn a_state_may_mix_types_and_devices() {
    let gpu = testing::gpu();
    let state = |seed| (0..PARTS.len()).map(|index| part(seed, index)).collect::<Vec<_>>();
    let sync = |claims, states: [Vec<Vec<u8>>; 2]| {
        let (_hub, mut groups) = found(claims);
        block_on(join_all(
            groups.iter_mut().zip(states).map(|(group, state)| sync_mixed(group, gpu.as_ref(), state)),
        ))
    };
    for (claims, seeds) in [
        ([(Some(0), true, 0), PLAIN], [1, 2]),
        ([PLAIN, (Some(1), true, 0)], [2, 1]),
        ([PLAIN, PLAIN], [1, 1]),
    ] {
        for result in sync(claims, seeds.map(state)) {
            assert_same(&result.unwrap().concat(), &state(1).concat(), claims);
        }
    }
    let mut nearly = state(1);
    nearly[3][140_001] ^= 1;
    for result in sync([PLAIN; 2], [state(1), nearly]) {
        assert_fails(&result.map(drop), "Setup", "different states");
    }
}

#[test]
fn a_tab_can_be_the_source_of_a_mixed_state() {
    let Some(chromium) = Chromium::find() else { return };
    let stage = Stage { query: "source", ..Stage::new(1, 1) };
    let hub = stage.hub();
    let _tab = chromium.open(&stage.page(&hub));
    stage.run(&hub, async |mut settings| {
        // It has the tab read its buffers in pieces.
        settings.deadline = Some(Duration::from_secs(100));
        let mut group = Elastic::with_settings(settings, 1).await.unwrap();
        let (mut float, mut integer) = ([0_f32], [0_i64]);
        let (mut from_gpu, mut from_host) = (vec![0_u32; 10_000], vec![0_u32; 10_000]);
        let parts: [&mut dyn Buffer; 4] = [&mut &mut float, &mut from_gpu, &mut &mut integer, &mut from_host];
        group.sync(Fused::new(parts)).await.unwrap();
        assert_eq!((group.steps(), group.group().rank(), float, integer), (1 << 40, 0, [1.5], [-7]));
        assert!(from_gpu == from_host && from_host.into_iter().eq(0..10_000));
        group.close().await.unwrap();
    });
}

#[test]
fn a_state_longer_than_the_sources_window_arrives_whole() {
    let (_hub, [mut source, mut other]) = found([(Some(0), false, 0), PLAIN]);
    let state: Vec<Vec<u32>> = vec![vec![7], (0..5_000_001).collect(), vec![8; 3]];
    let mut got: Vec<_> = state.iter().map(|part| vec![0_u32; part.len()]).collect();
    let results = block_on(join(source.sync(Fused::new(state.clone())), other.sync(Fused::new(&mut got))));
    assert!(results.0.is_ok() && results.1.is_ok() && got == state);
}

fn list(parts: Vec<Box<dyn Buffer>>) -> Fused<Box<dyn Buffer>> {
    Fused::new(parts)
}

#[test]
fn a_rank_whose_types_or_lengths_differ_is_dropped_alone() {
    let state = || list(vec![Box::new(vec![1_f32; 2]), Box::new(vec![1_i64])]);
    for (odd, cause) in [
        (list(vec![Box::new(vec![1_f32; 2]), Box::new(vec![1_u64])]), "has 1 u64, but the group's has 1 i64"),
        (list(vec![Box::new(vec![1_f32; 4]), Box::new(vec![1_i64; 0])]), "buffer 0 of its state has 4 f32"),
        (list(vec![Box::new(vec![1_u8; 16])]), "a list of 1, but the group's is one of 2"),
    ] {
        let (_hub, [mut source, mut like, mut unlike]) = found([(Some(0), false, 0), PLAIN, PLAIN]);
        let (kept, dropped) =
            block_on(join(join(source.sync(state()), like.sync(state())), unlike.sync(odd)));
        assert_fails(&dropped, "Dropped", cause);
        assert_eq!((kept.0.unwrap().newcomers.len(), kept.1.is_ok(), source.group().size()), (1, true, 2));
    }
}

#[test]
fn states_of_the_same_bytes_and_other_types_differ() {
    let (_hub, [mut one, mut other]) = found([PLAIN; 2]);
    let results = block_on(join(one.sync(&mut [0_u32; 2]), other.sync(&mut [0_f32; 2])));
    assert_fails(&results.0, "Setup", "different states");
    assert_fails(&results.1, "Setup", "different states");
}

#[test]
fn a_state_that_cannot_be_used_is_refused_at_once() {
    let (_hub, [mut source, mut other]) = found([(Some(0), false, 0), PLAIN]);
    let uneven = Replicas(vec![vec![1], vec![1, 2]]);
    assert_fails(&block_on(source.sync(uneven)), "Refused", "replicas differ");
    let broken = list(vec![Box::new(vec![1]), Box::new(webccl::Untyped(DType::F32, vec![0_u8; 3]))]);
    assert_fails(&block_on(source.sync(broken)), "Refused", "buffer 1 of the state");
    assert_fails(&block_on(other.sync(&[0])), "Refused", "read-only");

    let mut replicas = Replicas(vec![vec![0], vec![0]]);
    let results = block_on(join(source.sync(&[7]), other.sync(&mut replicas)));
    assert!(results.0.is_ok() && results.1.is_ok());
    assert_eq!(replicas.0, [[7], [7]]);
}

#[test]
fn a_rank_with_no_seat_waits_for_the_founders_and_is_a_newcomer() {
    let start = || {
        let mut config = HubConfig::new(2);
        config.reserved = 2;
        membership::Hub::new(config).unwrap()
    };
    let joining = |rank, min_size| Joining { rank, min_size, ..Joining::default() };
    let news = |hub: &mut membership::Hub| {
        let messages = std::iter::from_fn(|| hub.poll_message());
        messages.filter(|(_, message)| !matches!(message, FromHub::Ping { .. })).collect::<Vec<_>>()
    };

    let mut hub = start();
    assert_eq!(hub.join(joining(None, None)), Err("the group of 2 is full".into()));
    let source = Joining { is_source: true, ..joining(None, Some(1)) };
    assert!(hub.join(source).unwrap_err().contains("no seat left for a founder"));
    let [tab, closed] = [(); 2].map(|()| hub.join(joining(None, Some(3))).unwrap());
    hub.lost(closed, "it was closed".into());
    let founders = [0, 1].map(|rank| hub.join(joining(Some(rank), Some(1))).unwrap());
    let welcomes = news(&mut hub);
    assert!(welcomes.iter().map(|(seat, _)| *seat).eq(founders));
    assert!(matches!(&welcomes[0].1, FromHub::Welcome(group) if group.min_size == Some(1)));
    assert!(!founders.contains(&tab));

    // It cannot make a plain group elastic.
    let mut hub = start();
    let tab = hub.join(joining(None, Some(1))).unwrap();
    hub.join(joining(Some(0), None)).unwrap();
    let dismissal = news(&mut hub);
    assert!(
        matches!(&dismissal[..], [(seat, FromHub::Ended(Error::Setup(_)))] if *seat == tab),
        "{dismissal:?}"
    );
}

#[test]
fn an_early_rank_gets_the_state_over_real_links() {
    let mut settings = HubSettings::new(1);
    settings.reserved = 1;
    let hub = Hub::start(settings).unwrap();
    std::thread::scope(|scope| {
        let early = scope.spawn(|| {
            let (mut group, mut state) = (block_on(enter(&hub, PLAIN)).unwrap(), [0]);
            block_on(group.sync(&mut state)).unwrap();
            state
        });
        // Either order must work, and this makes the early one likely.
        std::thread::sleep(Duration::from_millis(100));
        let mut founder = block_on(enter(&hub, (Some(0), false, 0))).unwrap();
        while !early.is_finished() {
            block_on(founder.sync(&mut [5])).unwrap();
        }
        assert_eq!(early.join().unwrap(), [5]);
    });
}

const DEADLINE: Duration = Duration::from_secs(5);

/// Two founders and then a newcomer, with a state that takes five deadlines to cross a link. The newcomer stops
/// when it has been sent `stall_at` bytes. Returns how each ended, with the group's size, and when the founders had.
fn admit_slowly(stall_at: usize) -> (BTreeMap<Process, Result<usize, Error>>, Duration) {
    let mut setup = Setup::new(2);
    (setup.preferences.figures.bandwidth, setup.preferences.figures.latency) =
        (125_000, Duration::from_millis(10));
    let state: Rc<Vec<u32>> = Rc::new((0..800_000).collect());
    let (mut programs, endings) = (Programs::new(setup), Rc::new(RefCell::new(BTreeMap::new())));
    for _ in 0..3 {
        let (state, endings) = (state.clone(), endings.clone());
        let program = async move |process, driver| {
            let work = async {
                let mut group = Elastic::on(driver, Some(DEADLINE)).await?;
                let mut own = if process < 2 { state.to_vec() } else { vec![0; state.len()] };
                while group.steps() < 2 {
                    match group.sync(&mut own).await {
                        Err(Error::Deadline { .. }) => continue,
                        synced => synced?,
                    };
                    assert!(own == *state);
                    group.all_reduce(&mut [0], Op::Sum).await?;
                }
                let size = group.group().size();
                group.close().await.map(|()| size)
            };
            let ending = work.await;
            endings.borrow_mut().insert(process, ending);
        };
        programs.spawn(Some(1), program).unwrap();
    }
    let (mut is_stalled, mut end) = (false, Duration::ZERO);
    while let [first, ..] = programs.unfinished()[..] {
        programs.step();
        let now = programs.simulator().now();
        assert!(now < Duration::from_secs(600), "it hangs");
        end = if first < 2 { now } else { end };
        if !is_stalled && programs.simulator().delivered[2] >= stall_at {
            programs.keep_busy(2, Duration::from_secs(300));
            is_stalled = true;
        }
    }
    (endings.take(), end)
}

#[test]
fn a_state_may_take_longer_than_the_deadline_to_reach_a_newcomer() {
    let (endings, end) = admit_slowly(usize::MAX);
    assert_eq!(endings, [(0, Ok(3)), (1, Ok(3)), (2, Ok(3))].into());
    // The bytes alone take 25.6 s.
    assert!((5 * DEADLINE..6 * DEADLINE).contains(&end), "{end:?}");
}

#[test]
fn a_newcomer_that_is_stuck_is_dropped_at_the_deadline() {
    for stall_at in [1, 300, 20_000, 500_000, 3_199_000] {
        let (endings, end) = admit_slowly(stall_at);
        assert_eq!([&endings[&0], &endings[&1]], [&Ok(2); 2], "{stall_at}");
        assert!(matches!(endings[&2], Err(Error::Dropped(_))), "{endings:?}");
        assert!(end < Duration::from_secs(stall_at as u64 / 125_000) + 2 * DEADLINE, "{stall_at}: {end:?}");
    }
}
