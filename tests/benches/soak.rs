//! Eight processes in an elastic group, of which one is killed or added every 2 s. It runs for 10 minutes,
//! or for as many seconds as its argument says. Each rank checks every result.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use webccl_tests::process::{Running, Served, actor, webccl};
use webccl_tests::targets::{Targets, median};

const RANKS: usize = 8;

/// Resident KiB and open descriptors.
fn footprint(process: &Running) -> [f64; 2] {
    let folder = format!("/proc/{}", process.child.id());
    let status = std::fs::read_to_string(format!("{folder}/status")).unwrap();
    let resident = status.split("VmRSS:").nth(1).unwrap().split_whitespace().next().unwrap();
    [resident.parse().unwrap(), std::fs::read_dir(format!("{folder}/fd")).unwrap().count() as f64]
}

fn main() -> ExitCode {
    let seconds: usize = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(600);
    let hub = Served::start(&mut webccl(&format!("serve --ranks {RANKS}")));
    let mut others: Vec<_> = (0..RANKS).map(|rank| hub.join(rank, actor("train"))).collect();
    // It is never killed, so that it can show a leak. It starts as the last rank, so rank 0 is killed too.
    let mut witness = others.pop().unwrap();
    let mut last = witness.line_with(&format!("{RANKS} contributors"));

    let (mut random, mut recoveries, mut samples) = (fastrand::Rng::with_seed(1), Vec::new(), Vec::new());
    for _ in 0..seconds.div_ceil(4).max(4) {
        std::thread::sleep(Duration::from_secs(2));
        samples.push([footprint(&witness), footprint(&hub.process)]);
        assert!(others.iter_mut().all(|rank| rank.child.try_wait().unwrap().is_none()), "a rank has failed");
        let mut victim = others.remove(random.usize(..others.len()));
        let start = Instant::now();
        victim.child.kill().unwrap();
        witness.line_with(&format!("{} contributors", RANKS - 1));
        recoveries.push(start.elapsed().as_secs_f64() * 1e3);
        std::thread::sleep(Duration::from_secs(2));
        others.push(hub.join(0, actor("train")));
        last = witness.line_with(&format!("{RANKS} contributors"));
    }

    let mut targets = Targets::default();
    let (kills, worst) = (recoveries.len(), recoveries.iter().copied().fold(0.0, f64::max));
    let usual = median(recoveries);
    println!("In the end, {last}");
    println!(
        "From kill to result, {kills} times: median {usual:.1} ms, worst {worst:.1} ms; under 100: {}",
        targets.judge(usual < 100.0)
    );
    let quarters: Vec<_> = samples.chunks(samples.len() / 4).collect();
    for (process, name) in ["a rank", "the hub"].into_iter().enumerate() {
        for (figure, unit) in ["KiB", "descriptors"].into_iter().enumerate() {
            let most = |quarter: usize| {
                quarters[quarter].iter().map(|sample| sample[process][figure]).fold(0.0, f64::max)
            };
            let (early, late) = (most(0).max(most(1)), most(3));
            println!(
                "{name}: {early} {unit} in the first half, {late} in the last quarter; flat: {}",
                targets.judge(late <= 1.1 * early)
            );
        }
    }
    targets.exit_code()
}
