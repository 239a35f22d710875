//! webccl beside Open MPI, Gloo and its own model. It rewrites the tables and plots of docs/performance.md. Arguments name
//! the parts to run; by default all do.

mod contestants;
mod interfaces;
mod report;
mod scale;

use std::process::{Command, ExitCode};
use std::time::Duration;

use contestants::{Place, gloo, mpi, mpi_name, race, webccl};
use report::{plot, publish, size, table, time};
use webccl::{Collective, Op, Request};
use webccl_core::algorithms::recipes;
use webccl_tests::process::{Running, repository};
use webccl_tests::simulator::{self, Setup};
use webccl_tests::targets::Targets;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

const EVEN: Place = Place::Shaped("1gbit,1gbit,1gbit,1gbit");
const MIXED: Place = Place::Shaped("1gbit,1gbit,1gbit,1gbit,1gbit,1gbit,1gbit,100mbit");

type Part = fn(&mut Targets) -> String;

const PARTS: [(&str, Part); 14] = [
    ("shared-memory", shared_memory),
    ("websocket", websocket),
    ("collectives-shared-memory", |targets| collectives(targets, Place::SharedMemory)),
    ("collectives-websocket", |targets| collectives(targets, Place::Sockets)),
    ("mixed-links", |targets| shaped(targets, MIXED, [1.6, 3.0, 5.5], &[])),
    ("even-links", |targets| shaped(targets, EVEN, [0.95, 1.8, 3.3], &OTHERS)),
    ("planner", planner),
    ("latency", latency),
    ("gpu", gpu),
    ("forming", scale::forming),
    ("prediction", scale::prediction),
    ("scaling", scale::scaling),
    ("trace", scale::tracing),
    ("wide", interfaces::wide),
];

const OTHERS: [(&str, f64); 5] =
    [("broadcast", 2.5), ("reduce-scatter", 1.9), ("reduce", 1.3), ("all-to-all", 1.3), ("all-gather", 1.0)];

fn main() -> ExitCode {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let names = PARTS.map(|(name, _)| name);
    assert!(wanted.iter().all(|name| names.contains(&&**name)), "the parts are {names:?}");
    let mut targets = Targets::default();
    for (name, part) in
        PARTS.into_iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|word| word == name))
    {
        publish(name, &part(&mut targets));
    }
    targets.exit_code()
}

/// The last two cells of a row.
fn speed_up(targets: &mut Targets, theirs: f64, ours: f64, target: f64) -> [String; 2] {
    [format!("{:.2}x", theirs / ours), format!("{target}x, {}", targets.judge(theirs / ours >= target))]
}

fn shared_memory(targets: &mut Targets) -> String {
    let (place, sizes) = (Place::SharedMemory(2), [32, KIB, 64 * KIB, 300_004, MIB, 16 * MIB, 128 * MIB]);
    let [theirs, ours] = race(5, [mpi(place, "all-reduce", &sizes), webccl(place, "all-reduce", &sizes)]);
    let row = |(index, &bytes)| {
        let verdict = speed_up(targets, theirs[index], ours[index], if bytes <= KIB { 1.0 } else { 2.0 });
        [size(bytes), time(theirs[index]), time(ours[index])].into_iter().chain(verdict).collect()
    };
    let name = mpi_name();
    table(0, &["Size", &name, "webccl", "Speed-up", "Target"], sizes.iter().enumerate().map(row))
        + &plot(
            "shared-memory",
            "All-reduce on 2 ranks, shared memory",
            &sizes,
            &[("webccl", &ours), (&name, &theirs)],
        )
}

fn websocket(targets: &mut Targets) -> String {
    let (place, sizes) = (Place::Sockets(2), [32, KIB, 64 * KIB, MIB, 16 * MIB, 128 * MIB]);
    let [by_mpi, by_gloo, ours] =
        race(5, [mpi, gloo, webccl].map(|contestant| contestant(place, "all-reduce", &sizes)));
    let row = |(index, target): (usize, f64)| {
        let verdict = speed_up(targets, by_mpi[index].min(by_gloo[index]), ours[index], target);
        let times = [&by_mpi, &by_gloo, &ours].map(|times| time(times[index]));
        [size(sizes[index])].into_iter().chain(times).chain(verdict).collect()
    };
    let (name, rows) = (mpi_name(), [1.2, 1.2, 1.2, 1.1, 1.8, 2.2].into_iter().enumerate().map(row));
    table(0, &["Size", &name, "Gloo", "webccl", "Speed-up", "Target"], rows)
        + &plot(
            "websocket",
            "All-reduce on 2 ranks, TCP",
            &sizes,
            &[("webccl", &ours), (&name, &by_mpi), ("Gloo", &by_gloo)],
        )
}

