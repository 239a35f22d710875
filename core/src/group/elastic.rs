//! A group whose members come and go.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::handle::Group;
use crate::arithmetic::Operator;
use crate::memory::{Buffer, Buffers, Draft, State};
use crate::wire::Member;
use crate::{Collective, Driver, Error, Rank, Request, Result, Stats};

/// An elastic group on any driver. `webccl::Elastic` adds the ways to join one.
pub struct Elastic {
    group: Group,
    /// Whether a `sync` in this epoch has given every member the state.
    is_synced: bool,
    steps: u64,
    /// Where a call in place keeps its result until all agree.
    scratch: Vec<u8>,
}

/// What an elastic all-reduce did. It is the same on every member, but for the statistics.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reduced {
    /// The statistics of the attempt that the members agreed on.
    pub stats: Stats,
    /// The members whose inputs are in the result.
    pub contributors: Vec<Member>,
}

/// What [`Elastic::sync`] did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Synced {
    /// The members that were given the state. The first time, all founders but the source.
    pub newcomers: Vec<Member>,
}

/// Takes this rank out of the group if a call is dropped half-way, since the rank then no longer knows what
/// the others have agreed on.
struct QuitOnDrop(Option<Arc<dyn Driver>>);

impl Drop for QuitOnDrop {
    fn drop(&mut self) {
        if let Some(driver) = &self.0 {
            driver.update(|node| node.quit("it dropped an elastic call before the call had ended"));
        }
    }
}

impl QuitOnDrop {
    async fn guard<T>(driver: Arc<dyn Driver>, call: impl Future<Output = T>) -> T {
        let mut guard = Self(Some(driver));
        let result = call.await;
        guard.0 = None;
        result
    }
}

impl Elastic {
    /// The elastic group of a driver's node, once this rank is in it.
    pub async fn on(driver: Arc<dyn Driver>, deadline: Option<Duration>) -> Result<Self> {
        let group = Group::on(driver, deadline).await?;
        Ok(Self { is_synced: false, steps: group.formed.steps, group, scratch: Vec::new() })
    }

    /// The present membership.
    pub fn group(&self) -> &Group {
        &self.group
    }

    /// The all-reduces that the group has agreed on, counted on from its source's `Settings::steps`.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// From now on, a member that keeps this one waiting for longer is dropped.
    pub fn set_deadline(&mut self, deadline: Option<Duration>) {
        self.group.set_deadline(deadline);
    }

    /// Admits those who wait to join, and gives them the oldest member's `state`. Other members'
    /// is not touched. Below the minimum size it waits for newcomers. A [`Fused`](crate::memory::Fused) list may mix
    /// types and devices here.
    ///
    /// The first time, the founders get the state of the one that set `Settings::source`, or else of one that
    /// claimed rank 0. With neither, or with several sources, it fails unless those states are the same.
    pub async fn sync(&mut self, mut state: impl Buffer) -> Result<Synced> {
        QuitOnDrop::guard(self.group.driver.clone(), self.try_sync(&mut state)).await
    }

    /// Combines all members' elements, or none. If members are lost on the way, it tries again with the
    /// rest. On an error, every member has the error and still has its input.
    pub async fn all_reduce(
        &mut self,
        mut buffers: impl Buffers,
        op: impl Into<Operator>,
    ) -> Result<Reduced> {
        let request = Request { operator: Some(op.into()), ..Request::new(Collective::AllReduce) };
        self.all_reduce_as(request, &mut buffers).await
    }

    /// [`Elastic::all_reduce`], described as data.
    pub async fn all_reduce_as(&mut self, request: Request, buffers: &mut dyn Buffers) -> Result<Reduced> {
        let request = Request { collective: Collective::AllReduce, ..request };
        QuitOnDrop::guard(self.group.driver.clone(), self.try_all_reduce(request, buffers)).await
    }

    /// Leaves. The others go on without this rank.
    pub async fn close(self) -> Result<()> {
        self.group.close().await
    }

