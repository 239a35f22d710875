//! In the simulator: the planner's choice beside the best forced algorithm.

use std::process::ExitCode;

use webccl::Collective::*;
use webccl_tests::simulator::{Setup, regret};
use webccl_tests::targets::Targets;

const LIMIT: f64 = 1.15;
const SIZES: [usize; 12] = [2, 3, 4, 5, 7, 8, 12, 16, 23, 32, 47, 64];

fn main() -> ExitCode {
    println!("| collective | cases | worst time over the best's | at | limit | |\n|---|--:|--:|---|--:|---|");
    let mut targets = Targets::default();
    for collective in [AllReduce, Reduce, ReduceScatter, Broadcast, AllGather] {
        let cases =
            SIZES.into_iter().flat_map(|size| (10..=26).step_by(2).map(move |power| (size, 1_u64 << power)));
        let regrets: Vec<_> =
            cases.map(|(size, bytes)| (regret(&Setup::new(size), collective, bytes), size, bytes)).collect();
        for ((choice, ratio), size, bytes) in regrets.iter().filter(|((_, ratio), ..)| *ratio > LIMIT) {
            eprintln!("{collective}, {size} ranks, {bytes} bytes: {choice} takes {ratio:.2}x");
        }
        let ((choice, ratio), size, bytes) = regrets.iter().max_by(|a, b| a.0.1.total_cmp(&b.0.1)).unwrap();
        let verdict = targets.judge(*ratio <= LIMIT);
        println!(
            "| {collective} | {} | {ratio:.2}x | {size} ranks, {bytes} bytes, {choice} | {LIMIT}x | {verdict} |",
            regrets.len()
        );
    }
    targets.exit_code()
}
