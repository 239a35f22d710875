//! What ranks say while they wait, in the simulator's time.

use std::rc::Rc;
use std::time::Duration;

use webccl::{Group, Op};
use webccl_tests::aliasing::Arena;
use webccl_tests::simulator::{Programs, Setup};

/// The lines that ranks print in the first `seconds`, each with the second in which it came.
fn lines(setup: Setup, seconds: u64, rank: impl AsyncFn(Group) + 'static) -> Vec<(u64, String)> {
    let (size, rank, mut programs) = (setup.size, Rc::new(rank), Programs::new(setup));
    for rank in vec![rank; size] {
        programs
            .spawn(None, async move |_, driver| rank(Group::on(driver, None).await.unwrap()).await)
            .unwrap();
    }
    let mut lines = Vec::new();
    while programs.simulator().now() < Duration::from_secs(seconds) {
        programs.step();
        let now = programs.simulator().now().as_secs();
        lines.extend(programs.simulator().notices.drain(..).map(|line| (now, line)));
    }
    lines
}

async fn compute_for_ever() {
    std::future::pending().await
}

/// Each of `ranks` ranks must say all the phrases within 5 s, and again ever more rarely.
#[track_caller]
fn assert_deadlock(lines: &[(u64, String)], ranks: usize, phrases: &[&str]) {
    let named: Vec<_> = lines.iter().filter(|(_, line)| line.contains("wait for each other")).collect();
    let mut times: Vec<_> = named.iter().map(|(time, _)| *time).collect();
    times.dedup();
    assert!(times.len() >= 3 && times[0] < 5 && named.len() == ranks * times.len(), "{lines:#?}");
    assert!(times.windows(3).all(|times| times[2] - times[1] > times[1] - times[0]), "{times:?}");
    for (_, line) in named {
        phrases.iter().for_each(|phrase| assert!(line.contains(phrase), "no {phrase:?} in {line}"));
    }
}

#[test]
fn ranks_that_both_send_first_are_told() {
    let lines = lines(Setup::new(2), 100, async |group| {
        group.send(vec![0_u8; 10_000_000], 1 - group.rank(), 3).await.unwrap();
    });
    let calls = [
        "on rank 0, a send of 10000000 u8 with tag 3 waits for rank 1",
        "on rank 1, a send of 10000000 u8 with tag 3 waits for rank 0",
    ];
    assert_deadlock(&lines, 2, &calls);
}

#[test]
fn a_ring_that_receives_first_is_told_and_a_rank_that_waits_for_it_is_not_blamed() {
    let lines = lines(Setup::new(4), 100, async |group| {
        group.receive(&mut [0_f32], (group.rank() + 1) % 3, 0).await.unwrap();
    });
    let ring = "rank 0, rank 1, rank 2 wait for each other";
    assert_deadlock(&lines, 3, &[ring, "on rank 2, a receive of 1 f32 with tag 0 waits for rank 0"]);
}

#[test]
fn sub_groups_that_are_awaited_in_different_orders_are_named() {
    let lines = lines(Setup::new(2), 100, async |group| {
        let first = group.subgroup(["rows", "columns"][group.rank()], &[0, 1]).unwrap();
        first.all_reduce(&mut [0], Op::Sum).await.unwrap();
    });
    let calls = [
        "on rank 0, call 1, all-reduce of 1 i32",
        "in the sub-group \"rows\" (rank 0, rank 1), waits for rank 1",
        "in the sub-group \"columns\" (rank 0, rank 1), waits for rank 0",
    ];
    assert_deadlock(&lines, 2, &calls);
}

#[test]
fn a_call_that_is_held_behind_a_receive_names_both() {
    let lines = lines(Setup::new(2), 100, async |group| {
        let values = Arena::new(&[0], None);
        let _receive = (group.rank() == 0).then(|| group.receive(values.run(0, 1, 1), 1, 0).start());
        group.all_reduce(values.run(0, 1, 1), Op::Sum).await.unwrap();
    });
    assert_deadlock(&lines, 2, &[", behind a receive of 1 u32 with tag 0 waits for rank 1"]);
}

#[test]
fn a_receive_says_that_a_message_with_another_tag_is_waiting() {
    let lines = lines(Setup::new(2), 70, async |group| {
        match group.rank() {
            0 => group.send(&[0], 1, 1).await.unwrap(),
            _ => group.receive(&mut [0], 0, 2).await.unwrap(),
        };
        compute_for_ever().await
    });
    let line = "a receive of 1 i32 with tag 2 waits for rank 0; rank 0's message with tag 1 has come, and has no receive";
    assert_eq!(lines, [3, 30, 60].map(|time| (time, format!("webccl: after {time}s, {line}"))));
}

#[test]
fn a_late_rank_is_named_ever_more_rarely_and_is_no_deadlock() {
    let lines = lines(Setup::new(3), 130, async |group| match group.rank() {
        2 => compute_for_ever().await,
        _ => drop(group.barrier().await),
    });
    let line = |time| format!("webccl: after {time}s, call 1, barrier, waits for rank 2");
    assert!(
        lines.iter().map(|(_, line)| line.clone()).eq([30, 30, 60, 60, 120, 120].map(line)),
        "{lines:#?}"
    );
}

#[test]
fn receives_that_nobody_awaits_are_no_deadlock() {
    let lines = lines(Setup::new(2), 25, async |group| {
        let _receive = group.receive(vec![0], 1 - group.rank(), 0).start();
        compute_for_ever().await
    });
    assert_eq!(lines, []);
}

#[test]
fn a_slow_link_is_no_deadlock() {
    let mut setup = Setup::new(2);
    setup.bandwidths = vec![20_000; 2];
    let lines = lines(setup, 11, async |group| {
        let other = 1 - group.rank();
        let _ahead = group.send(vec![0_u8; 1 << 20], other, 0).start();
        let _coming = group.receive(vec![0_u8; 1 << 20], other, 0).start();
        let mut answer = [0];
        futures::try_join!(group.send(&[0], other, 1), group.receive(&mut answer, other, 1)).unwrap();
        compute_for_ever().await
    });
    assert_eq!(lines, []);
}
