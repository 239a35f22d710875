//! Mistakes and faults, with a process for each rank.

use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::Signal;
use webccl_tests::process::{Running, Served, actor, example, run, webccl};

/// Starts a rank for each script.
fn start(scripts: &[&str]) -> (Served, Vec<Running>) {
    let hub = Served::start(webccl(&format!("serve --ranks {}", scripts.len())).env("WEBCCL_TIMEOUT", "5"));
    let ranks = scripts.iter().enumerate().map(|(rank, script)| hub.join(rank, actor(script))).collect();
    (hub, ranks)
}

#[track_caller]
fn all_fail_with(scripts: &[&str], phrases: &[&str]) {
    let (hub, ranks) = start(scripts);
    for rank in ranks {
        rank.wait().failed_with(phrases);
    }
    assert!(!hub.process.wait().status.success());
}

#[test]
fn calls_that_differ_are_named() {
    for (usual, odd) in [(1000, 998), (1, 1 << 20), (0, 8)] {
        let [usual_call, odd_call] = [usual, odd].map(|count| format!("all-reduce:{count}:f32:sum"));
        let named = [
            format!("rank 0, rank 2 called all-reduce of {usual} f32"),
            format!("rank 1 called all-reduce of {odd} f32"),
        ];
        all_fail_with(&[&usual_call, &odd_call, &usual_call], &["Mismatch", &named[0], &named[1]]);
    }
    all_fail_with(&["all-reduce:4:f32:sum", "all-reduce:4:i32:sum"], &["Mismatch", "4 f32", "4 i32"]);
    all_fail_with(&["all-reduce:4:f32:sum", "all-reduce:4:f32:max"], &["Mismatch", "f32, sum", "f32, max"]);
    all_fail_with(&["broadcast:0", "broadcast:1"], &["Mismatch", "root 0", "root 1"]);
    all_fail_with(
        &["broadcast:1", "broadcast:2", "broadcast:0"],
        &["Mismatch", "root 0", "root 1", "root 2"],
    );
}

#[test]
fn a_skipped_call_is_named_with_the_calls_before_it() {
    let (whole, skipping) =
        ("barrier barrier all-reduce:4:f32:sum broadcast:1", "barrier barrier broadcast:1");
    let disagreement = "call 3: rank 0, rank 2 called all-reduce of 4 f32";
    all_fail_with(
        &[whole, skipping, whole],
        &[disagreement, "rank 1 called broadcast", "last calls:\n    1 to 2: barrier\n    3: "],
    );
}

#[test]
fn a_rank_that_goes_early_is_named() {
    for (script, phrase) in [
        ("barrier", "ClosedEarly: rank 3 closed the group before call 2"),
        ("exit", "RankLost: rank 3 was lost: its connection closed"),
    ] {
        let (_hub, ranks) = start(&["barrier barrier", "barrier barrier", "barrier barrier", script]);
        ranks.into_iter().take(3).for_each(|rank| drop(rank.wait().failed_with(&[phrase])));
    }
}

#[test]
fn a_rank_that_computes_for_longer_than_the_timeout_is_waited_for() {
    let (_hub, ranks) = start(&["barrier barrier", "barrier sleep:7 barrier"]);
    ranks.into_iter().for_each(|rank| drop(rank.wait().succeeded()));
}

#[test]
fn a_missed_deadline_names_who_was_late() {
    let phrase = "Deadline: rank 0 waited more than 500ms for rank 2 in call 2, barrier";
    all_fail_with(&["barrier barrier:0.5", "barrier sleep:0 barrier", "barrier sleep:8 barrier"], &[phrase]);
}

#[test]
fn a_ranks_own_failure_reaches_the_others() {
    let call = "all-reduce:8:f32:sum";
    all_fail_with(&[call, "abort", call], &["RankFailed: rank 1 failed: there is no memory"]);
    if webccl::testing::gpu().is_some() {
        all_fail_with(&[call, "lose-device", call], &["RankFailed: rank 1 failed: the GPU"]);
    }
}

