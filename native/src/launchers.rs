//! The environment variables of `webccl run`, torchrun, mpirun and Slurm.

use std::fmt::Display;
use std::io::Write;
use std::str::FromStr;
use std::time::Duration;

use crate::{Error, Result, Settings};

const RANK_AND_SIZE: [(&str, &str); 4] = [
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    // Not SLURM_NTASKS, which is also set for a batch script's one process.
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
];

const JOB_IDS: [&str; 5] =
    ["TORCHELASTIC_RUN_ID", "PMIX_NAMESPACE", "PMI_KVSNAME", "SLURM_JOB_ID", "SLURM_STEP_ID"];

/// Where rank 0 hosts the hub.
#[derive(Clone)]
pub struct Hosted {
    /// `host:port`.
    pub address: String,
    pub credentials: webccl_core::wire::handshake::Credentials,
}

fn text(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn parsed<T: FromStr>(name: &str, expected: impl Display) -> Result<Option<T>> {
    let parse = |value: String| {
        value.trim().parse().map_err(|_| Error::Setup(format!("{name} is {value:?}, but must be {expected}")))
    };
    text(name).map(parse).transpose()
}

/// `WEBCCL_TIMEOUT`, which is read where a hub runs.
pub fn timeout() -> Result<Option<Duration>> {
    let seconds = parsed::<std::num::NonZeroU32>("WEBCCL_TIMEOUT", "a whole number of seconds, at least 1")?;
    Ok(seconds.map(|seconds| Duration::from_secs(seconds.get().into())))
}

pub fn settings() -> Result<Settings> {
    let mut settings = Settings { url: text("WEBCCL_URL"), ..Settings::default() };
    if let Some((rank, size)) =
        RANK_AND_SIZE.into_iter().find(|(rank, size)| text(rank).is_some() && text(size).is_some())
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
            settings.hosted = Some(hosted()?);
        }
    }
    settings.kernels = parsed("WEBCCL_KERNELS", "device or host")?;
    settings.preferences.algorithm =
        parsed("WEBCCL_ALGORITHM", format_args!("one of {}", crate::Algorithm::names()))?;
    settings.preferences.channels = parsed("WEBCCL_CHANNELS", "a number from 1 to 16")?;
    settings.preferences.reproducible =
        parsed::<u8>("WEBCCL_REPRODUCIBLE", "0 or 1")?.is_some_and(|flag| flag != 0);
    Ok(settings)
}

fn hosted() -> Result<Hosted> {
    // The launcher's own store has MASTER_PORT, and jobs on one machine tend to count up from it.
    let master_port: u16 = parsed("MASTER_PORT", "a port")?.unwrap_or(29500);
    let port = parsed("WEBCCL_PORT", "a port")?.unwrap_or(10_000 + master_port % 20_000);
    let host = text("MASTER_ADDR").unwrap_or_else(|| "127.0.0.1".into());
    let address = if host.contains(':') && !host.starts_with('[') {
        format!("[{host}]:{port}")
    } else {
        format!("{host}:{port}")
    };

    let job =
        JOB_IDS.into_iter().filter_map(text).chain([master_port.to_string()]).collect::<Vec<_>>().join("/");
    let token = match text("WEBCCL_TOKEN") {
        Some(token) => token,
        None => user_token()
            .map_err(|error| Error::Setup(format!("cannot keep a token file ({error}); set WEBCCL_TOKEN")))?,
    };
    Ok(Hosted { address, credentials: webccl_core::wire::handshake::Credentials { token, job: Some(job) } })
}

/// The token in the user's own file, which the first rank to need it makes.
fn user_token() -> std::io::Result<String> {
    let folder =
        dirs::config_dir().ok_or_else(|| std::io::Error::other("there is no home folder"))?.join("webccl");
    let path = folder.join("token");
    if !path.exists() {
        std::fs::create_dir_all(&folder)?;
        // Temporary files are private, and appear under their name whole or not at all.
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(hex::encode(crate::socket::random()).as_bytes())?;
        match file.persist_noclobber(&path) {
            Err(failure) if failure.error.kind() != std::io::ErrorKind::AlreadyExists => {
                return Err(failure.error);
            }
            _ => {}
        }
    }
    let token = std::fs::read_to_string(&path)?.trim().to_owned();
    if token.is_empty() {
        Err(std::io::Error::other(format!("{} is empty", path.display())))
    } else {
        Ok(token)
    }
}
