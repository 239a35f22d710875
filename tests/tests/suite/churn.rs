//! Seeded schedules of kills, freezes, partitions, joins, failed dials and delays, on the simulator.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use webccl::{Elastic, Error, Group, Member, Op};
use webccl_core::Driver;
use webccl_core::wire::{Joining, Route};
use webccl_tests::simulator::{Health, Process, Programs, Setup};

const STEPS: u64 = 12;

/// What all of a schedule's ranks write down, to be held against each other.
#[derive(Default)]
struct Record {
    /// For each elastic step, who contributed and the state after it.
    steps: BTreeMap<u64, (Vec<usize>, Vec<u64>)>,
    /// For each number of recoveries, the members and the map of ranks.
    recoveries: BTreeMap<usize, (Vec<usize>, Vec<Option<usize>>)>,
    served: Vec<Process>,
    endings: BTreeMap<Process, Result<(), Error>>,
}

struct Job {
    record: RefCell<Record>,
    len: usize,
    deadline: Option<Duration>,
    /// The founder that names itself the source. With none, all founders have one state.
    source: Option<Process>,
    founders: usize,
}

fn ids(members: &[Member]) -> Vec<usize> {
    members.iter().map(|member| member.id).collect()
}

fn input(id: usize, step: u64, len: usize) -> Vec<u64> {
    let mut random = fastrand::Rng::with_seed((id as u64) << 32 | step);
    (0..len).map(|_| random.u64(..1 << 40)).collect()
}

fn sum(ids: &[usize], step: u64, len: usize) -> Vec<u64> {
    let add =
        |sum: Vec<u64>, &id| sum.iter().zip(input(id, step, len)).map(|(sum, value)| sum + value).collect();
    ids.iter().fold(vec![0; len], add)
}

#[track_caller]
fn agree<K: Ord, V: PartialEq + Clone + std::fmt::Debug>(record: &mut BTreeMap<K, V>, key: K, value: V) {
    assert_eq!(*record.entry(key).or_insert(value.clone()), value);
}

async fn train(job: &Job, process: Process, driver: Arc<dyn Driver>, leaves_at: u64) -> Result<(), Error> {
    let mut group = Elastic::on(driver, job.deadline).await?;
    let id = group.group().roster()[group.group().rank()].id;
    let first_state = |process: Process| input(process, u64::from(u32::MAX), job.len);
    let mut state = first_state(if job.source.is_none() && process < job.founders { 0 } else { process });
    while group.steps() < leaves_at {
        match group.sync(&mut state).await {
            Err(Error::Deadline { .. }) => continue,
            synced => synced?,
        };
        job.record.borrow_mut().served.push(process);
        let step = group.steps();
        assert!(step > 0 || state == first_state(job.source.unwrap_or(0)));
        let mut values = input(id, step, job.len);
        let contributors = match group.all_reduce(&mut values, Op::Avg).await {
            Ok(reduced) => ids(&reduced.contributors),
            Err(error) => {
                assert_eq!(values, input(id, step, job.len), "{error}");
                if matches!(error, Error::TooFew { .. } | Error::Deadline { .. }) {
                    continue;
                } else {
                    return Err(error);
                }
            }
        };
        assert!(contributors.contains(&id));
        assert!(
            values
                .iter()
                .copied()
                .eq(sum(&contributors, step, job.len).iter().map(|sum| sum / contributors.len() as u64))
        );
        state.iter_mut().zip(values).for_each(|(state, value)| *state += value);
        agree(&mut job.record.borrow_mut().steps, step, (contributors, state.clone()));
    }
    group.close().await
}

async fn work_and_recover(job: &Job, driver: Arc<dyn Driver>) -> Result<(), Error> {
    let mut group = Group::on(driver, job.deadline).await?;
    for recoveries in 0.. {
        let members = ids(&group.roster());
        let work = async {
            for step in 0..STEPS {
                let mut values = input(members[group.rank()], step, job.len);
                group.all_reduce(&mut values, Op::Sum).await?;
                assert_eq!(values, sum(&members, step, job.len));
            }
            Ok::<_, Error>(())
        };
        if work.await.is_ok() {
            break;
        }
        let recovered = group.recover().await?;
        assert_eq!(recovered.ranks[group.rank()], Some(recovered.group.rank()));
        group = recovered.group;
        agree(&mut job.record.borrow_mut().recoveries, recoveries, (ids(&group.roster()), recovered.ranks));
    }
    // The others may have failed in the last call, which this rank finished.
    group.close().await.or_else(|error| if matches!(error, Error::Dropped(_)) { Err(error) } else { Ok(()) })
}

