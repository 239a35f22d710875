//! The environment variables of `webccl run`, torchrun, mpirun and Slurm.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use webccl_core::wire::is_loopback;

use crate::{Error, Rendezvous, Result, Settings};

/// The variables by which one kind of launcher tells a rank its place.
struct Launcher {
    rank: &'static str,
    size: &'static str,
    /// These tell its jobs apart, and are the same for all ranks of one.
    job: &'static [&'static str],
}

/// One launcher may run inside another. The inner ones come first.
const LAUNCHERS: [Launcher; 4] = [
    Launcher { rank: "RANK", size: "WORLD_SIZE", job: &["TORCHELASTIC_RUN_ID"] },
    Launcher { rank: "OMPI_COMM_WORLD_RANK", size: "OMPI_COMM_WORLD_SIZE", job: &["PMIX_NAMESPACE"] },
    Launcher { rank: "PMI_RANK", size: "PMI_SIZE", job: &["PMI_KVSNAME", "PMI_JOBID"] },
    // Not SLURM_NTASKS, which is also set for a batch script's one process.
    Launcher { rank: "SLURM_PROCID", size: "SLURM_STEP_NUM_TASKS", job: &["SLURM_STEP_ID"] },
];

const LOCAL_SIZES: [&str; 4] =
    ["LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "SLURM_STEP_TASKS_PER_NODE"];

pub const TRACE: &str = "WEBCCL_TRACE";

pub fn text(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn parsed<T: FromStr>(name: &str, expected: impl Display) -> Result<Option<T>> {
    let parse = |value: String| {
        value.trim().parse().map_err(|_| Error::Setup(format!("{name} is {value:?}, but must be {expected}")))
    };
    text(name).map(parse).transpose()
}

pub fn flag(name: &str) -> Result<bool> {
    Ok(parsed::<u8>(name, "0 or 1")?.is_some_and(|flag| flag != 0))
}

pub fn seconds(name: &str) -> Result<Option<Duration>> {
    let seconds = parsed::<std::num::NonZeroU32>(name, "a whole number of seconds, at least 1")?;
    Ok(seconds.map(|seconds| Duration::from_secs(seconds.get().into())))
}

pub fn settings() -> Result<Settings> {
    let mut settings = Settings { url: text("WEBCCL_URL"), ..Settings::default() };
    if let Some(Launcher { rank, size, .. }) =
        LAUNCHERS.iter().find(|launcher| text(launcher.rank).is_some() && text(launcher.size).is_some())
    {
        (settings.rank, settings.size) = (parsed(rank, "a number")?, parsed(size, "a number")?);
    } else if settings.url.is_some() {
        (settings.rank, settings.size) = (parsed("RANK", "a number")?, parsed("WORLD_SIZE", "a number")?);
    } else if text("RANK").is_some() || text("WORLD_SIZE").is_some_and(|size| size != "1") {
        // Running alone would give each process a result that looks right and is not.
        return Err(Error::Setup("RANK and WORLD_SIZE must be set together".into()));
    }
    if let (Some(rank), Some(size)) = (settings.rank, settings.size) {
        if rank >= size {
            return Err(Error::Setup(format!("rank {rank} is not in a group of {size}")));
        }
        if settings.url.is_none() && size > 1 {
            settings.rendezvous = Some(rendezvous(size)?);
        }
    }
    if settings.url.is_none() && settings.rendezvous.is_none() && text(TRACE).is_some() {
        // The hub writes the trace, so even a group of one needs it.
        settings.rendezvous = Some(Rendezvous::of_host("127.0.0.1", 0, "")?);
        (settings.rank, settings.size) = (Some(0), Some(1));
    }
    tuned(settings)
}

/// Adds what the environment says about anything but the rank's place.
pub fn tuned(mut settings: Settings) -> Result<Settings> {
    settings.kernels = parsed("WEBCCL_KERNELS", "device or host")?;
    settings.preferences.algorithm =
        parsed("WEBCCL_ALGORITHM", format_args!("one of {}", crate::Algorithm::names()))?;
    settings.preferences.channels = parsed("WEBCCL_CHANNELS", "a number from 1 to 16")?;
    settings.preferences.reproducible = flag("WEBCCL_REPRODUCIBLE")?;
    (settings.name, settings.insecure) = (text("WEBCCL_NAME"), flag("WEBCCL_INSECURE")?);
    settings.preferences.shares_memory = match text("WEBCCL_LINKS").as_deref() {
        None => true,
        Some("websocket") => false,
        Some(other) => {
            return Err(Error::Setup(format!("WEBCCL_LINKS is {other:?}, but can only be websocket")));
        }
    };
    settings.deadline = seconds("WEBCCL_DEADLINE")?;
    Ok(settings)
}

fn rendezvous(size: usize) -> Result<Rendezvous> {
    // The launcher's own store has MASTER_PORT, and jobs on one machine tend to count up from it.
    let master_port: u16 = parsed("MASTER_PORT", "a port")?.unwrap_or(29500);
    let port = parsed("WEBCCL_PORT", "a port")?.unwrap_or(10_000 + master_port % 20_000);
    // torchrun names the machine even when all ranks are on it.
    let is_spread = LOCAL_SIZES.into_iter().find_map(text) != Some(size.to_string());
    let host = text("MASTER_ADDR").filter(|host| is_spread || is_loopback(host));
    let (host, job) = (host.as_deref().unwrap_or("127.0.0.1"), job(size, master_port));
    let standing = Some(format!("{size} ranks of {job} at {host}:{port}"));
    Ok(Rendezvous { standing, ..Rendezvous::of_host(host, port, &job)? })
}

/// Names the job as the launcher that started its ranks does. An outer launcher may have started that one
/// in a different step on each machine, so of its names only Slurm's allocation counts.
fn job(size: usize, master_port: u16) -> String {
    let names = |launcher: &Launcher| launcher.job.iter().copied().filter_map(text).collect::<Vec<_>>();
    let [by_rank, others @ ..] = &LAUNCHERS;
    let mut parts = names(by_rank);
    // Without torchrun, a script may have copied RANK from another launcher's variables.
    if parts.is_empty() {
        let starter = others.iter().find(|launcher| text(launcher.size) == Some(size.to_string()));
        parts = starter.map(names).unwrap_or_default();
    }
    parts.extend(text("SLURM_JOB_ID"));
    parts.push(master_port.to_string());
    parts.join("/")
}
