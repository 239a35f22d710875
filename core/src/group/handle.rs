//! A rank's handle to a group, with its calls.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::call::Call;
use crate::arithmetic::{Kernel, Op, Operator};
use crate::memory::{Buffer, Buffers, Memories};
use crate::plan::{Choices, Preferences, Traffic};
use crate::wire::{Member, Welcome};
use crate::{Collective, Driver, Error, LinkKind, Rank, Request, Result, Team, Waits};

/// What the probe found for a port: a latency in nanoseconds and a bandwidth, or zeros.
pub type Reading = [u64; 2];

/// A group on any driver. `webccl::Group` adds the ways to join one.
#[derive(Clone)]
pub struct Group {
    pub(super) driver: Arc<dyn Driver>,
    /// What the hub said when this epoch began.
    pub(super) formed: Arc<Welcome>,
    pub(super) deadline: Option<Duration>,
    pub(super) reading: Reading,
    pub(super) team: Arc<Team>,
    /// The team of local calls.
    pub(super) alone: Arc<Team>,
    /// False for a sub-group.
    pub(super) is_whole: bool,
}

impl Group {
    /// This rank's number, from 0.
    pub fn rank(&self) -> Rank {
        self.team.rank()
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.team.members().len()
    }

    /// Each rank's number in the whole group, which is how errors name it.
    pub fn members(&self) -> &[Rank] {
        self.team.members()
    }

    /// What the ranks agreed on when the group formed.
    pub fn preferences(&self) -> Preferences {
        self.formed.preferences
    }

    /// Who each rank is.
    pub fn roster(&self) -> Vec<Member> {
        self.members().iter().map(|&rank| self.formed.entries[rank].member.clone()).collect()
    }

    /// What carries this rank's link to each other rank, or would if a call needed it.
    pub fn links(&self) -> Vec<Option<LinkKind>> {
        let kinds = self.driver.with_node(|node| node.link_kinds());
        self.members().iter().map(|&rank| *kinds.get(rank)?).collect()
    }

    /// How long this rank's calls have waited for each rank, and for the link from it, since the group formed.
    pub fn waits(&self) -> Vec<Waits> {
        self.driver.with_node(|node| self.members().iter().map(|&rank| node.waits(rank)).collect())
    }

    /// Sets the deadline of this handle's calls that name none of their own. Its later sub-groups inherit it.
    pub fn set_deadline(&mut self, deadline: Option<Duration>) {
        self.deadline = deadline;
    }

    /// The driver of this rank's node, through which bindings and tests reach the node itself.
    #[doc(hidden)]
    pub fn driver(&self) -> &Arc<dyn Driver> {
        &self.driver
    }

    /// Who sends to whom in a collective that is planned with `choices`. webccl's page draws this.
    #[doc(hidden)]
    pub fn traffic(&self, collective: Collective, root: Rank, choices: Choices) -> Option<Traffic> {
        self.driver.with_node(|node| node.traffic(&self.team, collective, root, choices))
    }

