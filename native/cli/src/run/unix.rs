//! Each rank leads a process group, so that whatever it starts ends with it.

use std::io;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};

pub fn isolate(command: &mut Command) {
    command.process_group(0);
    // A launcher that is killed outright cannot clean up, so the kernel does.
    #[cfg(target_os = "linux")]
    #[allow(unsafe_code)]
    // SAFETY: the closure makes one system call and does not allocate, which is safe after a fork.
    unsafe {
        command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?));
    }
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
    let [interrupt, terminate, hangup] =
        [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()].map(signal);
    let (mut interrupt, mut terminate, mut hangup) = (interrupt?, terminate?, hangup?);
    Ok(async move {
        128 + tokio::select! {
            _ = interrupt.recv() => Signal::SIGINT,
            _ = terminate.recv() => Signal::SIGTERM,
            _ = hangup.recv() => Signal::SIGHUP,
        } as u8
    })
}
