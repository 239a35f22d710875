//! What a rank asks for, what ranks compare, and what comes back.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, FromRepr, VariantArray};

use crate::Rank;
use crate::algorithms::Algorithm;
use crate::arithmetic::{DType, OpKind, Operator, Wire};
use crate::memory::OwnedBuffers;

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
#[allow(missing_docs)]
pub enum Collective {
    AllReduce,
    Reduce,
    ReduceScatter,
    Broadcast,
    AllGather,
    Gather,
    Scatter,
    AllToAll,
    Barrier,
    Send,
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

/// One rank's call, without its buffers.
#[derive(Clone, Debug)]
pub struct Request {
    /// The kind of call.
    pub collective: Collective,
    /// How long it may take.
    pub deadline: Option<Duration>,
    /// The operation of a reducing collective.
    pub operator: Option<Operator>,
    /// The root, or a message's other end. `None` receives from any rank.
    pub root: Option<Rank>,
    /// A message's tag. On a barrier, 1 marks an elastic group's `sync`.
    pub tag: u32,
    /// The elements in each rank's share, if uneven. For all-to-all, those sent to each rank.
    pub counts: Option<Vec<usize>>,
    /// For all-to-all, the elements received from each rank, if they differ from `counts`.
    pub receive_counts: Option<Vec<usize>>,
    /// How the elements travel.
    pub wire: Wire,
    /// Overrides the planner's choice of algorithm.
    pub algorithm: Option<Algorithm>,
    /// Overrides the planner's choice of how many rings to use.
    pub channels: Option<u8>,
}

impl Request {
    /// A request with nothing else set.
    pub fn new(collective: Collective) -> Self {
        Self {
            collective,
            deadline: None,
            operator: None,
            root: None,
            tag: 0,
            counts: None,
            receive_counts: None,
            wire: Wire::Exact,
            algorithm: None,
            channels: None,
        }
    }
}

/// Everything about a call on which ranks must agree. Every frame carries it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    /// The kind of call. Both ends of a message say `Send`.
    pub collective: Collective,
    /// The type of the elements.
    pub dtype: DType,
    /// The operation of a reducing collective.
    pub op: Option<OpKind>,
    /// A scaled sum's factor, as bits, or the fingerprint of a custom operation's name.
    pub op_detail: u64,
    /// Elements in the whole buffer; 0 where counts are compared pair by pair.
    pub count: u64,
    /// The fingerprint of uneven counts and of a list's lengths; 0 when there are none.
    pub shape: u64,
    /// The root, or a message's tag.
    pub root: u32,
    /// How the elements travel.
    pub wire: Wire,
    /// The algorithm, which with `channels` names the schedule.
    pub algorithm: Algorithm,
    /// The number of rings.
    pub channels: u8,
    /// Elements in a full segment: a power of two.
    pub segment_len: u32,
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { collective, dtype, count, root, algorithm, channels, .. } = *self;
        match collective {
            Collective::Barrier => return f.write_str(if root == 1 { "sync" } else { "barrier" }),
            _ if collective.is_message() => write!(f, "{count} {dtype} with tag {root}")?,
            _ if collective.counts_pairwise() => write!(f, "{collective} of {dtype}")?,
            _ => write!(f, "{collective} of {count} {dtype}")?,
        }
        if self.shape != 0 {
            write!(f, " in lengths with fingerprint {:08x}", self.shape as u32)?;
        }
        match self.op {
            Some(OpKind::ScaledSum) => write!(f, ", sum scaled by {}", f64::from_bits(self.op_detail))?,
            Some(OpKind::Custom) => write!(f, ", custom operation {:08x}", self.op_detail as u32)?,
            Some(op) => write!(f, ", {op}")?,
            None => {}
        }
        if collective.has_root() {
            write!(f, ", root {root}")?;
        }
        if self.wire != Wire::Exact {
            write!(f, ", as {} on the wire", self.wire)?;
        }
        match channels {
            _ if collective.is_message() => Ok(()),
            0 | 1 => write!(f, " ({algorithm})"),
            _ => write!(f, " ({algorithm}, {channels} channels)"),
        }
    }
}

