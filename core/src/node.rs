//! One rank's whole state: its executor, and its side of the talk with the hub.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::task::{Poll, Waker};

use crate::error::name_ranks;
use crate::executor::{Executor, Fault};
use crate::membership::{HubConfig, is_overdue, ticks};
use crate::memory::{Buffers, OwnedBuffers};
use crate::plan::{Plan, Planner, Preferences};
use crate::wire::{Answer, Farewell, FromHub, Key, ToHub, Welcome};
use crate::{CallId, Error, Links, Outcome, Rank, ReducedOn, Request, Result, Team, Turn};

/// Ticks without progress after which a call is reported to the hub, which compares it with the others'.
const DOUBT: u32 = 2;

/// What a node wants its driver to do.
#[derive(Debug)]
pub enum Action {
    /// Send this to the hub.
    Tell(ToHub),
    /// Open the link to `peer`: at its address, or with none, through the hub.
    #[allow(missing_docs)]
    Dial { peer: Rank, address: Option<String> },
    /// Show this line to the user.
    Notice(String),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Joining,
    Working,
    /// Background calls are ending.
    Closing,
    /// The other ranks are checking this one's farewell.
    Leaving,
    /// The hub has said its last.
    Over,
}

/// One rank. Drivers feed it frames, hub messages and ticks, call [`Node::advance`], and carry out what
/// [`Node::poll_action`] yields.
pub struct Node {
    group: Welcome,
    team: Arc<Team>,
    has_hub: bool,
    kernels: Option<ReducedOn>,
    executor: Executor,
    phase: Phase,
    /// A peer made another call. Nothing moves until the hub has named all who did.
    is_disputed: bool,
    failure: Option<Error>,
    /// Whether the caller has seen the failure, or need not.
    is_failure_known: bool,
    is_done_without_hub: bool,
    next_call: u64,
    outcomes: BTreeMap<CallId, Outcome>,
    wakers: BTreeMap<CallId, Waker>,
    phase_waker: Option<Waker>,
    /// Something has happened that a sleeping call may have waited for.
    is_stirred: bool,
    actions: VecDeque<Action>,
    dialled: BTreeSet<Rank>,
    /// Calls that the hub has asked about, and that this rank has yet to make.
    asked: Vec<(u64, u64)>,
    /// Ranks that have left, and whether this one has released them.
    leavers: BTreeMap<Rank, (Farewell, bool)>,
    silent_ticks: u32,
    closing_ticks: u32,
}

impl Node {
    /// A rank that is a whole group, and has no hub.
    pub fn alone(preferences: Preferences, kernels: Option<ReducedOn>) -> Self {
        let HubConfig { timeout, patience, .. } = HubConfig::new(1);
        let group = Welcome {
            rank: 0,
            epoch: 0,
            addresses: vec![None],
            machines: vec![0],
            preferences,
            hub_inside: None,
            timeout,
            patience,
        };
        Self::of(group, kernels)
    }

    /// A rank that has joined a hub, and waits for the group to form. `kernels` forces where GPU buffers
    /// are reduced.
    pub fn joining(kernels: Option<ReducedOn>) -> Self {
        Self { has_hub: true, phase: Phase::Joining, ..Self::alone(Preferences::default(), kernels) }
    }

    fn of(group: Welcome, kernels: Option<ReducedOn>) -> Self {
        let (rank, size) = (group.rank, group.addresses.len());
        let planner = Planner::new(group.preferences, kernels, group.machines.clone());
        Self {
            team: Arc::new(Team::whole(rank, size)),
            has_hub: false,
            kernels,
            executor: Executor::new(rank, size, group.epoch, planner),
            group,
            phase: Phase::Working,
            is_disputed: false,
            failure: None,
            is_failure_known: false,
            is_done_without_hub: false,
            next_call: 0,
            outcomes: BTreeMap::new(),
            wakers: BTreeMap::new(),
            phase_waker: None,
            is_stirred: false,
            actions: VecDeque::new(),
            dialled: BTreeSet::new(),
            asked: Vec::new(),
            leavers: BTreeMap::new(),
            silent_ticks: 0,
            closing_ticks: 0,
        }
    }

    /// This rank's number in the whole group.
    pub fn rank(&self) -> Rank {
        self.group.rank
    }

    /// What the ranks agreed on.
    pub fn preferences(&self) -> Preferences {
        self.executor.planner.preferences
    }

