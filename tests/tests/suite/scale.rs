//! Large groups.

use webccl::{Collective, Op, Request};
use webccl_tests::process::{example, run, webccl};
use webccl_tests::simulator::{Setup, Simulator};

#[test]
fn a_group_of_128_processes_all_reduces() {
    let lines = run(webccl("run -n 128 --").arg(example("all_reduce"))).succeeded().stdout;
    assert_eq!(lines.matches("of 128: [8256.0, 8256.0, 8256.0, 8256.0]\n").count(), 128, "{lines}");
}

#[test]
fn the_simulator_all_reduces_on_1024_ranks_over_few_links() {
    const SIZE: usize = 1024;
    let mut simulator = Simulator::new(Setup::new(SIZE));
    let request = Request { operator: Some(Op::Sum.into()), ..Request::new(Collective::AllReduce) };
    for len in [3, 20_001] {
        let input = |rank: usize| (0..len).map(|index| (rank as u32).wrapping_mul(index)).collect::<Vec<_>>();
        let calls: Vec<_> = (0..SIZE).map(|rank| simulator.start(rank, &request, input(rank))).collect();
        let sums = input((0..SIZE).sum());
        for (rank, call) in calls.into_iter().enumerate() {
            let (result, values) = simulator.wait::<Vec<u32>>(rank, call);
            assert!(result.is_ok() && values == sums, "rank {rank}: {result:?}");
        }
    }
    let most = simulator.dialled.iter().max();
    assert!(most.is_some_and(|links| (1..=24).contains(links)), "{most:?}");
}