/// Runs one schedule, and returns the kinds of ending that it saw.
fn run(seed: u64) -> Vec<&'static str> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut setup = Setup::new(random.usize(1..=6));
    let size = setup.size;
    (setup.seed, setup.jitter) = (seed, Duration::from_micros([0, 100, 20_000][random.usize(..3)]));
    setup.preferences.max_segment = [64, 4096][random.usize(..2)];
    if random.u8(..8) == 0 {
        // Slow links keep the probe short.
        let preferences = &mut setup.preferences;
        (preferences.measures, preferences.max_segment, preferences.figures.bandwidth) =
            (true, 4096, 500_000);
    }
    let min_size = (random.u8(..4) > 0).then(|| random.usize(1..=size.min(3)));
    let deadline = random.bool().then_some(Duration::from_secs(5));
    let source = (min_size.is_some() && !seed.is_multiple_of(3)).then_some(seed as usize % size);
    let len = [0, 1, 7, 40][random.usize(..4)];
    let job = Rc::new(Job { record: RefCell::default(), len, deadline, source, founders: size });

    (setup.listens, setup.ranks_per_machine) = (seed % 2 == 1, 1 + usize::from(seed % 4 == 3));
    let mut programs = Programs::new(setup);
    // Half of the direct dials fail. A silent address would use up a deadline, and so cost a sound rank its place.
    let (mut dials, silence) = (fastrand::Rng::with_seed(!seed), if deadline.is_some() { 20 } else { 2000 });
    programs.simulator().firewall = Box::new(move |_, _, route| {
        let after = Duration::from_millis([0, silence][dials.usize(..2)]);
        (route != Route::Relay && dials.bool()).then_some(after)
    });
    let spawn = |programs: &mut Programs, leaves_at| {
        let job = job.clone();
        let program = async move |process, driver| {
            let ending = match min_size {
                Some(_) => train(&job, process, driver, leaves_at).await,
                None => work_and_recover(&job, driver).await,
            };
            job.record.borrow_mut().endings.insert(process, ending);
        };
        let is_source = source == Some(programs.simulator().nodes.len());
        programs.spawn_as(Joining { min_size, is_source, ..Joining::default() }, program).ok()
    };
    let stay = |random: &mut fastrand::Rng| if random.u8(..5) == 0 { random.u64(..STEPS) } else { STEPS };
    (0..size).for_each(|_| assert!(spawn(&mut programs, stay(&mut random)).is_some()));

    // Faults come between any two events, and pass after a while or never.
    let (mut faults, mut harmed, mut cures) = (random.usize(..8), Vec::new(), Vec::<(Duration, _, _)>::new());
    let mut next_help = Duration::from_secs(100);
    let odds = 20 * size * random.usize(1..=size);
    loop {
        programs.step();
        let alive = programs.unfinished();
        let now = programs.simulator().now();
        if alive.is_empty() {
            break;
        }
        assert!(now < Duration::from_secs(2000), "{alive:?} hang after {:?}", programs.simulator().notices);
        for (_, process, health) in cures.extract_if(.., |(when, ..)| *when <= now) {
            programs.simulator().set_health(process, health);
        }
        // A group below its minimum rightly waits for newcomers.
        if now >= next_help && min_size.is_some() {
            spawn(&mut programs, STEPS);
            next_help += Duration::from_secs(10);
        }
        if faults == 0 || random.usize(..odds) > 0 {
            continue;
        }
        faults -= 1;
        let [victim, other] = [(); 2].map(|()| alive[random.usize(..alive.len())]);
        let duration = Duration::from_millis([10, 600, 7000, 40_000][random.usize(..4)]);
        match random.u8(..7) {
            0 | 1 => {
                spawn(&mut programs, stay(&mut random));
                continue;
            }
            2 => programs.simulator().kill(victim),
            3 => programs.keep_busy(victim, duration),
            4 => {
                programs.simulator().break_link(victim, other);
                harmed.push(other);
            }
            fault => {
                programs
                    .simulator()
                    .set_health(victim, if fault == 5 { Health::Frozen } else { Health::CutOff });
                cures.push((
                    now + duration,
                    victim,
                    if random.u8(..4) == 0 { Health::Dead } else { Health::Sound },
                ));
            }
        }
        harmed.push(victim);
    }

    let record = job.record.borrow();
    for (process, ending) in &record.endings {
        // Nothing that is done to one member may cost another its place. A newcomer can lose its own
        // if nobody is left to give it the state, or if that or the probe before it takes too long.
        let is_unserved = |error: &Error| {
            let causes = ["held the group's state", "for its data in call"];
            !record.served.contains(process) && causes.iter().any(|cause| error.to_string().contains(cause))
        };
        assert!(
            harmed.contains(process) || ending.as_ref().err().is_none_or(is_unserved),
            "{process}: {ending:?}"
        );
    }
    let endings =
        record.endings.values().map(|ending| ending.as_ref().map_or_else(Error::kind, |()| "finished"));
    let grew = record.steps.values().any(|(ids, _)| ids.iter().any(|&id| id >= size));
    endings
        .chain(grew.then_some("grew"))
        .chain((!record.recoveries.is_empty()).then_some("recovered"))
        .collect()
}

fn run_all(seeds: std::ops::Range<u64>) {
    let mut seen = BTreeMap::<_, usize>::new();
    for seed in seeds {
        let kinds = std::panic::catch_unwind(|| run(seed)).unwrap_or_else(|_| panic!("with seed {seed}"));
        kinds.into_iter().for_each(|kind| *seen.entry(kind).or_default() += 1);
    }
    println!("{seen:?}");
    assert!(
        ["finished", "grew", "recovered", "Dropped", "HubLost"].iter().all(|kind| seen.contains_key(kind))
    );
}

#[test]
fn survivors_agree_and_nothing_hangs() {
    run_all(0..300);
}

#[test]
#[ignore = "heavy"]
fn survivors_agree_and_nothing_hangs_in_10_000_schedules() {
    run_all(300..10_300);
}
