//! Each rank leads a process group, so that whatever it starts ends with it.

use std::io;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigHandler, Signal, killpg};
use nix::unistd::Pid;
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};

/// Each rank costs the launcher four descriptors, and the usual soft limit is 1,024, or 256 on macOS.
pub fn make_room(ranks: usize) {
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        setrlimit(Resource::RLIMIT_NOFILE, soft.max(256 + 6 * ranks as u64).min(hard), hard).ok();
    }
}

pub fn isolate(command: &mut Command) {
    command.process_group(0);
    let prepare = || {
        // Reading the terminal from the background then fails, where it would stop the rank without a word.
        ignore(Signal::SIGTTIN)?;
        // A launcher that is killed outright cannot clean up, so the kernel does.
        #[cfg(target_os = "linux")]
        nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
        Ok(())
    };
    #[allow(unsafe_code)]
    // SAFETY: the closure only makes system calls and does not allocate, which is safe after a fork.
    unsafe {
        command.pre_exec(prepare);
    }
}

/// Says whether the signal was ignored already.
#[allow(unsafe_code)]
fn ignore(signal: Signal) -> nix::Result<bool> {
    // SAFETY: no handler is installed, and the old one is not called.
    Ok(matches!(unsafe { nix::sys::signal::signal(signal, SigHandler::SigIgn) }?, SigHandler::SigIgn))
}

/// A rank's process and its descendants. Dropping it kills them.
pub struct Family(Option<Pid>);

impl Family {
    pub fn of(child: &Child) -> Self {
        Self(child.id().map(|id| Pid::from_raw(id as i32)))
    }

    pub fn ask_to_end(&self) {
        self.0.map(|group| killpg(group, Signal::SIGTERM));
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        self.0.map(|group| killpg(group, Signal::SIGKILL));
    }
}

/// Waits until the launcher is told to end, and gives the exit code that shells use for that.
pub fn interrupt() -> io::Result<impl Future<Output = u8>> {
    // Under nohup, hangups stay ignored.
    let hangup = if ignore(Signal::SIGHUP)? { None } else { Some(signal(SignalKind::hangup())?) };
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        128 + tokio::select! {
            _ = interrupt.recv() => Signal::SIGINT,
            _ = terminate.recv() => Signal::SIGTERM,
            Some(()) = async { hangup?.recv().await } => Signal::SIGHUP,
        } as u8
    })
}