/// The ranks that make calls together: the whole group, or a sub-group.
#[derive(Debug)]
pub struct Team {
    pub(crate) epoch: u32,
    pub(crate) id: u64,
    pub(crate) rank: Rank,
    /// Each member's rank in the whole group.
    pub(crate) members: Vec<Rank>,
}

impl Team {
    pub(crate) const WHOLE: u64 = 0;
    pub(crate) const ALONE: u64 = 1;

    pub(crate) fn whole(epoch: u32, rank: Rank, size: usize) -> Self {
        Self { epoch, id: Self::WHOLE, rank, members: (0..size).collect() }
    }

    /// This rank's number in the team.
    pub fn rank(&self) -> Rank {
        self.rank
    }

    /// Each member's rank in the whole group, in the team's order.
    pub fn members(&self) -> &[Rank] {
        &self.members
    }

    /// The team of this rank alone.
    pub fn alone(&self) -> Self {
        Self { id: Self::ALONE, rank: 0, members: vec![self.members[self.rank]], ..*self }
    }

    /// The members with this rank's colour, ordered by key. `choices` holds each member's colour and
    /// key. `call` is the number of the call that gathered them, which tells two equal splits apart.
    pub fn split(&self, call: u64, choices: &[[i64; 2]]) -> Self {
        let [colour, _] = choices[self.rank];
        let mut chosen: Vec<_> = (0..choices.len()).filter(|&rank| choices[rank][0] == colour).collect();
        chosen.sort_by_key(|&rank| choices[rank][1]);
        Self {
            epoch: self.epoch,
            id: crate::fingerprint([self.id, call, colour as u64]),
            rank: chosen.iter().take_while(|&&rank| rank != self.rank).count(),
            members: chosen.iter().map(|&rank| self.members[rank]).collect(),
        }
    }

    /// The team of `ranks`, in that order. `name` tells two teams of the same ranks apart.
    pub fn subset(&self, name: &str, ranks: &[Rank]) -> Result<Self, String> {
        let size = self.members.len();
        if ranks.iter().filter(|&&rank| rank < size).collect::<BTreeSet<_>>().len() != ranks.len() {
            return Err(format!("a sub-group needs different ranks below {size}, not {ranks:?}"));
        }
        let rank = ranks.iter().position(|&rank| rank == self.rank);
        let words = [self.id, 0, ranks.len() as u64].into_iter().chain(ranks.iter().map(|&rank| rank as u64));
        Ok(Self {
            epoch: self.epoch,
            id: crate::fingerprint(words.chain(name.bytes().map(u64::from))),
            rank: rank.ok_or_else(|| format!("rank {} is not in the sub-group {ranks:?}", self.rank))?,
            members: ranks.iter().map(|&rank| self.members[rank]).collect(),
        })
    }
}

/// Names one of this rank's calls to its [`Node`](crate::Node).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallId(pub(crate) u64);

/// Where a rank does a call's arithmetic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, Serialize, Deserialize)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum ReducedOn {
    /// By the vector kernels of the CPU.
    Host,
    /// By the WGSL kernels.
    Device,
}

/// What one call did on this rank.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Stats {
    /// The call's number in its group, from 1. Messages are numbered for each pair of ranks.
    pub call: u64,
    /// The algorithm that ran.
    pub algorithm: Algorithm,
    /// The rings that it used, if it is `ring`, and otherwise 1.
    pub channels: u8,
    /// The planner's number for which ranks ran it and which hung from those as leaves. In 0 all are alike.
    pub arrangement: usize,
    /// The longest chain of messages in the algorithm, each waiting for the one before.
    pub steps: usize,
    /// The segments that each chunk was cut into.
    pub segments: u32,
    /// Payload that this rank sent.
    pub bytes_sent: u64,
    /// Payload that this rank received.
    pub bytes_received: u64,
    /// Runs of a host kernel, or GPU dispatches that worked on this call.
    pub kernel_launches: u64,
    /// Where this rank's arithmetic was done; `None` for a call that has none.
    pub reduced_on: Option<ReducedOn>,
    /// The rank that a received message came from.
    pub source: Option<Rank>,
}

/// A finished call.
pub struct Outcome {
    /// What it did, or why it failed.
    pub result: crate::Result<Stats>,
    /// The buffers, if the call owned them.
    pub buffers: Option<Box<dyn OwnedBuffers>>,
}
