//! One rank's whole state, as its driver sees it. This file has its calls.

mod action;
mod links;
mod membership;
mod router;
mod waiting;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

pub use self::action::Action;
use self::router::Router;
use crate::executor::{Executor, Fault, Leaver, Ordering, Planned};
use crate::membership::HubConfig;
use crate::memory::{Buffers, OwnedBuffers, Usage};
use crate::meter::Meter;
use crate::plan::{Choices, Measurement, Network, Planner, Routes};
use crate::wire::{Answer, Entry, Joining, Member, ToHub, Welcome};
use crate::{
    CallId, Claim, Clock, Collective, Error, Links, Order, Outcome, Rank, ReducedOn, Request, Result, Team,
    Turn, Waits,
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// Waiting for the first epoch, or for the next.
    Joining,
    Working,
    /// Background calls are ending.
    Closing,
    /// The other ranks are checking this one's farewell.
    Leaving,
}

/// One rank. Drivers feed it frames, hub messages and ticks, call [`Node::advance`], and carry out what
/// [`Node::poll_action`] yields.
pub struct Node {
    group: Welcome,
    team: Arc<Team>,
    is_claimed: bool,
    has_hub: bool,
    kernels: Option<ReducedOn>,
    executor: Executor,
    phase: Phase,
    /// A peer made another call. Nothing moves until the hub has named all who did.
    is_disputed: bool,
    failure: Option<Error>,
    /// Whether the hub has said that the epoch has failed.
    is_epoch_over: bool,
    /// Why this rank cannot regroup.
    ending: Option<Error>,
    /// The hub's answer to a vote.
    commit: Option<bool>,
    /// Whether the caller has seen the failure, or need not.
    is_failure_known: bool,
    is_done_without_hub: bool,
    may_receives_lapse: bool,
    last_call: CallId,
    outcomes: BTreeMap<CallId, Outcome>,
    watchers: BTreeMap<CallId, Watcher>,
    /// Those who wait for the hub.
    hub_wakers: Vec<Waker>,
    actions: VecDeque<Action>,
    router: Router,
    /// Calls that the hub has asked about, and that this rank has yet to make.
    asked: BTreeSet<(u64, u64)>,
    /// The ranks that have left, and those of them that this rank has yet to release.
    leavers: BTreeMap<Rank, Leaver>,
    held: Vec<Rank>,
    /// How long the hub may be silent, once it has said so, and for how long it has been.
    timeout: Option<Duration>,
    silent_ticks: u32,
    ticks: u32,
    /// Ticks since a call last began or moved.
    quiet_ticks: u32,
    /// The tick of the last line on standard error.
    last_line: Option<u32>,
}

/// Whoever wants to hear of a call.
struct Watcher {
    waker: Waker,
    /// Whether the caller does nothing else meanwhile, as far as the driver can tell.
    awaits: bool,
}

impl Node {
    /// A rank that is a whole group, and has no hub.
    pub fn alone(
        Joining { name, preferences, min_size, steps, .. }: Joining,
        kernels: Option<ReducedOn>,
        clock: Clock,
    ) -> Self {
        let entries = Arc::new([Entry { member: Member { id: 0, name }, ..Entry::default() }]);
        let patience = HubConfig::new(1).patience;
        Self::of(
            Welcome { entries, preferences, patience, min_size, steps, ..Welcome::default() },
            kernels,
            Meter::new(clock),
        )
    }

    /// A rank that has joined a hub, and waits for the group to form. `kernels` forces where GPU buffers
    /// are reduced.
    pub fn joining(kernels: Option<ReducedOn>, clock: Clock) -> Self {
        Self { has_hub: true, phase: Phase::Joining, ..Self::alone(Joining::default(), kernels, clock) }
    }

    fn of(group: Welcome, kernels: Option<ReducedOn>, meter: Meter) -> Self {
        let (rank, size) = (group.rank, group.entries.len());
        let planner = Planner::new(Network::new(group.preferences, &group.entries), kernels);
        Self {
            team: Arc::new(Team::whole(group.epoch, rank, size)),
            is_claimed: false,
            has_hub: false,
            kernels,
            executor: Executor::new(rank, size, group.epoch, planner, meter),
            group,
            phase: Phase::Working,
            is_disputed: false,
            failure: None,
            is_epoch_over: false,
            ending: None,
            commit: None,
            is_failure_known: false,
            is_done_without_hub: false,
            may_receives_lapse: false,
            last_call: CallId(0),
            outcomes: BTreeMap::new(),
            watchers: BTreeMap::new(),
            hub_wakers: Vec::new(),
            actions: VecDeque::new(),
            router: Router::default(),
            asked: BTreeSet::new(),
            leavers: BTreeMap::new(),
            held: Vec::new(),
            timeout: None,
            silent_ticks: 0,
            ticks: 0,
            quiet_ticks: 0,
            last_line: None,
        }
    }

    /// Orders this rank's calls among those of the other nodes that have `order`. When one of theirs ends and
    /// lets one of this node's go on, `driver` is woken, and must give the node a turn.
    pub fn share_order(&mut self, order: Arc<Order>, driver: Waker) {
        self.executor.ordering = Ordering { order, driver };
    }