    async fn try_sync(&mut self, state: &mut dyn Buffer) -> Result<Synced> {
        let (mut state, mut synced) = (State::new(state).map_err(Error::Refused)?, Synced::default());
        let Group { driver, formed, .. } = &self.group;
        let may_be_replaced = !self.is_synced && formed.entries[formed.rank].lacks_state;
        driver.with_node(|node| state.claim(node.order(), may_be_replaced));
        loop {
            let (group, is_first) = (&self.group, !self.is_synced && !self.group.formed.has_synced);
            let lacks_state = |rank: &Rank| !self.is_synced && group.formed.entries[*rank].lacks_state;
            let (newcomers, holders): (Vec<_>, Vec<_>) = (0..group.size()).partition(lacks_state);
            let Some(&source) = holders.first() else {
                let cause = "a founder that held the group's state has gone before the first sync";
                return Err(group.driver.update(|node| node.drop_out(cause)));
            };
            let is_newcomer = lacks_state(&group.rank());
            if is_newcomer {
                state.check_writable().map_err(Error::Refused)?;
                state.size_copy(&mut self.scratch).map_err(|cause| group.quit(&cause))?;
            }
            let attempt = async {
                group
                    .call(Request { is_sync: true, ..Request::new(Collective::Barrier) }, Vec::<u8>::new())
                    .await?;
                if is_first && holders.len() > 1 {
                    group.compare(&mut state, &holders).await?;
                }
                if !newcomers.is_empty() {
                    group.transfer(&mut state, &mut self.scratch, source, &newcomers).await?;
                }
                Ok(())
            };
            if let Some(((), admits)) = group.agree(attempt.await, true).await? {
                if is_newcomer {
                    group
                        .copy_all(state.write(&mut self.scratch).map_err(|cause| group.quit(&cause))?)
                        .await?;
                }
                let served = (0..group.size())
                    .filter(|rank| if is_first { *rank != source } else { lacks_state(rank) });
                synced.newcomers.extend(served.map(|rank| group.formed.entries[rank].member.clone()));
                self.is_synced = true;
                if !admits {
                    return Ok(synced);
                }
            }
            self.regroup().await?;
        }
    }

    async fn try_all_reduce(&mut self, request: Request, buffers: &mut dyn Buffers) -> Result<Reduced> {
        let claim = self.group.driver.with_node(|node| Draft::claim_for(node.order(), buffers));
        loop {
            let group = &self.group;
            if let Some(min_size) = group.formed.min_size.filter(|&min_size| group.size() < min_size) {
                return Err(Error::TooFew { size: group.size(), min_size });
            }
            let mut draft =
                Draft::new(buffers, &mut self.scratch, claim.as_ref()).map_err(|cause| group.quit(&cause))?;
            let attempt = group.call(request.clone(), draft.attempt()).await;
            if let Some((stats, _)) = group.agree(attempt, false).await? {
                group.copy_all(draft.publish()).await?;
                self.steps += 1;
                return Ok(Reduced { stats, contributors: group.roster() });
            }
            self.regroup().await?;
        }
    }

    /// Moves to the next epoch. The hub tells all members why the last one ended, so all try again or all fail.
    async fn regroup(&mut self) -> Result<()> {
        self.group = self.group.next_epoch().await?;
        self.is_synced = false;
        self.group.formed.cause.clone().filter(|cause| !cause.is_churn()).map_or(Ok(()), Err)
    }
}

impl Group {
    /// Votes on an attempt. If it succeeded on every member, returns this member's value and whether newcomers
    /// are to be admitted.
    async fn agree<T>(&self, attempt: Result<T>, is_sync: bool) -> Result<Option<(T, bool)>> {
        match attempt {
            Err(own @ (Error::Refused(_) | Error::Dropped(_))) => Err(own),
            Err(_) => Ok(None),
            Ok(value) => {
                self.driver.update(|node| node.vote(is_sync, self.deadline));
                Ok(self.driver.until(|node, waker| node.poll_vote(waker)).await.map(|admits| (value, admits)))
            }
        }
    }
}

impl fmt::Debug for Elastic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Elastic({:?})", self.group)
    }
}
