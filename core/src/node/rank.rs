//! A node, and what a caller can ask of it.

use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::epoch::{Epoch, Failure, Health};
use super::membership::{HubConnection, Membership, Phase};
use super::outcomes::Outcomes;
use super::watchdog::{Watchdog, check_deadlines};
use crate::executor::Planned;
use crate::membership::{HubConfig, ticks_past};
use crate::memory::{Buffers, Order, OwnedBuffers};
use crate::meter::Meter;
use crate::plan::{Choices, Measurement, Traffic};
use crate::wire::{Entry, Joining, LinkKind, Member, ToHub, Welcome};
use crate::{CallId, Clock, Collective, Error, Outcome, Rank, ReducedOn, Request, Result, Team, Waits};

/// One rank. Drivers feed it frames, hub messages and ticks, call [`Node::advance`], and carry out what
/// [`Node::poll_action`] yields.
pub struct Node {
    pub(super) membership: Membership,
    pub(super) epoch: Epoch,
    pub(super) outcomes: Outcomes,
    pub(super) watchdog: Watchdog,
    /// Forces where GPU buffers are reduced.
    kernels: Option<ReducedOn>,
}

impl Node {
    /// A rank that is a whole group, and has no hub.
    pub fn alone(joining: Joining, kernels: Option<ReducedOn>, clock: Clock) -> Self {
        let Joining { name, preferences, min_size, steps, .. } = joining;
        let entries = Arc::new([Entry { member: Member { id: 0, name }, ..Entry::default() }]);
        let patience = HubConfig::new(1).patience;
        let group = Welcome { entries, preferences, patience, min_size, steps, ..Welcome::default() };
        Self {
            membership: Membership::alone(),
            epoch: Epoch::new(group, kernels, Meter::new(clock)),
            outcomes: Outcomes::default(),
            watchdog: Watchdog::default(),
            kernels,
        }
    }

    /// A rank that has joined a hub, and waits for the group to form. `kernels` forces where GPU buffers
    /// are reduced.
    pub fn joining(kernels: Option<ReducedOn>, clock: Clock) -> Self {
        Self { membership: Membership::joining(), ..Self::alone(Joining::default(), kernels, clock) }
    }

    /// Orders this rank's calls among those of the other nodes that have `order`. When one of theirs ends and
    /// lets one of this node's go on, `driver` is woken, and must give the node a turn.
    pub fn share_order(&mut self, order: Arc<Order>, driver: Waker) {
        self.epoch.executor.share_order(order, driver);
    }

    /// The order in which this rank's calls claim their memory.
    pub(crate) fn order(&self) -> &Arc<Order> {
        &self.epoch.executor.order
    }

    /// Changes the epoch, and passes the calls that have thereby ended on to their callers.
    pub(super) fn change<T>(&mut self, change: impl FnOnce(&mut Epoch, &mut Membership) -> T) -> T {
        let result = change(&mut self.epoch, &mut self.membership);
        self.outcomes.collect(&mut self.epoch.executor);
        result
    }

    /// The present membership.
    pub fn group(&self) -> &Welcome {
        &self.epoch.group
    }

    /// This rank's number in the whole group.
    pub fn rank(&self) -> Rank {
        self.epoch.group.rank
    }

    /// What carries the link to each rank, or would if a call needed it. `None` stands for this rank.
    pub fn link_kinds(&self) -> Vec<Option<LinkKind>> {
        self.epoch.router.kinds(&self.epoch.group)
    }

    /// Plans by these from now on. Every rank must be given the same, before its first call.
    pub fn learn(&mut self, measurements: &[Measurement]) {
        self.epoch.executor.learn(measurements);
    }

    pub(crate) fn now(&mut self) -> Duration {
        (self.epoch.executor.meter().clock)()
    }

    /// How long this rank has waited for a peer in this epoch.
    pub fn waits(&mut self, peer: Rank) -> Waits {
        self.epoch.executor.meter().waits.get(peer).copied().unwrap_or_default()
    }