#[test]
fn twins_and_wrong_sizes_are_refused() {
    let (hub, mut ranks) = start(&["loop:ever", "loop:ever"]);
    ranks[0].line_with("working");
    hub.join(2, actor("barrier")).wait().failed_with(&["Setup", "the group of 2 is full"]);
    hub.join(2, actor("train")).wait().failed_with(&["this rank is elastic, and the group is not"]);

    let hub = Served::start(&mut webccl("serve --ranks 2"));
    let mut wrong = actor("barrier");
    wrong.env("WORLD_SIZE", "3");
    hub.join(0, wrong).wait().failed_with(&["the group has 2 ranks, but this rank expects 3"]);
    let [one, twin] = [(); 2].map(|()| hub.join(0, actor("barrier")));
    let (refused, seated) = Running::first_to_end(one, twin);
    refused.failed_with(&["rank 0 has joined already"]);
    hub.join(1, actor("barrier")).wait().succeeded();
    seated.wait().succeeded();
}

#[test]
fn an_interrupt_ends_a_rank_and_its_peers_are_told() {
    let (_hub, mut ranks) = start(&["loop:ever", "loop:ever"]);
    ranks[1].line_with("working");
    ranks[1].signal(Signal::SIGINT);
    assert_eq!(ranks.remove(1).wait().status.signal(), Some(Signal::SIGINT as i32));
    ranks.remove(0).wait().failed_with(&["rank 1 was lost"]);

    // Of two twins, the refused one shows that the other is waiting for its peers.
    let hub = Served::start(&mut webccl("serve --ranks 3"));
    let [waiting, interrupted] = [0, 1].map(|rank| {
        Running::first_to_end(hub.join(rank, actor("barrier")), hub.join(rank, actor("barrier"))).1
    });
    interrupted.signal(Signal::SIGINT);
    waiting.wait().failed_with(&["rank 1 was lost"]);
}

#[test]
fn survivors_recover_from_the_loss_of_any_rank() {
    for (victim, map) in [(0, "[None, Some(0), Some(1), Some(2)]"), (2, "[Some(0), Some(1), None, Some(2)]")]
    {
        let (hub, mut ranks) = start(&["loop:ever? loop:3"; 4]);
        ranks[victim].line_with("working");
        drop(ranks.remove(victim));
        for rank in ranks {
            let said = rank.wait().succeeded().stdout;
            assert!(said.contains(&format!("rank {victim} was lost")) && said.contains(map), "{said}");
        }
        hub.process.wait().succeeded();
    }
}

#[test]
fn a_rank_that_was_given_up_on_is_told_when_it_wakes() {
    let (_hub, mut ranks) = start(&["loop:ever? loop:ever"; 3]);
    ranks.iter_mut().for_each(|rank| drop(rank.line_with("working")));
    let sleeper = ranks.remove(1);
    sleeper.signal(Signal::SIGSTOP);
    assert!(ranks[0].line_with("recovered").contains("rank 1 was lost: it has not answered for 5s"));
    sleeper.signal(Signal::SIGCONT);
    sleeper.wait().failed_with(&["Dropped: this rank was dropped from the group: it has not answered"]);

    // The next failure is the first that the survivors have had since.
    ranks[1].line_with("working");
    drop(ranks.remove(1));
    ranks.remove(0).wait().failed_with(&["rank 1 was lost: its connection closed"]);
}

#[test]
fn an_elastic_group_outlives_all_its_founders_and_drops_a_straggler() {
    let hub = Served::start(&mut webccl("serve --ranks 2"));
    let member = |rank| {
        let mut command = actor("train");
        command.env("WEBCCL_DEADLINE", "4");
        hub.join(rank, command)
    };
    let [mut first, second] = [0, 1].map(member);
    first.line_with("[0, 1]");
    let mut third = member(0);
    third.line_with("[0, 1, 2]");
    drop(first);
    third.line_with("[1, 2]");
    second.signal(Signal::SIGSTOP);
    third.line_with("[2]");
    second.signal(Signal::SIGCONT);
    second.wait().failed_with(&["Dropped", "4s"]);
    member(0).line_with("[2, 3]");
}

#[test]
fn the_launcher_lets_survivors_finish() {
    for (option, survivor) in [("", "barrier? sleep:3 barrier"), ("--keep-going", "sleep:3 barrier? barrier")]
    {
        let script = format!("[ $RANK = 1 ] && exec \"$0\" abort; set -f; exec \"$0\" {survivor}");
        let ended = run(webccl(&format!("run -n 3 {option} -- sh -c")).args([script, example("actor")]));
        assert_eq!(ended.failed_with(&["rank 1 failed"]).stdout.matches("links").count(), 2);
    }
}
