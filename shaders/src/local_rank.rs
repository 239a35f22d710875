//! A process's rank on its machine, by which it picks one of several GPUs.

/// What `webccl run` and torchrun, Open MPI, MPICH and Slurm call a process's rank on its machine.
const LOCAL_RANK: [&str; 4] =
    ["LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"];

/// A launcher's variable for the local rank holds something other than a number.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{name} is {value:?}, but must be a number")]
#[non_exhaustive]
pub struct LocalRankError {
    /// The variable.
    pub name: &'static str,
    /// What it holds.
    pub value: String,
}

impl From<LocalRankError> for webccl_core::Error {
    fn from(error: LocalRankError) -> Self {
        Self::Setup(error.to_string())
    }
}

/// This process's rank among those on its machine, if a launcher has said.
pub fn local_rank() -> Result<Option<usize>, LocalRankError> {
    let read = |name| Some((name, std::env::var(name).ok().filter(|value| !value.is_empty())?));
    let parse = |(name, value): (&'static str, String)| {
        value.trim().parse().map_err(|_| LocalRankError { name, value })
    };
    LOCAL_RANK.into_iter().find_map(read).map(parse).transpose()
}