    /// Who sent to whom in a collective that was planned like this.
    pub fn traffic(
        &self,
        team: &Team,
        collective: Collective,
        root: Rank,
        choices: Choices,
    ) -> Option<Traffic> {
        (team.epoch == self.epoch.group.epoch)
            .then(|| self.epoch.executor.planner.traffic(team, collective, root, choices))?
    }
}

/// Calls.
impl Node {
    /// Starts a call that borrows its buffers. It moves only in turns to which they are lent.
    pub fn begin(&mut self, team: &Arc<Team>, request: &Request, buffers: &mut dyn Buffers) -> CallId {
        let id = self.outcomes.next_id();
        let planned = self.plan(id, team, request, buffers);
        self.start(id, team, request, planned, None)
    }

    /// Starts a call that owns its buffers, and so can move in any turn.
    pub fn begin_owned(
        &mut self,
        team: &Arc<Team>,
        request: &Request,
        mut buffers: Box<dyn OwnedBuffers>,
    ) -> CallId {
        let id = self.outcomes.next_id();
        let planned = self.plan(id, team, request, &mut *buffers);
        self.start(id, team, request, planned, Some(buffers))
    }

    fn plan(
        &mut self,
        id: CallId,
        team: &Arc<Team>,
        request: &Request,
        buffers: &mut dyn Buffers,
    ) -> Result<Planned> {
        let is_working = self.membership.phase == Phase::Working;
        match self.epoch.failure() {
            _ if team.epoch != self.epoch.group.epoch => Err(outdated()),
            Some(failure) if team.id != Team::ALONE || !is_working => Err(failure.error.clone()),
            _ if !is_working => Err(Error::Closed),
            _ => self.epoch.executor.plan(id, team, request, buffers).map_err(Error::Refused),
        }
    }

    fn start(
        &mut self,
        id: CallId,
        team: &Arc<Team>,
        request: &Request,
        planned: Result<Planned>,
        buffers: Option<Box<dyn OwnedBuffers>>,
    ) -> CallId {
        match planned {
            Ok(planned) => self.epoch.executor.start(id, team, request, planned, buffers),
            Err(error) => self.outcomes.insert(id, Outcome { result: Err(error), buffers }),
        }
        self.watchdog.quiet_ticks = 0;
        self.change(|epoch, membership| epoch.note_call(team, id, membership));
        id
    }

    /// Takes a call's outcome, if it has ended.
    pub fn take_outcome(&mut self, id: CallId) -> Option<Outcome> {
        let outcome = self.outcomes.take(id)?;
        if let (Err(error), Health::Failed(failure)) = (&outcome.result, &mut self.epoch.health) {
            failure.is_seen |= *error == failure.error;
        }
        Some(outcome)
    }

    /// [`Node::take_outcome`], or else [`Node::watch`].
    pub fn poll_outcome(&mut self, id: CallId, waker: &Waker) -> Poll<Outcome> {
        self.take_or_watch(id, waker, true)
    }

    /// [`Node::poll_outcome`] for a caller that has other things to do, and so is not taken to be blocked.
    pub fn poll_idle(&mut self, id: CallId, waker: &Waker) -> Poll<Outcome> {
        self.take_or_watch(id, waker, false)
    }

    fn take_or_watch(&mut self, id: CallId, waker: &Waker, is_blocked: bool) -> Poll<Outcome> {
        let outcome = self.take_outcome(id);
        if outcome.is_none() {
            self.outcomes.watch(id, waker, is_blocked);
        }
        outcome.map_or(Poll::Pending, Poll::Ready)
    }

    /// Wakes `waker` when the call has ended or, if it borrows its buffers, is able to move.
    pub fn watch(&mut self, id: CallId, waker: &Waker) {
        self.outcomes.watch(id, waker, true);
    }

    /// The caller has dropped a call without taking its outcome.
    pub fn abandon(&mut self, id: CallId) {
        if self.outcomes.take(id).is_none() {
            self.abort_unseen("it dropped a call before the call had ended");
            self.outcomes.take(id);
        }
    }

