//! The executor, and how a call begins and ends in it.

use std::mem::take;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::task::Waker;

use super::call::{ActiveCall, Hold};
use super::fault::Fault;
use super::flow::{Flow, Peer};
use super::ledger::Ledger;
use super::pass::Window;
use super::pool::Pool;
use super::queue::Queue;
use super::resources::Resources;
use crate::memory::staging::Staging;
use crate::memory::{Buffers, Claim, Memories, Order, OwnedBuffers, Usage};
use crate::meter::Meter;
use crate::plan::{Measurement, Plan, Planner};
use crate::wire::{Activity, Answer, Calls, Farewell, Key, Tally};
use crate::{CallId, Collective, Error, Outcome, Rank, Request, Signature, Stats, Team};

/// A send is refused beyond this many unfinished ones to its receiver, which keeps a little for each.
const MAX_UNFINISHED: usize = 4096;

/// A call that has been accepted, and has its number and its place in the order.
pub struct Planned {
    key: Key,
    plan: Arc<Plan>,
    claim: Option<Claim>,
}

pub struct Executor {
    pub rank: Rank,
    pub planner: Planner,
    pub ledger: Ledger,
    pub order: Arc<Order>,
    pub(super) queue: Queue,
    pub(super) resources: Resources,
    /// For the next turn: something went wrong outside one.
    pub(super) fault: Option<Fault>,
    /// The last call's, so that one small call after another allocates less.
    spare_window: Window,
    /// For the node to take.
    pub finished: Vec<(CallId, Outcome)>,
}

impl Executor {
    pub fn new(rank: Rank, size: usize, epoch: u32, planner: Planner, meter: Meter) -> Self {
        Self {
            rank,
            planner,
            ledger: Ledger::default(),
            order: Arc::default(),
            queue: Queue::default(),
            resources: Resources::new(Flow::new(size, epoch, meter)),
            fault: None,
            spare_window: Window::default(),
            finished: Vec::new(),
        }
    }

    /// See [`Node::share_order`](crate::Node::share_order).
    pub fn share_order(&mut self, order: Arc<Order>, driver: Waker) {
        self.order = order;
        self.queue.releases.driver = driver;
    }

    pub fn driver(&self) -> &Waker {
        &self.queue.releases.driver
    }

    pub fn learn(&mut self, measurements: &[Measurement]) {
        self.planner.learn(measurements);
        // The probe's calls are not the user's to see.
        self.ledger.last_team = Team::WHOLE;
        self.meter().waits.clear();
    }

    #[inline]
    pub fn meter(&mut self) -> &mut Meter {
        &mut self.resources.flow.meter
    }

    /// Plans a call, or says why it is refused. A refused collective takes its number all the same, so
    /// that the rank's next call is never matched with the others' present one.
    pub fn plan(
        &mut self,
        id: CallId,
        team: &Arc<Team>,
        request: &Request,
        buffers: &mut dyn Buffers,
    ) -> Result<Planned, String> {
        let checked = self.check(team, request, buffers);
        let mut awaits_receiver = false;
        let key = match (request.collective, request.root, &checked) {
            (Collective::Send, Some(to), Ok((plan, _))) => {
                let (to, flow) = (team.members[to], &mut self.resources.flow);
                if flow.peers[to].sends >= MAX_UNFINISHED {
                    return Err(format!(
                        "{MAX_UNFINISHED} sends to rank {to} are unfinished; await some before sending more"
                    ));
                }
                awaits_receiver = !flow.begin_send(to, plan);
                Key::Sent { to, number: flow.peers[to].tally.messages_sent }
            }
            (Collective::Send | Collective::Receive, ..) => Key::Posted(id),
            _ => self.number_collective(team, checked.as_ref().map(|(plan, _)| plan.signature)),
        };
        let (plan, usage) = checked?;
        let claim = self.claim(key, usage, awaits_receiver, buffers)?;
        Ok(Planned { key, plan, claim })
    }

