//! Large groups, and how well the planner's model predicts.

use std::time::{Duration, Instant};

use webccl::{Collective, Op, Request};
use webccl_tests::process::{self, Running, example, run};
use webccl_tests::simulator::{self, Setup};
use webccl_tests::targets::Targets;

use crate::contestants::{Place, race, webccl};
use crate::report::{plot_scaling, size, table, time};
use crate::{EVEN, KIB, MIB, MIXED};

/// The algorithm that `webccl plan` chooses, and its microseconds.
fn predict(arguments: &str) -> (String, f64) {
    let plan = run(&mut process::webccl(&format!("plan {arguments} --json"))).succeeded();
    (plan.column("algorithm")[0].as_str().unwrap().into(), plan.column("time_us")[0].as_f64().unwrap())
}

pub fn forming(targets: &mut Targets) -> String {
    let row = |ranks: usize| {
        let mut command = process::webccl(&format!("run -n {ranks} --"));
        let start = Instant::now();
        let mut launcher = Running::start(command.args([&example("actor"), "loop:1"]));
        (0..ranks).for_each(|_| drop(launcher.line_with("joined")));
        let formed = start.elapsed().as_secs_f64();
        launcher.wait().succeeded();
        let [calls] = race(1, [webccl(Place::SharedMemory(ranks), "all-reduce", &[KIB, MIB])]);
        let verdict = format!("10 s, {}", targets.judge(formed < 10.0));
        vec![ranks.to_string(), time(formed * 1e6), verdict, time(calls[0]), time(calls[1])]
    };
    table(0, &["Processes", "Launch to formed", "Limit", "All-reduce, 1 KiB", "1 MiB"], [8, 32, 128].map(row))
}

pub fn prediction(targets: &mut Targets) -> String {
    let others =
        ["all-reduce --wire int8", "broadcast", "reduce", "reduce-scatter", "all-gather", "all-to-all"];
    let cases = [(EVEN, "all-reduce"), (MIXED, "all-reduce"), (MIXED, others[0])];
    let mut rows = Vec::new();
    for (place, call) in cases.into_iter().chain(others.map(|call| (EVEN, call))) {
        let Place::Shaped(rates) = place else { unreachable!("both are shaped") };
        let (sizes, ranks) = ([MIB, 8 * MIB], rates.split(',').count());
        let [measured] = race(1, [webccl(place, call, &sizes)]);
        let mut row = vec![if ranks == 4 { "Even" } else { "Mixed" }.into(), call.replace(" --wire", ",")];
        for (bytes, measured) in sizes.into_iter().zip(measured) {
            let (_, predicted) =
                predict(&format!("{call} --ranks {ranks} --bytes {bytes} --bandwidth {rates}"));
            let error = 100.0 * (predicted / measured - 1.0);
            row.extend([time(measured), format!("{error:+.0}%, {}", targets.judge(error.abs() <= 20.0))]);
        }
        rows.push(row);
    }
    table(2, &["Links", "Call", "1 MiB, measured", "Predicted", "8 MiB, measured", "Predicted"], rows)
}

pub fn scaling(_: &mut Targets) -> String {
    let (groups, sizes) = ([4, 16, 64, 256, 1024, 4096], [KIB, 256 * KIB, 16 * MIB]);
    let request = Request { operator: Some(Op::Sum.into()), ..Request::new(Collective::AllReduce) };
    let simulate = |ranks, bytes| {
        let mut setup = Setup::new(ranks);
        // As `plan` reckons with a 10 Gbit line.
        let figures = &mut setup.preferences.figures;
        (figures.bandwidth, figures.overhead) = (1_162_500_000, Duration::from_micros(15));
        simulator::time(setup, &request, bytes as u64).0.as_secs_f64() * 1e6
    };
    let results = sizes.map(|bytes| {
        groups.map(|ranks| {
            let figures = "--bandwidth 10gbit --latency 30us";
            let (algorithm, predicted) =
                predict(&format!("all-reduce --ranks {ranks} --bytes {bytes} {figures}"));
            (algorithm, predicted, (ranks <= 1024).then(|| simulate(ranks, bytes)))
        })
    });
    let row = |(index, ranks): (usize, &usize)| {
        let cells = results.iter().map(|line| {
            let (algorithm, predicted, simulated) = &line[index];
            let simulated = simulated.map(|simulated| format!(" ({})", time(simulated)));
            format!("{algorithm}, {}{}", time(*predicted), simulated.unwrap_or_default())
        });
        [ranks.to_string()].into_iter().chain(cells).collect()
    };
    let names = sizes.map(size);
    let lines = names.iter().zip(&results).map(|(name, line)| {
        (
            &**name,
            line.iter().map(|point| point.1).collect(),
            line.iter().filter_map(|point| point.2).collect(),
        )
    });
    table(4, &["Ranks", &names[0], &names[1], &names[2]], groups.iter().enumerate().map(row))
        + &plot_scaling(&groups, lines.collect())
}

pub fn tracing(_: &mut Targets) -> String {
    let (sizes, file) = ([32, 64 * KIB, 16 * MIB], tempfile::NamedTempFile::new().unwrap());
    let mut commands = [(); 2].map(|()| webccl(Place::SharedMemory(2), "all-reduce", &sizes));
    commands[1].env("WEBCCL_TRACE", file.path());
    let row = |(name, times): (&str, Vec<f64>)| {
        [name.into()].into_iter().chain(times.into_iter().map(time)).collect()
    };
    let names = sizes.map(size);
    table(
        1,
        &["Trace", &names[0], &names[1], &names[2]],
        ["Off", "On"].into_iter().zip(race(3, commands)).map(row),
    )
}