    /// Treats a call as having just missed a deadline, for callers who count the time in a way of their own.
    pub fn time_out(&mut self, id: CallId, after: Duration) {
        if let Some(call) = self.epoch.executor.calls_mut().find(|call| call.progress.id == id) {
            call.deadline = Some(after);
            call.age = ticks_past(after);
        }
        self.change(check_deadlines);
    }

    /// From now on, two rules are those that torch's users expect. A receive whose sender has left fails alone, and
    /// the group goes on. A collective's deadline starts again whenever an earlier one of its group ends.
    pub fn follow_torch(&mut self) {
        self.epoch.follows_torch = true;
    }

    /// Ends the receives that have no message with [`Error::Closed`], so that they do not hold up closing.
    pub fn withdraw_receives(&mut self) {
        self.change(|Epoch { executor, .. }, _| {
            let keys: Vec<_> = executor.calls().map(|call| call.progress.key).collect();
            keys.into_iter().for_each(|key| executor.withdraw(key, &Error::Closed));
        });
    }
}

/// Failing, forming anew and leaving.
impl Node {
    /// Ends the epoch on every rank, unless an earlier error has.
    pub fn fail(&mut self, error: Error) {
        self.change(|epoch, membership| epoch.fail(error, membership));
    }

    /// Ends the group with an error that blames this rank.
    pub fn abort(&mut self, cause: &str) -> Error {
        self.fail(Error::RankFailed { rank: self.rank(), cause: cause.into() });
        self.epoch.set_seen(true);
        self.epoch.failure().map_or(Error::Closed, |failure| failure.error.clone())
    }

    /// Ends the group and the local calls, for a mistake that no call can return.
    fn abort_unseen(&mut self, cause: &str) {
        self.abort(cause);
        self.change(|epoch, _| epoch.fail_local_calls());
        self.epoch.set_seen(false);
    }

    /// The whole group, once it has formed or formed anew.
    pub fn poll_formed(&mut self, waker: &Waker) -> Poll<Result<(Arc<Team>, Welcome)>> {
        Poll::Ready(match (self.membership.phase, self.membership.ending()) {
            (Phase::Joining, Some(error)) => {
                self.epoch.set_seen(true);
                Err(error.clone())
            }
            (Phase::Joining, None) => return self.membership.wait(waker),
            (Phase::Working, _) => Ok((self.epoch.team.clone(), self.epoch.group.clone())),
            (Phase::Closing | Phase::Leaving, _) => Err(Error::Closed),
        })
    }

