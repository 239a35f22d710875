use serde::{Deserialize, Serialize};

use crate::{Rank, Signature};

/// The result of a webccl call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Ranks are numbered as in the whole group, also for calls on a sub-group.
///
/// After [`Error::Refused`] on all ranks the group is still usable. Every other error ends it, on every rank.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum Error {
    /// The call's arguments make no sense, and nothing was sent. If other ranks go ahead with the call,
    /// the group fails.
    #[error("{0}")]
    Refused(String),

    /// A setting is wrong, or the hub could not be started or joined.
    #[error("{0}")]
    Setup(String),

    /// Ranks made different calls. Calls are numbered from 1 in each group.
    #[error("ranks disagree on call {call}: {}", describe(calls))]
    Mismatch { call: u64, calls: Vec<(Rank, Signature)> },

    /// What one rank sent is not what another was ready to receive.
    #[error("rank {sender} sent {sent} but rank {receiver} expected {expected}")]
    Unexpected { sender: Rank, sent: String, receiver: Rank, expected: String },

    /// A rank's process or tab ended, or it stopped answering.
    #[error("rank {rank} was lost: {cause}")]
    RankLost { rank: Rank, cause: String },

    /// A rank could not do its part, and said why.
    #[error("rank {rank} failed: {cause}")]
    RankFailed { rank: Rank, cause: String },

    /// A rank closed the group while another still needed it.
    #[error("rank {rank} closed the group {detail}")]
    ClosedEarly { rank: Rank, detail: String },

    /// The link between two live ranks broke, or carried something that makes no sense.
    #[error("rank {rank} lost its link to rank {peer}: {cause}")]
    LinkLost { rank: Rank, peer: Rank, cause: String },

    /// The hub went away. `inside` is the rank whose process it ran in.
    #[error("the hub{} was lost: {cause}", inside.map(|rank| format!(", inside rank {rank},")).unwrap_or_default())]
    HubLost { inside: Option<Rank>, cause: String },

    /// This rank has closed the group.
    #[error("the group is closed")]
    Closed,
}

fn describe(calls: &[(Rank, Signature)]) -> String {
    let mut camps: Vec<(&Signature, Vec<Rank>)> = Vec::new();
    for (rank, signature) in calls {
        match camps.iter_mut().find(|(known, _)| *known == signature) {
            Some((_, ranks)) => ranks.push(*rank),
            None => camps.push((signature, vec![*rank])),
        }
    }
    let camps = camps.iter().map(|(signature, ranks)| format!("{} called {signature}", name_ranks(ranks)));
    camps.collect::<Vec<_>>().join("; ")
}

/// "rank 1, rank 4", so that a search of a log for one rank finds it.
pub(crate) fn name_ranks(ranks: &[Rank]) -> String {
    const MOST: usize = 16;
    let mut names: Vec<_> = ranks.iter().take(MOST).map(|rank| format!("rank {rank}")).collect();
    if ranks.len() > MOST {
        names.push(format!("and {} more", ranks.len() - MOST));
    }
    names.join(", ")
}
