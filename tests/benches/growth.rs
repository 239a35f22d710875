//! Ten times the calls in flight may cost at most fifteen times the time: host, 2 ranks, of which one is late.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::BoxFuture;
use webccl::{Buffers, Call, Group, Op, testing};
use webccl_tests::aliasing::Arena;
use webccl_tests::targets::{Targets, median};

const COUNTS: [usize; 2] = [2000, 20_000];
const LIMIT: f64 = 15.0;

/// Begins the call with this index, out of this many.
type Begin = fn(&Group, &Arena, usize, usize) -> BoxFuture<'static, ()>;

fn start<B: Buffers + 'static>(call: Call<B>) -> BoxFuture<'static, ()> {
    call.start().map(|end| drop(end.unwrap())).boxed()
}

const CASES: [(&str, Begin); 6] = [
    ("On separate buffers", |group, _, _, _| start(group.all_reduce(vec![0_u32; 2], Op::Sum))),
    ("On one buffer", |group, arena, _, _| start(group.all_reduce(arena.run(0, 2, 1), Op::Sum))),
    ("On the columns of a matrix", |group, arena, index, count| {
        start(group.all_reduce(arena.run(index, 2, count), Op::Sum))
    }),
    ("Barriers", |group, _, _, _| start(group.barrier())),
    ("Each on its own sub-group", |group, _, index, _| {
        start(group.subgroup(&index.to_string(), &[0, 1]).unwrap().all_reduce(vec![0_u32; 2], Op::Sum))
    }),
    ("Receives, whose tags are sent in reverse", |group, _, index, count| match group.rank() {
        0 => start(group.receive(vec![0_u32], 1, index as u32)),
        _ => {
            pollster::block_on(group.send(&[0_u32], 0, (count - 1 - index) as u32)).unwrap();
            async {}.boxed()
        }
    }),
];

/// Rank 0's time to begin the calls and then, once rank 1 has begun them too, to end them and close.
fn seconds(begin: Begin, count: usize) -> f64 {
    let has_begun = std::sync::Barrier::new(2);
    let times = testing::run(2, async |group| {
        let arena = Arena::new(&vec![0; 2 * count], None);
        group.barrier().await.unwrap();
        let start = Instant::now();
        (group.rank() == 1).then(|| has_begun.wait());
        let calls: Vec<_> = (0..count).map(|index| begin(&group, &arena, index, count)).collect();
        (group.rank() == 0).then(|| has_begun.wait());
        for call in calls {
            call.await;
        }
        group.close().await.unwrap();
        start.elapsed()
    });
    times[0].as_secs_f64()
}

/// The time of a small call after many sub-groups were used, over its time before.
fn ageing() -> f64 {
    let ratios = testing::run(2, async |group| {
        let time = async || {
            let mut batches = Vec::new();
            for _ in 0..101 {
                let start = Instant::now();
                for _ in 0..1000 {
                    group.all_reduce(&mut [0_u32], Op::Sum).await.unwrap();
                }
                batches.push(start.elapsed().as_secs_f64());
            }
            median(batches)
        };
        std::thread::sleep(Duration::from_millis(100));
        let before = time().await;
        for index in 0..10_000 {
            group.subgroup(&index.to_string(), &[0, 1]).unwrap().barrier().await.unwrap();
        }
        time().await / before
    });
    ratios[0]
}

fn main() -> ExitCode {
    let mut targets = Targets::default();
    println!("| Calls in flight | 2,000 | 20,000 | Ratio | Limit |\n|---|--:|--:|--:|--:|");
    for (name, begin) in CASES {
        let [few, many] = COUNTS.map(|count| 1e3 * median((0..7).map(|_| seconds(begin, count)).collect()));
        let verdict = targets.judge(many / few <= LIMIT);
        println!("| {name} | {few:.1} ms | {many:.1} ms | {:.1}x | {LIMIT}x, {verdict} |", many / few);
    }
    let ratio = median((0..5).map(|_| ageing()).collect());
    let verdict = targets.judge(ratio <= 1.5);
    println!(
        "\nAfter 10,000 sub-groups were used, a small call takes {ratio:.2}x its time (limit 1.5x, {verdict})."
    );
    targets.exit_code()
}
