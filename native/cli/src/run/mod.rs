//! The launcher.

mod output;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(not(unix), path = "portable.rs")]
mod system;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::process::{Child, Command};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use webccl::{Hub, Rank};

use self::output::Output;
use crate::hub::{HubOptions, invitation};
use crate::streams;

/// Set for rank 0 when its standard error ends up on a terminal.
pub const SHOW_PROGRESS: &str = "WEBCCL_PROGRESS";

/// After one rank has failed, how long the others get to say why.
const GRACE: Duration = Duration::from_secs(2);

/// How long a process gets to end when it is asked to, and its own children once it has.
const NOTICE: Duration = Duration::from_millis(500);

/// Start a hub and N copies of a command
#[derive(clap::Args)]
pub struct Run {
    /// Copies of the command
    #[arg(short = 'n', long = "ranks", value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    ranks: u16,
    /// Browser tabs that join as the last ranks
    #[arg(long, default_value_t = 0, value_name = "K")]
    tabs: usize,
    /// A folder to serve to the tabs instead of the demo's page
    #[arg(long, value_name = "DIR")]
    page: Option<PathBuf>,
    /// Let the other ranks go on when one fails, even if they have yet to recover
    #[arg(long)]
    keep_going: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    hub: HubOptions,
}

impl Run {
    pub fn execute(self) -> Result<u8> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let result = runtime.block_on(self.launch());
        // After an interrupt, a write may be stuck in a full pipe.
        runtime.shutdown_background();
        result
    }

    async fn launch(self) -> Result<u8> {
        let (signalled, output) = (system::interrupt()?, Output::new());
        let mut interrupt = Box::pin(async {
            tokio::select! {
                code = signalled => code,
                () = output.unread() => streams::UNREAD,
            }
        });
        system::pass_on_suspensions()?;
        system::make_room(self.ranks.into());
        let mut settings = self.hub.settings(self.ranks.into(), self.tabs, self.page.clone())?;
        settings.reopens = true;
        let hub = self.hub.start(settings)?;
        if self.tabs > 0 || self.page.is_some() || hub.is_exposed() {
            streams::say(invitation(&hub, self.tabs));
        }
        let stop = watch::Sender::new(false);
        let mut ranks = FuturesUnordered::new();
        for rank in 0..self.ranks.into() {
            let child = self
                .command(rank, &hub)
                .spawn()
                .with_context(|| format!("cannot start {}", self.command[0].display()))?;
            ranks.push(supervise(rank, child, &hub, &output, &stop));
        }

        let (mut code, mut is_interrupted, mut is_doomed) = (None, false, false);
        let mut deadline = Box::pin(sleep(Duration::MAX));
        loop {
            tokio::select! {
                ended = ranks.next() => match ended.transpose()? {
                    None => break,
                    Some(0) => {}
                    Some(failure) => {
                        code.get_or_insert(failure);
                        if !self.keep_going && !is_interrupted && !std::mem::replace(&mut is_doomed, true) {
                            deadline.set(sleep(GRACE));
                        }
                    }
                },
                signal = &mut interrupt, if !is_interrupted => {
                    (code, is_interrupted) = (Some(signal), true);
                    stop.send_replace(true);
                    deadline.set(sleep(NOTICE + NOTICE / 2));
                }
                () = &mut deadline => {
                    if is_interrupted {
                        break;
                    }
                    // A recovery that is under way may yet come to nothing.
                    let is_resilient = hub.is_resilient();
                    is_doomed = !is_resilient || hub.failure().is_some();
                    stop.send_replace(!is_resilient);
                    deadline.set(sleep(if is_resilient && is_doomed { GRACE } else { Duration::MAX }));
                }
            }
        }
        if code.is_some() && !is_interrupted && hub.is_resilient() && hub.failure().is_none() {
            output.say("webccl: the group went on without the ranks that failed").await;
        }
        // The last rank may end in the same moment as its output finds the reader gone.
        Ok(code.unwrap_or(if output.is_unread() { streams::UNREAD } else { 0 }))
    }

    fn command(&self, rank: Rank, hub: &Hub) -> Command {
        let mut command = Command::new(&self.command[0]);
        let (number, size) = (rank.to_string(), (usize::from(self.ranks) + self.tabs).to_string());
        command.args(&self.command[1..]).env("WEBCCL_URL", hub.local_url()).env("WORLD_SIZE", size);
        command.env("RANK", &number).env("LOCAL_RANK", &number).env_remove(SHOW_PROGRESS);
        if self.hub.insecure {
            command.env("WEBCCL_INSECURE", "1");
        }
        if rank == 0 && std::io::stderr().is_terminal() {
            command.env(SHOW_PROGRESS, "1");
        }
        // Ranks run outside the terminal's foreground, and cannot read from it.
        command.stdin(if rank == 0 && !std::io::stdin().is_terminal() {
            Stdio::inherit()
        } else {
            Stdio::null()
        });
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        system::isolate(&mut command);
        command
    }
}

/// Sees one rank's process out, with all that it started and wrote, and returns its exit code.
fn supervise(
    rank: Rank,
    mut child: Child,
    hub: &Hub,
    output: &Output,
    stop: &watch::Sender<bool>,
) -> impl Future<Output = Result<u8>> {
    // Made here, so that it kills the process even if the future is dropped unpolled.
    let family = system::Family::of(&child);
    async move {
        let (stdout, stderr) = child.stdout.take().zip(child.stderr.take()).context("a rank has no pipes")?;
        let (is_over, is_quiet) = (watch::Sender::new(false), tokio::sync::Notify::new());
        let copy = async {
            let copied = tokio::join!(output.pass(stdout, &is_over), output.label(rank, stderr, &is_over));
            is_quiet.notify_one();
            copied.0.and(copied.1)
        };
        let wait = async {
            let mut stop = stop.subscribe();
            let (status, was_stopped) = tokio::select! {
                status = child.wait() => (status?, false),
                _ = stop.wait_for(|stop| *stop) => {
                    family.ask_to_end();
                    timeout(NOTICE, child.wait()).await.ok();
                    child.start_kill().ok();
                    (child.wait().await?, true)
                }
            };
            hub.exited(rank, format!("its process ended before the group had formed ({status})"));
            if !was_stopped {
                timeout(NOTICE, is_quiet.notified()).await.ok();
            }
            drop(family);
            is_over.send_replace(true);
            std::io::Result::Ok((status, was_stopped))
        };
        let (copied, waited) = tokio::join!(copy, wait);
        let (status, was_stopped) = waited?;
        if !status.success() {
            let verb = if was_stopped { "was stopped" } else { "failed" };
            output.say(&format!("webccl: rank {rank} {verb} ({status})")).await;
        }
        copied.context("cannot pass on a rank's output")?;
        Ok(if status.success() {
            0
        } else {
            status.code().and_then(|code| code.try_into().ok()).unwrap_or(1)
        })
    }
}