    fn check(
        &mut self,
        team: &Team,
        request: &Request,
        buffers: &mut dyn Buffers,
    ) -> Result<(Arc<Plan>, Usage), String> {
        let mut memories = Memories::new();
        let first_output = buffers.lend_all(&mut memories)?;
        let plan = self.planner.plan(team, request, &memories, first_output)?;
        let usage = Usage::of(&mut memories, &plan.inputs, &plan.outputs, !request.collective.has_shares());
        if usage.overlaps_itself() {
            return Err("the call's buffers overlap".into());
        }
        Ok((plan, usage))
    }

    fn number_collective(&mut self, team: &Arc<Team>, call: Result<Signature, &String>) -> Key {
        let number =
            self.ledger.record(team, call.map_or_else(|cause| Answer::Refused(cause.clone()), Answer::Made));
        let key = Key::Collective { team: team.id, number };
        // A peer may have gone ahead with a call that is refused here.
        if call.is_err()
            && let Some(early) = self.resources.early.get(&(key, 0)).and_then(|frames| frames.first())
            && let Some(theirs) = early.header.signature()
        {
            self.fault = Some(Fault::Disagreement { team: team.id, number, rank: early.from, theirs });
        }
        key
    }

    /// Gives a call its place among those that share its memory, unless it can share none.
    fn claim(
        &self,
        key: Key,
        mut usage: Usage,
        awaits_receiver: bool,
        buffers: &dyn Buffers,
    ) -> Result<Option<Claim>, String> {
        if let Some(claim) = buffers.claim() {
            return Ok(Some(claim.copy()));
        }
        buffers.originals(&mut usage.read);
        if usage.is_empty() {
            return Ok(None);
        }
        // Two peers that each held a receive behind such a send would wait for each other for ever.
        if matches!(key, Key::Posted(_)) && self.order.is_offered(&usage.written) {
            return Err(
                "the buffer is still being sent; await that send, or receive into another buffer".into()
            );
        }
        Ok(self.order.claim(usage, awaits_receiver))
    }

    /// Starts a call that was just planned.
    pub fn start(
        &mut self,
        id: CallId,
        team: &Arc<Team>,
        request: &Request,
        Planned { key, plan, claim }: Planned,
        owned: Option<Box<dyn OwnedBuffers>>,
    ) {
        let mut call =
            Box::new(ActiveCall::new(id, key, team.clone(), plan, owned, take(&mut self.spare_window)));
        call.begun = self.resources.flow.meter.start_call(self.queue.calls.is_empty());
        call.claim = claim;
        call.deadline = request.deadline;
        let from =
            request.root.filter(|_| request.collective == Collective::Receive).map(|from| team.members[from]);
        self.queue.push(call, from, &mut self.resources);
    }

    pub(super) fn finish(&mut self, key: Key) {
        if let Some(mut call) = self.queue.remove(key) {
            self.resources.flow.disengage(&call.plan.program.peers);
            if let Key::Sent { to, .. } = key {
                self.resources.flow.end_send(to, &call.plan);
            }
            self.end(&mut call, None);
            self.spare_window = call.take_window();
        }
    }

    /// Ends a call with an error if it is a receive that has no message. No other rank knows of it yet.
    pub fn withdraw(&mut self, key: Key, error: &Error) {
        if self.queue.calls.get(&key).is_some_and(|call| matches!(call.hold, Some(Hold::Unmatched(_))))
            && let Some(mut call) = self.queue.remove(key)
        {
            self.end(&mut call, Some(error));
        }
    }

    fn end(&mut self, call: &mut ActiveCall, error: Option<&Error>) {
        let Stats { call: number, bytes_sent, .. } = call.progress.stats;
        self.meter().end(Activity::Call(call.plan.signature), number, bytes_sent as usize, call.begun);
        let result = error.cloned().map_or(Ok(call.progress.stats.clone()), Err);
        self.finished.push((call.progress.id, Outcome { result, buffers: call.owned.take() }));
    }

