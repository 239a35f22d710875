//! All-reduce of host f32 on 2 ranks: webccl over WebSocket beside Open MPI over TCP.

use std::process::{Command, ExitCode};

use webccl_tests::process::{ranks, repository, run};
use webccl_tests::targets::{Targets, median};

/// The contestants alternate this often, and the median of each is reported.
const ROUNDS: usize = 11;

/// Sizes, and the speed-up wanted at each.
const TARGETS: [(usize, f64); 8] = [
    (32, 1.0),
    (1 << 10, 1.0),
    (10_000, 1.0),
    (64 << 10, 1.0),
    (300_000, 1.0),
    (1 << 20, 1.0),
    (16 << 20, 1.5),
    (128 << 20, 1.5),
];

fn main() -> ExitCode {
    let program = format!("{}/mpi_bench", env!("CARGO_TARGET_TMPDIR"));
    let compiled = Command::new("mpicc")
        .args(["-O2", "-Wall", "-Werror", "-o", &program])
        .arg(repository().join("tests/benches/mpi_bench.c"))
        .status();
    assert!(compiled.expect("this needs Open MPI: openmpi-bin and libopenmpi-dev on Debian").success());
    let version = run(Command::new("mpirun").arg("--version")).stdout;

    println!(
        "| bytes | {}, µs | webccl, µs | speed-up | target | |",
        version.lines().next().unwrap().replace("mpirun (Open MPI)", "Open MPI")
    );
    println!("|--:|--:|--:|--:|--:|---|");
    let mut targets = Targets::default();
    for (bytes, target) in TARGETS {
        let mut mpi = Command::new("mpirun");
        mpi.args("--allow-run-as-root --oversubscribe -n 2 --mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include lo".split(' '));
        mpi.args([&program, "all-reduce", &bytes.to_string()]);
        let mut webccl = ranks(2, &format!("bench all-reduce --json --bytes {bytes}"));
        webccl.env("WEBCCL_LINKS", "websocket");

        let time = |command: &mut Command| run(command).succeeded().column("time_us")[0].as_f64().unwrap();
        let (theirs, ours) = (0..ROUNDS).map(|_| (time(&mut mpi), time(&mut webccl))).unzip();
        let (theirs, ours) = (median(theirs), median(ours));
        println!(
            "| {bytes} | {theirs:.1} | {ours:.1} | {:.2}x | {target:.1}x | {} |",
            theirs / ours,
            targets.judge(theirs / ours >= target)
        );
    }
    targets.exit_code()
}