    /// This rank's number in the whole group.
    pub fn rank(&self) -> Rank {
        self.group.rank
    }

    fn wait<T>(&mut self, waker: &Waker) -> Poll<T> {
        if !self.hub_wakers.iter().any(|known| known.will_wake(waker)) {
            self.hub_wakers.push(waker.clone());
        }
        Poll::Pending
    }

    fn wake(&mut self) {
        self.hub_wakers.drain(..).for_each(Waker::wake);
    }

    /// Plans by these from now on. Every rank must be given the same, before its first call.
    pub fn learn(&mut self, measurements: &[Measurement]) {
        self.executor.learn(measurements);
    }

    pub(crate) fn now(&mut self) -> Duration {
        (self.executor.meter().clock)()
    }

    /// How long this rank has waited for a peer in this epoch.
    pub fn waits(&mut self, peer: Rank) -> Waits {
        self.executor.meter().waits.get(peer).copied().unwrap_or_default()
    }

    /// Who sent to whom in a collective that was planned like this.
    pub fn routes(
        &self,
        team: &Team,
        collective: Collective,
        root: Rank,
        choices: Choices,
    ) -> Option<Routes> {
        (team.epoch == self.group.epoch)
            .then(|| self.executor.planner.routes(team, collective, root, choices))?
    }

    /// A place in the order for several calls that count as one, unless they can share no memory with others.
    pub(crate) fn claim(&self, usage: Usage) -> Option<Claim> {
        (!usage.is_empty()).then(|| self.executor.ordering.order.claim(usage, false))
    }

    /// Starts a call that borrows its buffers. It moves only in turns to which they are lent.
    pub fn begin(&mut self, team: &Arc<Team>, request: &Request, buffers: &mut dyn Buffers) -> CallId {
        let planned = self.plan(team, request, buffers);
        self.start(team, request, planned, None)
    }

    /// Starts a call that owns its buffers. It moves in every turn.
    pub fn begin_owned(
        &mut self,
        team: &Arc<Team>,
        request: &Request,
        mut buffers: Box<dyn OwnedBuffers>,
    ) -> CallId {
        let planned = self.plan(team, request, &mut *buffers);
        self.start(team, request, planned, Some(buffers))
    }

    fn plan(&mut self, team: &Arc<Team>, request: &Request, buffers: &mut dyn Buffers) -> Result<Planned> {
        self.last_call.0 += 1;
        match &self.failure {
            _ if team.epoch != self.group.epoch => Err(Self::outdated()),
            Some(error) if team.id != Team::ALONE || self.phase != Phase::Working => Err(error.clone()),
            _ if self.phase != Phase::Working => Err(Error::Closed),
            _ => self.executor.plan(self.last_call, team, request, buffers).map_err(Error::Refused),
        }
    }

    fn start(
        &mut self,
        team: &Arc<Team>,
        request: &Request,
        planned: Result<Planned>,
        buffers: Option<Box<dyn OwnedBuffers>>,
    ) -> CallId {
        let id = self.last_call;
        match planned {
            Ok(planned) => self.executor.start(id, team, request, planned, buffers),
            Err(error) => drop(self.outcomes.insert(id, Outcome { result: Err(error), buffers })),
        }
        self.quiet_ticks = 0;
        self.answer_hub(team.id);
        self.check_leavers(team.id, id);
        id
    }

    /// Takes a call's outcome, if it has ended.
    pub fn take_outcome(&mut self, id: CallId) -> Option<Outcome> {
        let outcome = self.outcomes.remove(&id)?;
        self.is_failure_known |=
            outcome.result.as_ref().is_err_and(|error| Some(error) == self.failure.as_ref());
        Some(outcome)
    }

    /// [`Node::take_outcome`], or else [`Node::watch`].
    pub fn poll_outcome(&mut self, id: CallId, waker: &Waker) -> Poll<Outcome> {
        let outcome = self.take_outcome(id);
        if outcome.is_none() {
            self.watch(id, waker);
        }
        outcome.map_or(Poll::Pending, Poll::Ready)
    }

    /// [`Node::poll_outcome`] for a caller that has other things to do, and so is not taken to be blocked.
    pub fn poll_idle(&mut self, id: CallId, waker: &Waker) -> Poll<Outcome> {
        let poll = self.poll_outcome(id, waker);
        self.watchers.entry(id).and_modify(|watcher| watcher.awaits = false);
        poll
    }

    /// Wakes `waker` when the call has ended or, if it borrows its buffers, is able to move.
    pub fn watch(&mut self, id: CallId, waker: &Waker) {
        self.watchers.insert(id, Watcher { waker: waker.clone(), awaits: true });
    }

    /// The caller has dropped a call without taking its outcome.
    pub fn abandon(&mut self, id: CallId) {
        if !self.outcomes.contains_key(&id) {
            self.abort("it dropped a call before the call had ended");
            self.fail_local_calls();
            self.is_failure_known = false;
        }
        self.outcomes.remove(&id);
    }

