//! Starts the `webccl` binary and the examples, as built from the sources at hand.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, mpsc};
use std::time::{Duration, Instant};

/// Longer than anything should take on a busy machine.
pub const HANG: Duration = Duration::from_secs(120);

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--quiet", "--workspace", "--bins"]).current_dir(repository());
    cargo.args(if folder.ends_with("release") {
        &["--release", "--example", "actor"][..]
    } else {
        &["--examples"]
    });
    // What cargo set for this crate would make build scripts that watch those variables run again.
    for (name, _) in std::env::vars()
        .filter(|(name, _)| name.starts_with("CARGO_PKG") || name.starts_with("CARGO_MANIFEST"))
    {
        cargo.env_remove(name);
    }
    assert!(cargo.status().unwrap().success());
    folder
});

pub fn binary() -> String {
    BUILT.join("webccl").display().to_string()
}

pub fn example(name: &str) -> String {
    BUILT.join("examples").join(name).display().to_string()
}

/// `webccl` with arguments that hold no spaces.
pub fn webccl(arguments: &str) -> Command {
    let mut command = Command::new(binary());
    command.args(arguments.split_whitespace());
    command
}

/// `webccl run -n RANKS -- webccl ARGUMENTS`.
pub fn ranks(ranks: usize, arguments: &str) -> Command {
    let mut command = webccl(&format!("run -n {ranks} --"));
    command.arg(binary()).args(arguments.split_whitespace());
    command
}

/// A rank that follows a script. See [`crate::actor`].
pub fn actor(script: &str) -> Command {
    let mut command = Command::new(example("actor"));
    command.args(script.split_whitespace());
    command
}

/// A hub in a process of its own.
pub struct Served {
    pub process: Running,
    pub url: String,
}

impl Served {
    pub fn start(serve: &mut Command) -> Self {
        let mut process = Running::start(serve);
        Self { url: process.line_with("http"), process }
    }

    pub fn token(&self) -> &str {
        self.url.split_once('#').unwrap().1
    }

    pub fn join(&self, rank: usize, mut command: Command) -> Running {
        Running::start(command.env("WEBCCL_URL", &self.url).env("RANK", rank.to_string()))
    }
}

#[derive(Debug)]
pub struct Ended {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert!(self.status.success(), "{}\n{}\n{}", self.status, self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn failed_with(self, phrases: &[&str]) -> Self {
        assert!(!self.status.success() && !self.stderr.contains("panicked"), "{self:?}");
        phrases
            .iter()
            .for_each(|phrase| assert!(self.stderr.contains(phrase), "no {phrase:?} in:\n{}", self.stderr));
        self
    }

    /// The values of one field in the lines of JSON on standard output.
    pub fn column(&self, field: &str) -> Vec<serde_json::Value> {
        self.stdout
            .lines()
            .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()[field].take())
            .collect()
    }
}

pub fn run(command: &mut Command) -> Ended {
    Running::start(command).wait()
}

/// A process that is killed when this is dropped.
pub struct Running {
    pub child: Child,
    /// With whether each is from standard error.
    lines: mpsc::Receiver<(bool, String)>,
    seen: [String; 2],
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut child =
            command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (sender, lines) = mpsc::channel();
        let pipes: [Box<dyn Read + Send>; 2] =
            [Box::new(child.stdout.take().unwrap()), Box::new(child.stderr.take().unwrap())];
        for (is_error, pipe) in [false, true].into_iter().zip(pipes) {
            let sender = sender.clone();
            std::thread::spawn(move || {
                BufReader::new(pipe)
                    .lines()
                    .map_while(Result::ok)
                    .try_for_each(|line| sender.send((is_error, line)))
            });
        }
        Self { child, lines, seen: Default::default() }
    }

    fn next_line(&mut self, deadline: Instant) -> Option<String> {
        let (is_error, line) =
            match self.lines.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Err(mpsc::RecvTimeoutError::Timeout) => {
                    panic!("the process hangs after:\n{}{}", self.seen[0], self.seen[1])
                }
                result => result.ok()?,
            };
        self.seen[usize::from(is_error)] += &format!("{line}\n");
        Some(line)
    }

    /// Waits for a line that holds `text`, and returns it from there on.
    pub fn line_with(&mut self, text: &str) -> String {
        let deadline = Instant::now() + HANG;
        loop {
            let line = self
                .next_line(deadline)
                .unwrap_or_else(|| panic!("no {text:?} in:\n{}{}", self.seen[0], self.seen[1]));
            if let Some(at) = line.find(text) {
                return line[at..].into();
            }
        }
    }

    /// Waits until the process, and all that share its pipes, have ended.
    pub fn wait(self) -> Ended {
        self.wait_for(HANG)
    }

    pub fn wait_for(mut self, patience: Duration) -> Ended {
        let deadline = Instant::now() + patience;
        while self.next_line(deadline).is_some() {}
        let [stdout, stderr] = std::mem::take(&mut self.seen);
        Ended { status: self.child.wait().unwrap(), stdout, stderr }
    }

    /// Waits until one of two has ended, and returns that and the other.
    pub fn first_to_end(mut one: Self, mut other: Self) -> (Ended, Self) {
        let deadline = Instant::now() + HANG;
        while one.child.try_wait().unwrap().is_none() {
            assert!(Instant::now() < deadline, "neither process ends");
            std::thread::sleep(Duration::from_millis(5));
            std::mem::swap(&mut one, &mut other);
        }
        (one.wait(), other)
    }

    #[cfg(unix)]
    pub fn signal(&self, signal: nix::sys::signal::Signal) {
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