    /// Any call, described as data. The other methods are short for this one.
    pub fn call<B: Buffers>(&self, mut request: Request, buffers: B) -> Call<'_, B> {
        request.deadline = request.deadline.or(self.deadline);
        Call::new(&self.driver, &self.team, request, buffers)
    }

    /// Combines all ranks' elements. Every rank ends with the same bits.
    pub fn all_reduce<B: Buffers>(&self, buffers: B, op: impl Into<Operator>) -> Call<'_, B> {
        self.call(reducing(Collective::AllReduce, op), buffers)
    }

    /// Combines all ranks' elements at `root`. No other rank's buffers are written.
    pub fn reduce<B: Buffers>(&self, buffers: B, op: impl Into<Operator>, root: Rank) -> Call<'_, B> {
        self.call(Request { root: Some(root), ..reducing(Collective::Reduce, op) }, buffers)
    }

    /// Combines all ranks' elements, and gives each rank its share of the result.
    pub fn reduce_scatter<B: Buffers>(&self, buffers: B, op: impl Into<Operator>) -> Call<'_, B> {
        self.call(reducing(Collective::ReduceScatter, op), buffers)
    }

    /// [`Group::reduce_scatter`] with `counts[rank]` elements in each share.
    pub fn reduce_scatter_v<B: Buffers>(
        &self,
        buffers: B,
        counts: &[usize],
        op: impl Into<Operator>,
    ) -> Call<'_, B> {
        self.call(uneven(reducing(Collective::ReduceScatter, op), counts), buffers)
    }

    /// Copies `root`'s elements to every rank.
    pub fn broadcast<B: Buffers>(&self, buffers: B, root: Rank) -> Call<'_, B> {
        self.call(rooted(Collective::Broadcast, root), buffers)
    }

    /// Gives every rank all ranks' shares, in the order of the ranks.
    pub fn all_gather<B: Buffers>(&self, buffers: B) -> Call<'_, B> {
        self.call(Request::new(Collective::AllGather), buffers)
    }

    /// [`Group::all_gather`] with `counts[rank]` elements in each share.
    pub fn all_gather_v<B: Buffers>(&self, buffers: B, counts: &[usize]) -> Call<'_, B> {
        self.call(uneven(Request::new(Collective::AllGather), counts), buffers)
    }

    /// Gives `root` all ranks' shares. The other ranks' outputs are not used, and may be empty.
    pub fn gather<B: Buffers>(&self, buffers: B, root: Rank) -> Call<'_, B> {
        self.call(rooted(Collective::Gather, root), buffers)
    }

    /// [`Group::gather`] with `counts[rank]` elements in each share. A rank other than `root` that does
    /// not know the counts can call `gather`.
    pub fn gather_v<B: Buffers>(&self, buffers: B, counts: &[usize], root: Rank) -> Call<'_, B> {
        self.call(uneven(rooted(Collective::Gather, root), counts), buffers)
    }

    /// Gives each rank its share of `root`'s elements. The other ranks' inputs are not used, and may be
    /// empty.
    pub fn scatter<B: Buffers>(&self, buffers: B, root: Rank) -> Call<'_, B> {
        self.call(rooted(Collective::Scatter, root), buffers)
    }

    /// [`Group::scatter`] with `counts[rank]` elements in each share. A rank other than `root` that does
    /// not know the counts can call `scatter`.
    pub fn scatter_v<B: Buffers>(&self, buffers: B, counts: &[usize], root: Rank) -> Call<'_, B> {
        self.call(uneven(rooted(Collective::Scatter, root), counts), buffers)
    }

    /// Sends share `r` of the input to rank `r`, and puts what rank `r` sent in share `r` of the output.
    /// The shares are all of one length.
    pub fn all_to_all<B: Buffers>(&self, buffers: B) -> Call<'_, B> {
        self.call(Request::new(Collective::AllToAll), buffers)
    }

    /// [`Group::all_to_all`] with the elements that this rank sends to, and receives from, each rank. In
    /// place, the two must be equal.
    pub fn all_to_all_v<B: Buffers>(
        &self,
        buffers: B,
        send_counts: &[usize],
        receive_counts: &[usize],
    ) -> Call<'_, B> {
        let request =
            Request { receive_counts: Some(receive_counts.to_vec()), ..Request::new(Collective::AllToAll) };
        self.call(uneven(request, send_counts), buffers)
    }

    /// Ends when every rank has begun it.
    pub fn barrier(&self) -> Call<'_, Vec<u8>> {
        self.call(Request::new(Collective::Barrier), Vec::new())
    }

    /// Sends a message to another rank. A large one waits for its receive.
    pub fn send<B: Buffer>(&self, buffer: B, to: Rank, tag: u32) -> Call<'_, B> {
        self.call(Request { tag, ..rooted(Collective::Send, to) }, buffer)
    }

    /// Receives the earliest message with this tag from a rank, or with `None` from any: [`source`](crate::Stats::source)
    /// says which. It must have the buffer's type and length.
    pub fn receive<B: Buffer>(&self, buffer: B, from: impl Into<Option<Rank>>, tag: u32) -> Call<'_, B> {
        self.call(Request { tag, root: from.into(), ..Request::new(Collective::Receive) }, buffer)
    }

    /// Combines this rank's own [`Replicas`](crate::memory::Replicas) into `target`, on any device or the host. No
    /// other rank takes part. One source is copied as it is, unless the operation scales it.
    pub fn reduce_local<S: Buffer, T: Buffer>(
        &self,
        mut sources: S,
        target: T,
        op: impl Into<Operator>,
    ) -> Call<'_, (S, T)> {
        let operator = op.into();
        let mut memories = Memories::new();
        let is_single = sources.lend(&mut memories).is_ok()
            && matches!(&memories[..], [only] if Kernel::new(only.dtype(), &operator).is_ok());
        drop(memories);
        if is_single && !matches!(operator, Operator::BuiltIn(Op::ScaledSum(_))) {
            return self.broadcast_local(sources, target);
        }
        Call::new(&self.driver, &self.alone, reducing(Collective::AllReduce, operator), (sources, target))
    }

    /// Copies `source` to this rank's own `targets`, on any devices or the host. No other rank takes part.
    pub fn broadcast_local<S: Buffer, T: Buffer>(&self, source: S, targets: T) -> Call<'_, (S, T)> {
        self.copy_local((source, targets))
    }

    pub(crate) fn copy_local<B: Buffers>(&self, buffers: B) -> Call<'_, B> {
        Call::new(&self.driver, &self.alone, rooted(Collective::Broadcast, 0), buffers)
    }

    /// A collective that gives each rank the sub-group of those with its `colour`, ordered by `key`.
    pub async fn split(&self, colour: i64, key: i64) -> Result<Self> {
        let mut choices = vec![[colour, key]; self.size()];
        let stats = self.all_gather(choices.as_flattened_mut()).await?;
        let team = Arc::new(self.team.split(stats.call, &choices));
        Ok(Self { team, is_whole: false, ..self.clone() })
    }

    /// The sub-group of `ranks`, in that order. Only they call this.
    pub fn subgroup(&self, name: &str, ranks: &[Rank]) -> Result<Self> {
        let team = Arc::new(self.team.subset(name, ranks).map_err(Error::Refused)?);
        Ok(Self { team, is_whole: false, ..self.clone() })
    }

    /// Ends the whole group, with an error that names this rank and `cause`. Returns the group's error.
    pub fn abort(&self, cause: impl fmt::Display) -> Error {
        self.driver.update(|node| node.abort(&cause.to_string()))
    }

    /// Leaves, and returns the group's failure if it has one. On a sub-group it only drops the handle.
    pub async fn close(self) -> Result<()> {
        if !self.is_whole {
            return Ok(());
        }
        self.driver.close().await.map_or(Ok(()), |(error, _)| Err(error))
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Group(rank {} of {})", self.rank(), self.size())
    }
}

fn reducing(collective: Collective, op: impl Into<Operator>) -> Request {
    Request { operator: Some(op.into()), ..Request::new(collective) }
}

fn rooted(collective: Collective, root: Rank) -> Request {
    Request { root: Some(root), ..Request::new(collective) }
}

fn uneven(request: Request, counts: &[usize]) -> Request {
    Request { counts: Some(counts.to_vec()), ..request }
}
