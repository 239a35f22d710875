//! What a shell does to a command: job control, limits and pipes.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use webccl_tests::process::{HANG, Running, binary, example, run, webccl};

use crate::launchers::Job;
use crate::processes::{has_ended, shell};

fn wait_until_stopped(pid: &str) {
    let start = Instant::now();
    while !run(Command::new("ps").args(["-o", "stat=", "-p", pid])).stdout.trim().starts_with('T') {
        assert!(start.elapsed() < HANG, "process {pid} goes on");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn ctrl_z_suspends_the_ranks_and_the_job_goes_on_after_fg() {
    let mut command = shell(2, "\"$0\" sleep:2 loop:2 & echo pid $!; wait $!");
    // A shell gives each job a process group.
    command.arg(example("actor")).env("WEBCCL_TIMEOUT", "3").process_group(0);
    let mut launcher = Running::start(&mut command);
    let mut pids = [(); 2].map(|()| launcher.line_with("pid ")[4..].to_owned()).to_vec();
    pids.push(launcher.child.id().to_string());
    launcher.line_with("joined");
    launcher.signal(Signal::SIGTSTP);
    pids.iter().for_each(|pid| wait_until_stopped(pid));
    std::thread::sleep(Duration::from_secs(5));
    launcher.signal(Signal::SIGCONT);
    assert_eq!(launcher.wait().succeeded().stdout.matches("working").count(), 2);
}

/// A program under `ulimit LIMIT`.
fn limited(limit: &str, program: &str, arguments: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("ulimit {limit} && exec \"$0\" {arguments}"), program]);
    command
}

#[test]
fn a_launcher_that_runs_out_of_open_files_says_so() {
    // Ranks that are slow to start let the launcher make all its pipes, so that the hub's sockets run out.
    let arguments = "run -n 15 -- sh -c 'sleep 1; exec \"$0\" bench barrier' \"$0\"";
    let launch = |limit| run(&mut limited(limit, &binary(), arguments));
    for limit in ["-n 70", "-n 64", "-n 32"] {
        assert!(!launch(limit).failed_with(&["open files"]).stderr.contains("does not answer"));
    }
    launch("-S -n 32").succeeded();
}

#[test]
fn a_rank_or_its_hub_raises_the_limit_on_open_files_or_names_it() {
    const SIZE: usize = 15;
    for (victim, limit) in [(0, "-S -n 28"), (0, "-n 28"), (7, "-S -n 24"), (7, "-n 24")] {
        let job = Job::new();
        let start = |rank| {
            let limit = if rank == victim { limit } else { "-S -n 256" };
            let command = limited(limit, &example("actor"), "loop:1");
            Running::start(&mut job.command(command, &format!("RANK={rank} WORLD_SIZE={SIZE}")))
        };
        let mut ranks: Vec<_> = (0..SIZE).map(start).collect();
        if limit.starts_with("-S") {
            ranks.into_iter().for_each(|rank| drop(rank.wait().succeeded()));
        } else {
            let stderr = ranks.swap_remove(victim).wait().failed_with(&[]).stderr;
            let mut error = stderr.lines().filter(|line| !line.starts_with("webccl: "));
            assert!(error.any(|line| line.contains("open files")), "{stderr}");
        }
    }
}

/// The writing end of a pipe that nobody reads.
fn unread() -> Stdio {
    std::io::pipe().unwrap().1.into()
}

#[test]
fn run_ends_quietly_with_its_ranks_when_its_reader_goes() {
    for (redirection, is_merged) in [("", true), (">&2", true), ("", false)] {
        let (reader, writer) = std::io::pipe().unwrap();
        let mut command =
            shell(2, &format!("trap '' PIPE; while :; do echo $$ {redirection}; sleep 0.1; done"));
        command.stderr(if is_merged { writer.try_clone().unwrap().into() } else { Stdio::piped() });
        let launcher = command.stdout(writer).spawn().unwrap();
        drop(command);
        let line = BufReader::new(reader).lines().next().unwrap().unwrap();
        assert!(has_ended(line.rsplit(' ').next().unwrap()));
        let output = launcher.wait_with_output().unwrap();
        assert_eq!((output.status.code(), &*String::from_utf8_lossy(&output.stderr)), (Some(141), ""));
    }
}

#[test]
fn no_command_complains_of_a_closed_stream() {
    let plan = "plan all-reduce --ranks 4";
    for arguments in [plan, "info", "serve --ranks 1", "bench barrier", "demo --ranks 1", "run -n 1 echo"] {
        let output = webccl(arguments).stdout(unread()).stderr(Stdio::piped()).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(141) && !stderr.contains("webccl"), "{arguments}: {output:?}");
    }

    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in"), crate::checkpoint::npy("|u1", "False", "()", &[3])).unwrap();
    for (arguments, code) in
        [("all-reduce in -o out", 0), ("all-reduce no -o out", 1), ("run -n 1 --tabs 1 true", 0)]
    {
        let mut command = webccl(arguments);
        command.current_dir(&folder).env("WEBCCL_LOG", "trace").stderr(unread());
        assert_eq!(command.status().unwrap().code(), Some(code), "{arguments}");
    }
}
