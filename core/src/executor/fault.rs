use crate::{Error, Rank, Signature};

/// Why the executor cannot go on.
pub enum Fault {
    /// Something failed in this rank.
    Local(String),
    /// A peer sent what no rank of this version would.
    Nonsense(Rank, &'static str),
    /// A peer made another call. The hub finds out who else did.
    Disagreement {
        team: u64,
        number: u64,
        rank: Rank,
        theirs: Signature,
    },
    Failed(Error),
}

impl From<String> for Fault {
    fn from(cause: String) -> Self {
        Self::Local(cause)
    }
}