fn collectives(targets: &mut Targets, place: fn(usize) -> Place) -> String {
    let sizes = [KIB, 40_004, 1_000_004, 64 * MIB];
    let (mut rows, mut cells) = (Vec::new(), Vec::new());
    for collective in ["all-reduce"].into_iter().chain(OTHERS.map(|(name, _)| name)) {
        for ranks in 2..=4 {
            let [theirs, ours] =
                race(1, [mpi, webccl].map(|contestant| contestant(place(ranks), collective, &sizes)));
            let ratios = theirs.iter().zip(ours).map(|(theirs, ours)| theirs / ours);
            cells.extend(ratios.clone());
            rows.push(
                [collective.into(), ranks.to_string()]
                    .into_iter()
                    .chain(ratios.map(|ratio| format!("{ratio:.2}x")))
                    .collect(),
            );
        }
    }
    let mean = (cells.iter().map(|ratio| ratio.ln()).sum::<f64>() / cells.len() as f64).exp();
    let (low, names) = (cells.iter().filter(|&&ratio| ratio < 0.9).count(), sizes.map(size));
    table(1, &["Collective", "Ranks", &names[0], &names[1], &names[2], &names[3]], rows)
        + &format!(
            "\nThe geometric mean is {mean:.2}x (target 1.5x, {}). Cells under 0.9x: {low} (target none, {}).\n",
            targets.judge(mean >= 1.5),
            targets.judge(low == 0)
        )
}

fn shaped(targets: &mut Targets, place: Place, by_wire: [f64; 3], others: &[(&str, f64)]) -> String {
    let (sizes, calls) = ([8 * MIB], ["all-reduce", "all-reduce --wire bf16", "all-reduce --wire int8"]);
    let [exact, bf16, int8] = calls.map(|call| webccl(place, call, &sizes));
    let [theirs, ours @ ..] = race(1, [gloo(place, "all-reduce", &sizes), exact, bf16, int8]);
    let mut results: Vec<_> =
        (0..3).map(|wire| (calls[wire], theirs[0], ours[wire][0], by_wire[wire])).collect();
    for &(collective, target) in others {
        let [theirs, ours] = race(1, [gloo, webccl].map(|contestant| contestant(place, collective, &sizes)));
        results.push((collective, theirs[0], ours[0], target));
    }
    let row = |(call, theirs, ours, target): (&str, _, _, _)| {
        [call.replace(" --wire", ","), time(theirs), time(ours)]
            .into_iter()
            .chain(speed_up(targets, theirs, ours, target))
            .collect()
    };
    table(1, &["8 MiB", "Gloo", "webccl", "Speed-up", "Target"], results.into_iter().map(row))
}

fn planner(targets: &mut Targets) -> String {
    let (sizes, mut rows) = ([KIB, 24_000, 500_000, 8 * MIB], Vec::new());
    for (links, place) in [("4 × 1 Gbit", EVEN), ("7 × 1 Gbit, 1 × 100 Mbit", MIXED)] {
        let timed = |algorithm: String| {
            let mut command = webccl(place, "all-reduce", &sizes);
            command.env("WEBCCL_ALGORITHM", &algorithm);
            let [times] = race(1, [command]);
            (algorithm, times)
        };
        let (_, planned) = timed(String::new());
        let forced: Vec<_> =
            recipes(Collective::AllReduce).iter().map(|recipe| timed(recipe.algorithm.to_string())).collect();
        for (index, &bytes) in sizes.iter().enumerate() {
            let (name, best) = forced
                .iter()
                .map(|(name, times)| (name, times[index]))
                .min_by(|one, other| one.1.total_cmp(&other.1))
                .unwrap();
            let ratio = planned[index] / best;
            let verdict = format!("1.15x, {}", targets.judge(ratio <= 1.15));
            rows.push(vec![
                links.into(),
                name.clone(),
                size(bytes),
                time(best),
                time(planned[index]),
                format!("{ratio:.2}x"),
                verdict,
            ]);
        }
    }
    table(2, &["Links", "Best forced", "Size", "Its time", "Planned", "Ratio", "Limit"], rows)
}

fn latency(targets: &mut Targets) -> String {
    let mut setup = Setup::new(4);
    setup.preferences.figures.latency = Duration::from_millis(20);
    let request = Request { operator: Some(Op::Sum.into()), ..Request::new(Collective::AllReduce) };
    let simulated = simulator::time(setup, &request, KIB as u64).0.as_secs_f64() * 1e6;
    let [real] = race(1, [webccl(Place::Delayed(4), "all-reduce", &[KIB])]);
    let row = |(links, taken): (&str, f64)| {
        vec![
            links.into(),
            time(taken),
            format!("{:.3}", taken / 40e3),
            format!("1.1, {}", targets.judge(taken <= 44e3)),
        ]
    };
    table(
        1,
        &["Links", "Time", "Round trips", "Limit"],
        [("Simulated", simulated), ("Delayed", real[0])].map(row),
    )
}

fn gpu(targets: &mut Targets) -> String {
    let mut bench = Command::new(env!("CARGO"));
    bench.args(["bench", "--quiet", "--workspace", "--bench", "gpu"]).current_dir(repository());
    let ended = Running::start(&mut bench).wait_for(Duration::from_secs(900));
    targets.judge(ended.status.success());
    ended.stdout
}
