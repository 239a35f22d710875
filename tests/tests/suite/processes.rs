//! Ranks as processes that are launched, killed and frozen.

use std::process::Command;

use nix::sys::signal::Signal;
use webccl_tests::process::{Running, binary, example, run, webccl};

/// Prints a line after a moment, and then goes on for minutes.
fn endless_bench() -> Command {
    webccl(&format!("bench all-reduce --json --bytes {}", ["1M"; 1000].join(",")))
}

pub fn shell(ranks: usize, script: &str) -> Command {
    let mut command = webccl(&format!("run -n {ranks} -- sh -c"));
    command.arg(script).env("WEBCCL", binary());
    command
}

#[test]
fn every_survivor_names_a_killed_or_frozen_rank() {
    for (signal, cause) in
        [(Signal::SIGKILL, "its connection closed"), (Signal::SIGSTOP, "it has not answered for 4s")]
    {
        let mut hub = Running::start(webccl("serve --ranks 4").env("WEBCCL_TIMEOUT", "4"));
        let url = hub.line_with("http://");
        let start = |rank: usize| {
            Running::start(
                endless_bench()
                    .env("WEBCCL_URL", &url)
                    .env("RANK", rank.to_string())
                    .env("WEBCCL_ALGORITHM", "ring"),
            )
        };
        let [mut first, second, third, victim] = [0, 1, 2, 3].map(start);
        first.line_with("time_us");
        victim.signal(signal);
        for survivor in [first, second, third, hub] {
            survivor.wait().failed_with(&["rank 3 was lost", cause]);
        }
    }
}

#[test]
fn rank_0_hosts_the_hub_under_other_launchers() {
    let (home, port) = (
        tempfile::tempdir().unwrap(),
        std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port(),
    );
    let start = |mut command: Command, [rank_name, size_name]: [&str; 2], rank: usize, job: &str| {
        command
            .env("HOME", home.path())
            .env_remove("XDG_CONFIG_HOME")
            .env("WEBCCL_PORT", port.to_string())
            .env("TORCHELASTIC_RUN_ID", job);
        Running::start(command.env(rank_name, rank.to_string()).env(size_name, "2"))
    };
    let names = ["RANK", "WORLD_SIZE"];
    for names in [names, ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"]] {
        for rank in [1, 0].map(|rank| start(Command::new(example("all_reduce")), names, rank, "one")) {
            assert!(rank.wait().succeeded().stdout.contains("of 2: [3.0"));
        }
    }

    let mut host = start(endless_bench(), names, 0, "one");
    start(endless_bench(), names, 1, "another")
        .wait()
        .failed_with(&["it belongs to job \"one/29500\", not to job \"another/29500\""]);
    let guest = start(endless_bench(), names, 1, "one");
    host.line_with("time_us");
    drop(host);
    guest.wait().failed_with(&["the hub, inside rank 0, was lost"]);
}

#[test]
fn run_labels_errors_and_keeps_lines_whole() {
    let ended = run(&mut shell(
        3,
        "printf \"$RANK of \"; sleep 0.1; printf \"$WORLD_SIZE\"; echo \"local $LOCAL_RANK\" >&2",
    ))
    .succeeded();
    let sorted = |text: &str| {
        let mut lines: Vec<_> = text.lines().collect();
        lines.sort_unstable();
        lines.join("|")
    };
    assert_eq!(sorted(&ended.stdout), "0 of 3|1 of 3|2 of 3");
    assert_eq!(sorted(&ended.stderr), "[rank 0] local 0|[rank 1] local 1|[rank 2] local 2");
    run(&mut webccl("run -n 2 -- no-such-program")).failed_with(&["cannot start no-such-program"]);
}

#[test]
fn a_rank_that_never_joins_is_named() {
    let ended = run(&mut shell(2, "[ $RANK = 1 ] || exec \"$WEBCCL\" bench barrier"));
    ended.failed_with(&[
        "[rank 0] webccl: ",
        "rank 1 was lost: its process ended before the group had formed",
    ]);
}

pub fn has_ended(pid: &str) -> bool {
    let is_gone = || {
        !run(Command::new("ps").args(["-o", "stat=", "-p", pid]))
            .stdout
            .trim()
            .starts_with(|state| state != 'Z')
    };
    (0..200).any(|_| is_gone() || (std::thread::sleep(std::time::Duration::from_millis(50)), false).1)
}

#[test]
fn run_leaves_no_orphans() {
    let ended = run(&mut shell(2, "trap '' TERM; sleep 600 & echo $!; [ $RANK = 0 ] && exit 7; wait"))
        .failed_with(&["rank 0 failed", "rank 1 was stopped"]);
    assert_eq!(
        (ended.status.code(), ended.stdout.lines().filter(|pid| has_ended(pid)).count()),
        (Some(7), 2)
    );

    let mut launcher = Running::start(&mut shell(1, "sleep 600 & echo pid $!; wait"));
    let line = launcher.line_with("pid");
    launcher.signal(Signal::SIGINT);
    assert_eq!((launcher.wait().status.code(), has_ended(&line[4..])), (Some(130), true));

    if cfg!(target_os = "linux") {
        let mut launcher = Running::start(&mut shell(1, "echo pid $$; exec sleep 600"));
        let line = launcher.line_with("pid");
        drop(launcher);
        assert!(has_ended(&line[4..]));
    }
}