    /// Only one caller gets a handle to an epoch, as making it may take calls with the other ranks.
    pub fn claim_epoch(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.epoch.has_handle, true) { Err(outdated()) } else { Ok(()) }
    }

    /// Gives up the epoch of `team`, and asks for a place in the next. Follow with [`Node::poll_formed`].
    pub fn regroup(&mut self, team: &Team, deadline: Option<Duration>) {
        if self.membership.phase != Phase::Working || team.epoch != self.epoch.group.epoch {
            return;
        }
        self.change(|epoch, membership| {
            epoch.send_spans(membership);
            membership.tell(ToHub::Regroup { deadline });
            membership.phase = Phase::Joining;
            if epoch.failure().is_none() {
                epoch.health =
                    Health::Failed(Failure { error: outdated(), is_seen: true, is_confirmed: false });
            }
            epoch.set_seen(true);
            epoch.fail_local_calls();
        });
        if matches!(self.membership.hub, HubConnection::None) {
            self.enter_epoch(Welcome { epoch: team.epoch + 1, ..self.epoch.group.clone() });
        }
    }

    pub(super) fn enter_epoch(&mut self, mut group: Welcome) {
        let old = &mut self.epoch.executor;
        group.cause = group.cause.map(|cause| cause.with_history(&old.ledger.history(old.rank)));
        let meter = old.meter().renewed(&group);
        let mut epoch = Epoch::new(group, self.kernels, meter);
        epoch.executor.share_order(old.order.clone(), old.driver().clone());
        self.epoch = epoch;
        self.watchdog = Watchdog::default();
        self.membership.phase = Phase::Working;
        self.membership.wake();
        self.epoch.ask_time(&mut self.membership);
    }

    /// Says that this rank has the result of an all-or-nothing call. Follow with [`Node::poll_vote`].
    pub fn vote(&mut self, is_sync: bool, deadline: Option<Duration>) {
        let is_sound = self.epoch.failure().is_none();
        // A group of one agrees with itself.
        self.epoch.commit = (is_sound && !self.membership.has_hub()).then_some(false);
        if is_sound {
            self.membership.tell(ToHub::Vote { is_sync, deadline });
        }
    }

    /// If all ranks have the result, whether they now admit newcomers. Only the hub's word counts, since
    /// the others may have heard it whatever has happened to this rank meanwhile.
    pub fn poll_vote(&mut self, waker: &Waker) -> Poll<Option<bool>> {
        if self.epoch.commit.is_none() && self.expects_hub() {
            return self.membership.wait(waker);
        }
        Poll::Ready(self.epoch.commit.take())
    }

    /// Whether the hub may have more to say about this epoch.
    fn expects_hub(&self) -> bool {
        self.membership.has_hub() && !self.epoch.failure().is_some_and(|failure| failure.is_confirmed)
    }

    /// Leaves an elastic group with which this rank is out of step.
    pub fn quit(&mut self, cause: &str) -> Error {
        let error = Error::RankFailed { rank: self.rank(), cause: cause.into() };
        self.membership.quit(cause);
        self.end(error.clone(), false);
        error
    }

    /// Leaves an elastic group whose state this rank cannot get. The caller must show the error.
    pub fn drop_out(&mut self, cause: &str) -> Error {
        self.membership.quit(cause);
        self.end(Error::Dropped(cause.into()), false);
        self.epoch.set_seen(true);
        Error::Dropped(cause.into())
    }

    /// This rank is in the group no more.
    pub(super) fn end(&mut self, error: Error, was_done: bool) {
        if self.membership.ending().is_none() {
            self.membership.hub = HubConnection::Ended { error: error.clone(), was_done };
        }
        match &mut self.epoch.health {
            // What ended the epoch before is no longer why this rank has no group.
            Health::Failed(failure) if self.membership.phase == Phase::Joining => {
                failure.error = error.with_history(&self.epoch.executor.ledger.history(self.epoch.group.rank))
            }
            _ => self.fail(error),
        }
        self.membership.wake();
    }

    /// Starts to leave the group, once the background calls have ended.
    pub fn close(&mut self) {
        match self.membership.phase {
            Phase::Joining => {
                if self.membership.has_hub() {
                    self.membership.hub = HubConnection::None;
                }
                self.membership.phase = Phase::Leaving;
                self.membership.wake();
            }
            Phase::Working => {
                if self.epoch.executor.unfinished() > self.epoch.executor.background() {
                    self.abort_unseen("it closed the group during a call");
                }
                self.membership.phase = Phase::Closing;
            }
            Phase::Closing | Phase::Leaving => {}
        }
    }

    /// Ready when the links may be closed, with the group's failure and whether the caller has seen it.
    pub fn poll_closed(&mut self, waker: &Waker) -> Poll<Option<(Error, bool)>> {
        if self.membership.phase != Phase::Leaving || self.expects_hub() {
            return self.membership.wait(waker);
        }
        let Health::Failed(Failure { error, is_seen, .. }) = &mut self.epoch.health else {
            return Poll::Ready(None);
        };
        let is_harmless = match self.membership.hub {
            HubConnection::Ended { was_done, .. } => was_done,
            // A member that leaves an elastic group need not care what becomes of the others.
            _ => {
                self.epoch.group.min_size.is_some()
                    && (error.is_churn() || matches!(error, Error::Deadline { .. }))
            }
        };
        Poll::Ready((!is_harmless).then(|| (error.clone(), std::mem::replace(is_seen, true))))
    }
}

fn outdated() -> Error {
    Error::Refused("the group has formed anew, and this handle is from before".into())
}
