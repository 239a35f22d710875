//! What a rank asks for and what comes back.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

use crate::algorithms::Algorithm;
use crate::arithmetic::{Operator, View, Wire};
use crate::memory::OwnedBuffers;
use crate::{Collective, Rank};

/// One rank's call, without its buffers.
///
/// Fields will be added, so end a literal with `..Request::new(collective)`.
///
/// ```
/// use webccl::{Collective, Group, Op, Request};
///
/// # pollster::block_on(async {
/// let group = Group::from_env().await?;
/// let request = Request { operator: Some(Op::Max.into()), ..Request::new(Collective::AllReduce) };
/// let mut values = [1_u32, 2, 3];
/// group.call(request, &mut values).await?;
/// group.close().await
/// # }).unwrap();
/// ```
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
    /// A message's tag.
    pub tag: u32,
    /// Marks the barrier that opens an elastic group's `sync`, so that it matches no ordinary barrier.
    #[doc(hidden)]
    pub is_sync: bool,
    /// The elements in each rank's share, if uneven. For all-to-all, those sent to each rank.
    pub counts: Option<Vec<usize>>,
    /// For all-to-all, the elements received from each rank, if they differ from `counts`.
    pub receive_counts: Option<Vec<usize>>,
    /// How the elements travel.
    pub wire: Wire,
    /// What the elements stand for.
    pub view: View,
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
            is_sync: false,
            counts: None,
            receive_counts: None,
            wire: Wire::Exact,
            view: View::Plain,
            algorithm: None,
            channels: None,
        }
    }
}

/// Names one of this rank's calls to its [`Node`](crate::Node).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallId(pub(crate) u64);

/// Where a rank does a call's arithmetic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantArray, Serialize, Deserialize)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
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
    /// Which of the planner's arrangements ran it. In 0 every rank runs the algorithm, and in others some are leaves.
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
#[non_exhaustive]
pub struct Outcome {
    /// What it did, or why it failed.
    pub result: crate::Result<Stats>,
    /// The buffers, if the call owned them.
    pub buffers: Option<Box<dyn OwnedBuffers>>,
}
