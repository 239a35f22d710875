//! Each rank leads a process group, so that whatever it starts ends with it.

use std::collections::BTreeSet;
use std::io;
use std::sync::Mutex;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, killpg, raise, sigaction};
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

/// The process group of each [`Family`] there is.
static FAMILIES: Mutex<BTreeSet<Pid>> = Mutex::new(BTreeSet::new());

fn families() -> std::sync::MutexGuard<'static, BTreeSet<Pid>> {
    FAMILIES.lock().expect("nothing panics while it holds the lock")
}

/// A rank's process and its descendants. Dropping it kills them.
pub struct Family(Option<Pid>);

impl Family {
    pub fn of(child: &Child) -> Self {
        let group = child.id().map(|id| Pid::from_raw(id as i32));
        families().extend(group);
        Self(group)
    }

    pub fn ask_to_end(&self) {
        self.0.map(|group| killpg(group, Signal::SIGTERM));
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        if let Some(group) = self.0 {
            killpg(group, Signal::SIGKILL).ok();
            families().remove(&group);
        }
    }
}

/// The terminal sends Ctrl-Z to the launcher alone. From now on the ranks stop and go on with it.
pub fn pass_on_suspensions() -> io::Result<()> {
    if ignore(Signal::SIGTSTP)? {
        return Ok(());
    }
    let mut requests = signal(SignalKind::from_raw(Signal::SIGTSTP as i32))?;
    let signal_all = |signal| families().iter().for_each(|&group| _ = killpg(group, signal));
    tokio::spawn(async move {
        while requests.recv().await.is_some() {
            // A rank that ignored a milder signal would take the stopped hub for lost.
            signal_all(Signal::SIGSTOP);
            suspend().ok();
            signal_all(Signal::SIGCONT);
        }
    });
    Ok(())
}

/// Stops as Ctrl-Z does without a handler: until `fg`, and not at all where no shell could send that.
#[allow(unsafe_code)]
fn suspend() -> nix::Result<()> {
    let default = SigAction::new(SigHandler::SigDfl, SaFlags::empty(), SigSet::empty());
    // SAFETY: the only handler that is installed is the one that was there before.
    unsafe {
        let handler = sigaction(Signal::SIGTSTP, &default)?;
        let raised = raise(Signal::SIGTSTP);
        sigaction(Signal::SIGTSTP, &handler).and(raised)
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
