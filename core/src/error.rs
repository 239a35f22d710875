use std::fmt;
use std::time::Duration;

use crate::{Rank, Signature};

/// The result of a webccl call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Ranks are numbered as in the whole group, also for calls on a sub-group.
///
/// After [`Error::Refused`] on all ranks the group is still usable. Every other error ends it on every rank,
/// until the ranks recover. The last text in such an error ends with the rank's last calls, on lines of their own.
#[derive(Clone, PartialEq, strum::IntoStaticStr, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The call's arguments make no sense, and nothing was sent. If other ranks go ahead with the call,
    /// the group fails.
    #[error("{0}")]
    Refused(String),

    /// A setting is wrong, or the hub could not be started or joined.
    #[error("{0}")]
    Setup(String),

    /// Ranks made different calls. Calls are numbered from 1 in each group.
    #[error("ranks disagree on call {call}: {}{history}", describe(calls))]
    Mismatch {
        /// The call's number.
        call: u64,
        /// Each rank's call, as far as it is known.
        calls: Vec<(Rank, Signature)>,
        /// This rank's last calls, as text.
        history: String,
    },

    /// A call took longer than its deadline.
    #[error("rank {rank} waited more than {after:?} for {} in {call}", if late.is_empty() { "its data".into() } else { name_ranks(late) })]
    Deadline {
        /// The rank whose deadline it was.
        rank: Rank,
        /// The deadline.
        after: Duration,
        /// The ranks that held the call up.
        late: Vec<Rank>,
        /// The call, in words.
        call: String,
    },

    /// What one rank sent is not what another was ready to receive.
    #[error("rank {sender} sent {sent} but rank {receiver} expected {expected}")]
    Unexpected {
        /// The rank that sent.
        sender: Rank,
        /// What it sent, in words.
        sent: String,
        /// The rank that received.
        receiver: Rank,
        /// What it was ready for, in words.
        expected: String,
    },

    /// A rank's process or tab ended, or it stopped answering.
    #[error("rank {rank} was lost: {cause}")]
    RankLost {
        /// The lost rank.
        rank: Rank,
        /// How its loss showed.
        cause: String,
    },

    /// A rank could not do its part, and said why.
    #[error("rank {rank} failed: {cause}")]
    RankFailed {
        /// The rank that failed.
        rank: Rank,
        /// What it said.
        cause: String,
    },

    /// A rank closed the group while another still needed it.
    #[error("rank {rank} closed the group {detail}")]
    ClosedEarly {
        /// The rank that left.
        rank: Rank,
        /// What it was still needed for.
        detail: String,
    },

    /// The link between two live ranks broke, or carried something that makes no sense.
    #[error("rank {rank} lost its link to rank {peer}: {cause}")]
    LinkLost {
        /// The end that noticed.
        rank: Rank,
        /// The other end.
        peer: Rank,
        /// What happened.
        cause: String,
    },

    /// The hub went away.
    #[error("the hub{} was lost: {cause}", inside.map(|rank| format!(", inside rank {rank},")).unwrap_or_default())]
    HubLost {
        /// The rank in whose process it ran, if any.
        inside: Option<Rank>,
        /// How its loss showed.
        cause: String,
    },

    /// The group has given up on this rank, which can only join again as a newcomer.
    #[error("this rank was dropped from the group: {0}")]
    Dropped(String),

    /// An elastic group has shrunk below its minimum. The input is kept, and `sync` waits for newcomers.
    #[error("the elastic group needs {min_size} ranks, but has {size}")]
    TooFew {
        /// The members that are left.
        size: usize,
        /// The minimum.
        min_size: usize,
    },

    /// This rank has closed the group.
    #[error("the group is closed")]
    Closed,
}

impl Error {
    /// The variant's name, for languages without enums.
    pub fn kind(&self) -> &'static str {
        self.into()
    }

    /// The rank that was lost, failed or closed early, or the first of the late ones.
    pub fn rank(&self) -> Option<Rank> {
        match self {
            Self::RankLost { rank, .. } | Self::RankFailed { rank, .. } | Self::ClosedEarly { rank, .. } => {
                Some(*rank)
            }
            Self::Deadline { late, .. } => late.first().copied(),
            _ => None,
        }
    }

    /// Whether it only means that members have gone, which an elastic group takes in its stride.
    #[doc(hidden)]
    pub fn is_churn(&self) -> bool {
        matches!(
            self,
            Self::RankLost { .. }
                | Self::RankFailed { .. }
                | Self::ClosedEarly { .. }
                | Self::LinkLost { .. }
        )
    }

    /// Founders of an elastic group differ, so that which of them is followed would be left to chance.
    #[doc(hidden)]
    pub fn no_single_source(difference: &str) -> Self {
        Self::Setup(format!(
            "{difference}, and either could be the group's source; set `source` on exactly one founder when it joins"
        ))
    }

    /// Ends the message with the last calls of the rank that shows it.
    pub(crate) fn with_history(mut self, history: &str) -> Self {
        match &mut self {
            Self::Mismatch { history: last, .. }
            | Self::Deadline { call: last, .. }
            | Self::Unexpected { expected: last, .. }
            | Self::RankLost { cause: last, .. }
            | Self::RankFailed { cause: last, .. }
            | Self::ClosedEarly { detail: last, .. }
            | Self::LinkLost { cause: last, .. }
            | Self::HubLost { cause: last, .. }
            | Self::Dropped(last) => last.push_str(history),
            Self::Refused(_) | Self::Setup(_) | Self::TooFew { .. } | Self::Closed => {}
        }
        self
    }
}

/// In words, since this is what `unwrap` and a failing `main` show.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {self}", self.kind())
    }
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