    /// The whole group, once it has formed.
    pub fn poll_formed(&mut self, waker: &Waker) -> Poll<Result<Arc<Team>>> {
        match (&self.failure, self.phase) {
            (_, Phase::Joining) => self.wait(waker),
            (Some(error), _) if self.group.epoch == 0 => {
                self.is_failure_known = true;
                Poll::Ready(Err(error.clone()))
            }
            _ => Poll::Ready(Ok(self.team.clone())),
        }
    }

    fn wait<T>(&mut self, waker: &Waker) -> Poll<T> {
        self.phase_waker = Some(waker.clone());
        Poll::Pending
    }

    fn enter(&mut self, phase: Phase) {
        self.phase = phase;
        self.phase_waker.take().into_iter().for_each(Waker::wake);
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

    fn plan(
        &mut self,
        team: &Arc<Team>,
        request: &Request,
        buffers: &mut dyn Buffers,
    ) -> Result<(Key, Arc<Plan>)> {
        match &self.failure {
            Some(error) => Err(error.clone()),
            None if self.phase != Phase::Working => Err(Error::Closed),
            None => self.executor.plan(team, request, buffers).map_err(Error::Refused),
        }
    }

    fn start(
        &mut self,
        team: &Arc<Team>,
        request: &Request,
        planned: Result<(Key, Arc<Plan>)>,
        buffers: Option<Box<dyn OwnedBuffers>>,
    ) -> CallId {
        self.next_call += 1;
        let id = CallId(self.next_call);
        match planned {
            Ok(planned) => self.executor.start(id, team, request, planned, buffers),
            Err(error) => drop(self.outcomes.insert(id, Outcome { result: Err(error), buffers })),
        }
        self.answer_hub();
        self.review_leavers();
        id
    }

    /// Takes a call's outcome, if it has ended.
    pub fn take_outcome(&mut self, id: CallId) -> Option<Outcome> {
        let outcome = self.outcomes.remove(&id)?;
        self.is_failure_known |=
            outcome.result.as_ref().is_err_and(|error| Some(error) == self.failure.as_ref());
        Some(outcome)
    }

    /// Wakes `waker` when the call has ended or, if it borrows its buffers, may be able to move.
    pub fn watch(&mut self, id: CallId, waker: &Waker) {
        self.wakers.insert(id, waker.clone());
    }

    /// The caller has dropped a call without taking its outcome.
    pub fn abandon(&mut self, id: CallId) {
        if !self.outcomes.contains_key(&id) {
            self.abort("it dropped a call before the call had ended");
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
        if self.has_hub {
            self.actions.push_back(Action::Tell(message));
        }
    }

    fn fail(&mut self, error: Error) {
        if self.failure.is_none() {
            self.executor.fail(&error);
            self.tell(ToHub::Fail(error.clone()));
            self.failure = Some(error);
            self.hand_out();
        }
    }

    fn hand_out(&mut self) {
        for (id, outcome) in self.executor.finished.drain(..) {
            self.outcomes.insert(id, outcome);
            self.wakers.remove(&id).into_iter().for_each(Waker::wake);
        }
    }

    fn on_fault(&mut self, fault: Fault) {
        let me = self.rank();
        match fault {
            Fault::Local(cause) => self.fail(Error::RankFailed { rank: me, cause }),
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

    /// Whether frames are welcome. Until then drivers leave them unread.
    pub fn is_formed(&self) -> bool {
        self.phase != Phase::Joining
    }

    fn is_running(&self) -> bool {
        self.failure.is_none() && !self.is_disputed
    }

    /// Takes a frame from a link.
    pub fn receive(&mut self, from: Rank, frame: &[u8], turn: &mut Turn<impl Links>) {
        self.is_stirred = true;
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

    /// A link has opened or has room again, or a device has woken the driver.
    pub fn stir(&mut self) {
        self.is_stirred = true;
    }

    /// Does a bounded amount of what can be done without waiting. If it says that something moved, call
    /// it again.
    pub fn advance(&mut self, turn: &mut Turn<impl Links>) -> bool {
        let mut moved = false;
        if self.is_running() {
            match self.executor.advance(turn) {
                Ok(any) => moved = any,
                Err(fault) => self.on_fault(fault),
            }
        }
        self.hand_out();
        while let Some(peer) = self.executor.wanted.pop() {
            self.link(peer, true);
        }
        if (std::mem::take(&mut self.is_stirred) || moved) && !self.wakers.is_empty() {
            self.executor.borrowers().filter_map(|id| self.wakers.remove(&id)).for_each(Waker::wake);
        }
        self.review_leavers();
        if self.phase == Phase::Closing && self.is_running() && self.executor.unfinished() == 0 {
            self.tell(ToHub::Leave(self.executor.farewell()));
            self.phase = Phase::Leaving;
        }
        if !self.has_hub && self.phase >= Phase::Closing && self.executor.unfinished() == 0 {
            self.enter(Phase::Over);
        }
        moved
    }

    /// Of two ranks that listen, the higher dials. One that cannot listen always does, and two of those
    /// meet at the hub.
    fn link(&mut self, peer: Rank, is_first_to_know: bool) {
        let me = self.rank();
        let (Some(ours), Some(theirs)) = (self.group.addresses.get(me), self.group.addresses.get(peer))
        else {
            return;
        };
        let dials = |from: &Option<String>, to: &Option<String>, is_higher: bool| {
            from.is_none() || (to.is_some() && is_higher)
        };
        let (we_dial, they_dial) = (dials(ours, theirs, me > peer), dials(theirs, ours, peer > me));
        if peer != me && self.dialled.insert(peer) {
            if we_dial {
                self.actions.push_back(Action::Dial { peer, address: theirs.clone() });
            }
            if they_dial && is_first_to_know {
                self.tell(ToHub::Summon { peer });
            }
        }
    }

    /// The next thing for the driver to do.
    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// Takes a message from the hub.
    pub fn hear(&mut self, message: FromHub) {
        self.silent_ticks = 0;
        match message {
            FromHub::Ping => {}
            FromHub::Welcome(group) => {
                let size = group.addresses.len();
                if self.phase != Phase::Joining || group.rank >= size || group.machines.len() != size {
                    return self.hub_lost("it described a group that makes no sense".into());
                }
                self.enter(Phase::Working);
                *self = Self { has_hub: true, ..Self::of(group, self.kernels) };
            }
            FromHub::Dial { peer } => self.link(peer, false),
            FromHub::Ask { team, number } => {
                self.asked.push((team, number));
                self.answer_hub();
            }
            FromHub::Late { call: None, ranks } => {
                self.notice(&format!("the group waits for {} to join", name_ranks(&ranks)))
            }
            FromHub::Late { call: Some((team, number)), ranks } => {
                if let Some(call) = self.executor.call_mut(Key::Collective { team, number }) {
                    call.was_remarked = true;
                    let line =
                        format!("call {number}, {}, waits for {}", call.plan.signature, name_ranks(&ranks));
                    self.notice(&line);
                }
            }
            FromHub::Left { leaver, farewell } if leaver < self.group.addresses.len() => {
                self.leavers.insert(leaver, (farewell, false));
                self.review_leavers();
            }
            FromHub::Left { .. } => {}
            FromHub::Released => self.enter(Phase::Over),
            FromHub::Failed(error) => self.end(error),
        }
    }

    fn notice(&mut self, line: &str) {
        self.actions.push_back(Action::Notice(format!("webccl: after {:?}, {line}", self.group.patience)));
    }

    fn answer_hub(&mut self) {
        for (team, number) in std::mem::take(&mut self.asked) {
            match self.executor.answer(team, number) {
                Some((calls, answer)) => {
                    self.tell(ToHub::Report { calls, answers: vec![(self.rank(), answer)] })
                }
                None => self.asked.push((team, number)),
            }
        }
    }

    /// Releases the leavers that this rank no longer needs, and fails if it needs more of one.
    fn review_leavers(&mut self) {
        if self.leavers.is_empty() || !self.is_running() {
            return;
        }
        let mut result =
            self.executor.check_receives(|rank| self.leavers.get(&rank).map(|(farewell, _)| farewell));
        for (&leaver, (farewell, is_released)) in &mut self.leavers {
            match self.executor.is_level_with(leaver, farewell) {
                Ok(true) if !std::mem::replace(is_released, true) => {
                    self.actions.push_back(Action::Tell(ToHub::Release { leaver }))
                }
                Ok(_) => {}
                Err(error) => result = Err(error),
            }
        }
        if let Err(error) = result {
            self.fail(error);
        }
    }

    fn end(&mut self, error: Error) {
        if self.phase != Phase::Over {
            self.has_hub = false;
            self.fail(error);
            self.enter(Phase::Over);
        }
    }

    /// The control socket has closed.
    pub fn hub_lost(&mut self, cause: String) {
        // A launcher goes once its own ranks have left. A rank that is done too can still close cleanly.
        let all_released =
            !self.leavers.is_empty() && self.leavers.values().all(|&(_, is_released)| is_released);
        self.is_done_without_hub |= self.is_running() && all_released && self.executor.unfinished() == 0;
        self.end(Error::HubLost { inside: self.group.hub_inside, cause });
    }

    /// A link has closed, or could not be opened.
    pub fn link_lost(&mut self, peer: Rank, cause: String) {
        if self.phase != Phase::Over
            && self.failure.is_none()
            && !self.leavers.get(&peer).is_some_and(|&(_, is_released)| is_released)
        {
            self.tell(ToHub::LinkLost { peer, cause });
        }
    }

    /// Lets one [`TICK`](crate::membership::TICK) pass.
    pub fn tick(&mut self) {
        self.executor.forget_devices();
        self.silent_ticks = self.silent_ticks.saturating_add(1);
        if self.has_hub && self.phase != Phase::Joining && is_overdue(self.silent_ticks, self.group.timeout) {
            self.hub_lost(format!("it has not answered for {:?}", self.group.timeout));
        }

        let patience = ticks(self.group.patience);
        let (mut doubts, mut lines) = (Vec::new(), Vec::new());
        self.executor.each_running(|call, peers| {
            call.idle_ticks = call.idle_ticks.saturating_add(1);
            let (signature, peers) =
                (
                    call.plan.signature,
                    || if peers.is_empty() { "any rank".into() } else { name_ranks(peers) },
                );
            match call.progress.key {
                Key::Collective { team, number } if call.idle_ticks == DOUBT => doubts.push((team, number)),
                // The hub names ranks that are late. This is for a call that all have entered.
                Key::Collective { number, .. }
                    if call.idle_ticks == patience + 4 * DOUBT && !call.was_remarked =>
                {
                    lines.push(format!(
                        "call {number}, {signature}, has stalled with {}; is every rank awaiting it?",
                        peers()
                    ));
                }
                Key::Sent { .. } if call.idle_ticks == patience => {
                    lines.push(format!("a send of {signature} waits for {}", peers()))
                }
                Key::Received { .. } if call.idle_ticks == patience => {
                    lines.push(format!("a receive of {signature} waits for {}", peers()))
                }
                _ => {}
            }
        });
        self.closing_ticks += u32::from(self.phase == Phase::Leaving);
        if self.phase == Phase::Leaving && self.closing_ticks == patience {
            lines.push("closing waits for the other ranks to finish the calls that this one made".into());
        }
        lines.iter().for_each(|line| self.notice(line));
        self.asked.extend(doubts);
        self.answer_hub();
    }

    /// Starts to leave the group, once the background calls have ended.
    pub fn close(&mut self) {
        if self.phase < Phase::Closing {
            if self.executor.unfinished() > self.executor.background() {
                self.abort("it closed the group during a call");
                self.is_failure_known = false;
            }
            self.phase = if self.phase == Phase::Joining { Phase::Over } else { Phase::Closing };
        }
    }

    /// Ready when the links may be closed, with the group's failure and whether the caller has seen it.
    pub fn poll_closed(&mut self, waker: &Waker) -> Poll<Option<(Error, bool)>> {
        if self.phase != Phase::Over {
            return self.wait(waker);
        }
        let failure = self.failure.clone().filter(|_| !self.is_done_without_hub);
        Poll::Ready(failure.map(|error| (error, std::mem::replace(&mut self.is_failure_known, true))))
    }

    /// Whether a call moves without being polled.
    pub fn has_background_calls(&self) -> bool {
        self.executor.background() > 0
    }

    /// Whether someone relies on the driver to watch the links while no call is being polled.
    pub fn needs_watching(&self) -> bool {
        self.has_background_calls()
            || !self.wakers.is_empty()
            || self.leavers.values().any(|&(_, is_released)| !is_released)
    }

    /// Whether a frame from this peer could move a call on.
    pub fn awaits(&self, peer: Rank) -> bool {
        self.executor.awaits(peer)
    }

    /// Whether a device is at work for a call.
    pub fn uses_device(&self) -> bool {
        self.executor.uses_device()
    }

    /// Whether a call waits only for its last bytes to leave.
    pub fn is_draining(&self) -> bool {
        self.executor.is_draining()
    }
}