    /// Ends the group with an error that blames this rank.
    pub fn abort(&mut self, cause: &str) -> Error {
        self.fail(Error::RankFailed { rank: self.rank(), cause: cause.into() });
        self.is_failure_known = true;
        self.failure.clone().unwrap_or(Error::Closed)
    }

    fn tell(&mut self, message: ToHub) {
        if self.has_hub && self.phase != Phase::Joining {
            self.actions.push_back(Action::Tell(message));
        }
    }

    /// Ends the epoch on every rank, unless an earlier error has.
    pub fn fail(&mut self, error: Error) {
        if self.failure.is_none() {
            self.tell(ToHub::Fail(error.clone()));
            self.executor.fail(self.failure.insert(error.with_history(&self.executor.history())), true);
            self.hand_out();
            self.send_spans();
        }
    }

    /// Calls within this rank outlive the group's failure, but not one of their own.
    fn fail_local_calls(&mut self) {
        self.executor.fail(self.failure.as_ref().unwrap_or(&Error::Closed), false);
        self.hand_out();
    }

    fn hand_out(&mut self) {
        for (id, outcome) in self.executor.finished.drain(..) {
            self.outcomes.insert(id, outcome);
            self.watchers.remove(&id).into_iter().for_each(|watcher| watcher.waker.wake());
        }
        for id in self.executor.take_due() {
            self.watchers.remove(&id).into_iter().for_each(|watcher| watcher.waker.wake());
        }
    }

    fn on_fault(&mut self, fault: Fault) {
        let me = self.rank();
        match fault {
            Fault::Local(cause) => {
                self.fail(Error::RankFailed { rank: me, cause });
                self.fail_local_calls();
            }
            Fault::Nonsense(peer, what) => {
                self.fail(Error::LinkLost { rank: me, peer, cause: format!("it sent {what}") })
            }
            Fault::Failed(error) => self.fail(error),
            Fault::Disagreement { team, number, rank, theirs } => match self.executor.answer(team, number) {
                Some((calls, ours)) if ours != Answer::Forgotten => {
                    self.is_disputed = true;
                    self.tell(ToHub::Report {
                        calls,
                        answers: vec![(me, ours), (rank, Answer::Made(theirs))],
                        overdue: None,
                    });
                }
                _ => {
                    let (sent, expected) =
                        (format!("{theirs} as call {number}"), "nothing more for that call".into());
                    self.fail(Error::Unexpected { sender: rank, sent, receiver: me, expected });
                }
            },
        }
    }

    fn is_running(&self) -> bool {
        self.failure.is_none() && !self.is_disputed
    }

    /// Takes a frame from a link.
    pub fn receive(&mut self, from: Rank, frame: &[u8], turn: &mut Turn<impl Links>) {
        if self.is_running()
            && let Err(fault) = self.executor.receive(from, frame, turn)
        {
            self.on_fault(fault);
        }
    }

    /// Offers to put the rest of a frame of `len` bytes, of which `start` has come, straight into the
    /// caller's output. If that is where it belongs, `read` gets the place, and returns how much it put
    /// there. The whole frame is then received as usual, with anything in place of those bytes.
    pub fn land<L: Links>(
        &mut self,
        from: Rank,
        start: &[u8],
        len: usize,
        turn: &mut Turn<L>,
        read: impl FnOnce(&mut L, &mut [u8]) -> usize,
    ) {
        if self.is_running() {
            self.executor.land(from, start, len, turn, read);
        }
    }

    /// Does a bounded amount of what can be done without waiting. If it says that something moved, call
    /// it again.
    pub fn advance(&mut self, turn: &mut Turn<impl Links>) -> bool {
        let mut moved = false;
        if !self.is_disputed || self.failure.is_some() {
            match self.executor.advance(turn) {
                Ok(any) => moved = any,
                Err(fault) => self.on_fault(fault),
            }
        }
        self.hand_out();
        while let Some(peer) = self.executor.wanted.pop() {
            if self.failure.is_none() {
                self.router.want(&self.group, peer, &mut self.actions);
            }
        }
        if moved {
            self.quiet_ticks = 0;
        }
        self.review_leavers();
        if self.phase == Phase::Closing && self.executor.unfinished() == 0 {
            self.send_spans();
            if self.is_running() {
                self.tell(ToHub::Leave(self.executor.farewell()));
            }
            self.phase = Phase::Leaving;
            self.wake();
        }
        moved
    }

    /// The next thing for the driver to do.
    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// Whether a call moves without being polled.
    pub fn has_background_calls(&self) -> bool {
        self.executor.background() > 0
    }

    /// Whether someone relies on the driver to watch the links while no call is being polled.
    pub fn needs_watching(&self) -> bool {
        self.has_background_calls()
            || !self.watchers.is_empty()
            || (self.failure.is_none() && !self.held.is_empty())
    }

    /// Whether a frame from this peer could move a call on.
    pub fn awaits(&self, peer: Rank) -> bool {
        self.executor.awaits(peer)
    }

    /// Whether a device is at work for a call.
    pub fn uses_device(&self) -> bool {
        self.executor.uses_device()
    }
}
