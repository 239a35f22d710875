use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, FromRepr, VariantArray};

/// The kinds of call.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Display,
    EnumString,
    FromRepr,
    VariantArray,
    Serialize,
    Deserialize,
)]
#[strum(serialize_all = "kebab-case")]
#[repr(u8)]
#[non_exhaustive]
pub enum Collective {
    /// Every rank gets all ranks' elements, combined.
    AllReduce,
    /// The root gets all ranks' elements, combined.
    Reduce,
    /// Each rank gets its share of all ranks' elements, combined.
    ReduceScatter,
    /// Every rank gets the root's elements.
    Broadcast,
    /// Every rank gets all ranks' shares.
    AllGather,
    /// The root gets all ranks' shares.
    Gather,
    /// Each rank gets its share of the root's elements.
    Scatter,
    /// Each rank gets its share of every rank's elements.
    AllToAll,
    /// Ends when every rank has begun it.
    Barrier,
    /// A message to one rank.
    Send,
    /// The other end of a message.
    Receive,
}

impl Collective {
    /// Whether the caller names an operation.
    pub fn reduces(self) -> bool {
        matches!(self, Self::AllReduce | Self::Reduce | Self::ReduceScatter)
    }

    /// Whether the caller names a root.
    pub fn has_root(self) -> bool {
        matches!(self, Self::Reduce | Self::Broadcast | Self::Gather | Self::Scatter)
    }

    /// Whether the call involves two ranks only.
    pub fn is_message(self) -> bool {
        matches!(self, Self::Send | Self::Receive)
    }

    /// Whether the buffer is divided into one share per rank.
    pub fn has_shares(self) -> bool {
        matches!(self, Self::ReduceScatter | Self::AllGather) || self.counts_pairwise()
    }

    /// Whether a rank knows only the counts that it exchanges, so that no total can be compared.
    pub(crate) fn counts_pairwise(self) -> bool {
        matches!(self, Self::Gather | Self::Scatter | Self::AllToAll)
    }
}