    /// Ends the calls with an error, and frees all that was held for transfers. Copies within this rank
    /// can be spared: one may be putting an agreed result in its place.
    pub fn fail(&mut self, error: &Error, spares_local: bool) {
        let ended = self.queue.drain(spares_local);
        if self.queue.calls.is_empty() {
            self.resources.stagings.clear();
        }
        // An open batch may hold work for the calls that end, which must not reach their buffers after the error.
        let submitted = self.resources.stagings.iter_mut().try_for_each(Staging::submit_now);
        self.fault = submitted.err().map(Fault::Local);
        ended.into_iter().for_each(|mut call| self.end(&mut call, Some(error)));
        self.resources.pool = Pool::default();
        self.resources.early.clear();
    }

    /// Frees the staging buffers of devices that nobody else holds any more.
    pub fn forget_devices(&mut self) {
        self.resources.stagings.retain(|staging| staging.is_busy() || Arc::strong_count(&staging.device) > 1);
    }
}

/// What the node can find out.
impl Executor {
    /// What this rank did as a team's call, if it has come that far.
    pub fn answer(&self, team: u64, number: u64) -> Option<(Calls, Answer)> {
        let (calls, remembered) = self.ledger.answer(team, number)?;
        let unfinished = self.queue.calls.get(&Key::Collective { team, number });
        Some((calls, unfinished.map_or(remembered, |call| Answer::Made(call.plan.signature))))
    }

    /// Whether this rank has made just this many calls in a team, and has finished them all.
    pub fn has_finished(&self, team: u64, count: u64) -> bool {
        self.ledger.count(team) == count && self.queue.first_of(team).is_none()
    }

    pub fn farewell(&self) -> Farewell {
        let tallies = self.resources.flow.peers.iter().map(|peer| peer.tally).enumerate();
        Farewell {
            calls: self.ledger.all_calls(),
            tallies: tallies.filter(|(_, tally)| *tally != Tally::default()).collect(),
        }
    }

    pub fn peer(&self, rank: Rank) -> &Peer {
        &self.resources.flow.peers[rank]
    }

    /// A peer that a call needs a link to. Each is named once.
    #[inline]
    pub fn next_unlinked(&mut self) -> Option<Rank> {
        self.resources.flow.unlinked.pop()
    }

    pub fn calls_in(&self, keys: RangeInclusive<Key>) -> impl Iterator<Item = &ActiveCall> {
        self.queue.calls.range(keys).map(|(_, call)| &**call)
    }

    /// The frames sent to a peer, and those received from it.
    pub fn frames(&self, peer: Rank) -> (u64, u64) {
        self.resources.flow.peers.get(peer).map_or((0, 0), |peer| (peer.frames_sent, peer.frames_received))
    }

    pub fn calls(&self) -> impl Iterator<Item = &ActiveCall> {
        self.queue.calls.values().map(|call| &**call)
    }

    pub fn calls_mut(&mut self) -> impl Iterator<Item = &mut ActiveCall> {
        self.queue.calls.values_mut().map(|call| &mut **call)
    }

    pub fn call_mut(&mut self, key: Key) -> Option<&mut ActiveCall> {
        self.queue.calls.get_mut(&key).map(|call| &mut **call)
    }

    /// A call that borrows its buffers, and could move if it were polled.
    #[inline]
    pub fn next_unlent(&mut self) -> Option<CallId> {
        self.queue.agenda.to_wake.pop()
    }

    #[inline]
    pub fn unfinished(&self) -> usize {
        self.queue.calls.len()
    }

    pub fn is_in_collective(&self) -> bool {
        matches!(self.queue.calls.first_key_value(), Some((Key::Collective { .. }, _)))
    }

    #[inline]
    pub fn background(&self) -> usize {
        self.queue.background
    }

    #[inline]
    pub fn uses_device(&self) -> bool {
        self.resources.stagings.iter().any(Staging::is_busy)
    }

    /// Whether a frame from this peer could move a call on.
    #[inline]
    pub fn awaits(&self, peer: Rank) -> bool {
        self.queue.mailbox.has_receives()
            || self.resources.flow.peers.get(peer).is_some_and(|peer| peer.calls > 0)
    }
}
