//! The one state machine that runs every call. Frames and finished device jobs go in; frames and device
//! jobs come out. This file has a call's beginning and its end.

mod admission;
mod agenda;
mod call;
mod flow;
mod frames;
mod holds;
mod ledger;
mod mailbox;
mod pass;
mod pool;
mod resources;
mod step;
mod turn;
mod waits;

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;

use smallvec::SmallVec;

use self::admission::{Admission, Class};
use self::agenda::Agenda;
pub(crate) use self::call::Call;
use self::flow::Flow;
pub(crate) use self::holds::Ordering;
use self::holds::{Hold, Released};
pub(crate) use self::ledger::Leaver;
use self::ledger::Log;
use self::mailbox::{Address, Mailbox, Offer};
use self::pool::Pool;
use self::resources::{Early, Resources, Ticket, Work};
use crate::memory::staging::Staging;
use crate::memory::{Buffers, Memories, OwnedBuffers, Usage};
use crate::meter::Meter;
use crate::order::Claim;
use crate::plan::{Measurement, Plan, Planner};
use crate::wire::{Activity, Answer, Key};
use crate::{CallId, Collective, Error, Outcome, Rank, Request, Signature, Stats, Team};

/// A send is refused beyond this many calls with its receiver, which keeps a little for each.
const MAX_UNFINISHED: usize = 4096;

/// Why the executor cannot go on.
pub(crate) enum Fault {
    /// Something failed in this rank.
    Local(String),
    /// A peer sent what no rank of this version would.
    Nonsense(Rank, &'static str),
    /// A peer made another call. The hub finds out who else did.
    Disagreement {
        team: u64,
        number: u64,
        rank: Rank,
        theirs: Signature,
    },
    Failed(Error),
}

impl From<String> for Fault {
    fn from(cause: String) -> Self {
        Self::Local(cause)
    }
}

/// A call that has been accepted, and has its number and its place in the order.
pub(crate) struct Planned {
    pub key: Key,
    plan: Arc<Plan>,
    claim: Option<Claim>,
}

pub(crate) struct Executor {
    rank: Rank,
    pub planner: Planner,
    resources: Resources,
    logs: BTreeMap<u64, Log>,
    /// The team of the last collective with other ranks.
    last_team: u64,
    /// All unfinished calls.
    calls: BTreeMap<Key, Box<Call>>,
    pub ordering: Ordering,
    released: Arc<Released>,
    admission: Admission,
    agenda: Agenda,
    mailbox: Mailbox,
    /// Sends whose receiver has yet to hear that they have begun, or that they are no longer held.
    unannounced: Vec<Key>,
    /// For the next turn: something went wrong outside one.
    fault: Option<Fault>,
    /// Unfinished calls that own their buffers.
    background: usize,
    /// Peers that a call needs a link to, each named once.
    pub wanted: Vec<Rank>,
    pub finished: Vec<(CallId, Outcome)>,
}

impl Executor {
    pub fn new(rank: Rank, size: usize, epoch: u32, planner: Planner, meter: Meter) -> Self {
        let resources = Resources {
            flow: Flow::new(size, epoch, meter),
            pool: Pool::default(),
            stagings: Vec::new(),
            early: BTreeMap::new(),
        };
        Self {
            rank,
            planner,
            resources,
            logs: BTreeMap::new(),
            last_team: Team::WHOLE,
            calls: BTreeMap::new(),
            ordering: Ordering::default(),
            released: Arc::default(),
            admission: Admission::default(),
            agenda: Agenda::default(),
            mailbox: Mailbox::default(),
            unannounced: Vec::new(),
            fault: None,
            background: 0,
            wanted: Vec::new(),
            finished: Vec::new(),
        }
    }

    pub fn learn(&mut self, measurements: &[Measurement]) {
        self.planner.learn(measurements);
        // The probe's calls are not the user's to see.
        self.last_team = Team::WHOLE;
        self.meter().waits.clear();
    }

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
        let key = match (request.collective, request.root) {
            (Collective::Send, Some(to)) if checked.is_ok() => self.number_send(team.members[to])?,
            (Collective::Send | Collective::Receive, _) => Key::Posted(id),
            _ => self.number_collective(team, checked.as_ref().map(|(plan, _)| plan.signature)),
        };
        let (plan, usage) = checked?;
        let claim = self.claim(key, &plan, usage, buffers)?;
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

    fn number_send(&mut self, to: Rank) -> Result<Key, String> {
        let peer = &mut self.resources.flow.peers[to];
        if peer.calls >= MAX_UNFINISHED {
            return Err(format!(
                "{MAX_UNFINISHED} calls with rank {to} are unfinished; await some before sending more"
            ));
        }
        peer.tally.messages_sent += 1;
        Ok(Key::Sent { to, number: peer.tally.messages_sent })
    }

    fn number_collective(&mut self, team: &Arc<Team>, call: Result<Signature, &String>) -> Key {
        if team.id != Team::ALONE {
            self.last_team = team.id;
        }
        let log = self.logs.entry(team.id).or_insert_with(|| Log::new(team));
        log.unfinished += usize::from(call.is_ok());
        let number = log.record(call.map_or_else(|cause| Answer::Refused(cause.clone()), Answer::Made));
        let key = Key::Collective { team: team.id, number };
        // A peer may have gone ahead with a call that is refused here.
        if call.is_err()
            && let Some([Early { from, header, .. }, ..]) =
                self.resources.early.get(&(key, 0)).map(SmallVec::as_slice)
            && let Some(theirs) = header.signature()
        {
            self.fault = Some(Fault::Disagreement { team: team.id, number, rank: *from, theirs });
        }
        key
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
        self.background += usize::from(owned.is_some());
        let mut call = Box::new(Call::new(id, key, team.clone(), plan, owned));
        call.begun = self.resources.flow.meter.start_call(self.calls.is_empty());
        (call.claim, call.deadline) = (claim, request.deadline);
        match key {
            Key::Collective { team, .. } => {
                self.note_peers(&call);
                // Even a call that is held takes its place in line, since it may not be held on other ranks.
                call.allotment = self.admission.enqueue(id, key, Class::Team(team), call.plan.footprint);
                let is_barrier = call.plan.signature.collective == Collective::Barrier;
                if is_barrier && self.logs[&team].unfinished > 1 {
                    call.hold = Some(Hold::Earlier);
                } else {
                    self.proceed(&mut call);
                }
            }
            Key::Sent { .. } => {
                self.note_peers(&call);
                self.unannounced.push(key);
                self.proceed(&mut call);
            }
            Key::Posted(_) | Key::Received { .. } => {
                let from = request.root.map(|from| team.members[from]);
                let address = Address { team: team.id, from, tag: request.tag };
                match self.mailbox.post(address, id) {
                    Some(offer) => self.bind(&mut call, offer),
                    None => call.hold = Some(Hold::Unmatched(address)),
                }
            }
        }
        self.calls.insert(call.progress.key, call);
    }

    /// Gives a receive its message, and so its key.
    fn bind(&mut self, call: &mut Call, Offer { from, number, is_held, .. }: Offer) {
        let key = Key::Received { from, number };
        call.bind(key, from);
        self.resources.flow.peers[from].tally.messages_received += 1;
        self.note_peers(call);
        // A held send's first frame after its offer says that it is held no more.
        if is_held && !self.resources.early.contains_key(&(key, 0)) {
            call.hold = Some(Hold::Sender);
        } else {
            self.proceed(call);
        }
    }

    fn note_peers(&mut self, call: &Call) {
        for &rank in &call.plan.program.peers {
            let peer = &mut self.resources.flow.peers[rank];
            peer.calls += 1;
            if !std::mem::replace(&mut peer.is_linked, true) {
                self.wanted.push(rank);
            }
        }
    }

    /// Passes on what admission has granted to calls that were waiting.
    fn take_admitted(&mut self) {
        for (key, allotment) in self.admission.admitted.drain(..) {
            if let Some(call) = self.calls.get_mut(&key) {
                call.allotment = Some(allotment);
                self.agenda.wake(call);
            }
        }
    }

    fn finish(&mut self, key: Key) {
        let Some(call) = self.calls.remove(&key) else { return };
        call.plan.program.peers.iter().for_each(|&peer| self.resources.flow.peers[peer].calls -= 1);
        self.background -= usize::from(call.owned.is_some());
        call.allotment.into_iter().for_each(|allotment| self.admission.release(allotment));
        self.end(call, None);
        self.take_admitted();
        if let Key::Collective { team, .. } = key
            && let Some(log) = self.logs.get_mut(&team)
        {
            log.unfinished -= 1;
            if log.unfinished > 0
                && let Some(next) = self.first_of(team)
            {
                self.release(next.progress.key, Hold::Earlier);
            }
        }
    }

    /// Ends a call with an error if it is a receive that has no message. No other rank knows of it yet.
    pub fn withdraw(&mut self, key: Key, error: &Error) {
        if let Some(Hold::Unmatched(address)) = self.calls.get(&key).and_then(|call| call.hold)
            && let Some(call) = self.calls.remove(&key)
        {
            self.mailbox.withdraw(address, call.progress.id);
            self.background -= usize::from(call.owned.is_some());
            self.end(call, Some(error));
        }
    }

    /// A team's oldest unfinished collective.
    fn first_of(&self, team: u64) -> Option<&Call> {
        let [first, last] = [0, u64::MAX].map(|number| Key::Collective { team, number });
        self.calls.range(first..=last).next().map(|(_, call)| &**call)
    }

    fn end(&mut self, call: Box<Call>, error: Option<&Error>) {
        let Stats { call: number, bytes_sent, .. } = call.progress.stats;
        self.meter().end(Activity::Call(call.plan.signature), number, bytes_sent as usize, call.begun);
        let result = error.cloned().map_or(Ok(call.progress.stats), Err);
        self.finished.push((call.progress.id, Outcome { result, buffers: call.owned }));
    }

    /// Ends the calls with an error, and frees all that was held for transfers. Copies within this rank
    /// can be spared: one may be putting an agreed result in its place.
    pub fn fail(&mut self, error: &Error, spares_local: bool) {
        let is_spared = |key: &Key| spares_local && matches!(key, Key::Collective { team: Team::ALONE, .. });
        let (spared, ended): (BTreeMap<_, _>, _) =
            take(&mut self.calls).into_iter().partition(|(key, _)| is_spared(key));
        self.calls = spared;
        if self.calls.is_empty() {
            self.resources.stagings.clear();
        }
        // An open batch may hold work for the calls that end, which must not reach their buffers after the error.
        let submitted = self.resources.stagings.iter_mut().try_for_each(Staging::submit_now);
        self.fault = submitted.err().map(Fault::Local);
        ended.into_values().for_each(|call| self.end(call, Some(error)));

        self.resources.pool = Pool::default();
        self.resources.early.clear();
        self.mailbox = Mailbox::default();
        self.unannounced.clear();
        self.agenda = Agenda::default();
        self.background = self.calls.values().filter(|call| call.owned.is_some()).count();
        if self.calls.is_empty() {
            self.admission = Admission::default();
        }
        self.admission.keep_only(Class::Team(Team::ALONE));
        for call in self.calls.values_mut() {
            self.agenda.remove(call);
            self.agenda.wake(call);
        }
        self.take_admitted();
    }

    /// Frees the staging buffers of devices that nobody else holds any more.
    pub fn forget_devices(&mut self) {
        self.resources.stagings.retain(|staging| staging.is_busy() || Arc::strong_count(&staging.device) > 1);
    }

    /// The frames sent to a peer, and those received from it.
    pub fn frames(&self, peer: Rank) -> (u64, u64) {
        self.resources.flow.peers.get(peer).map_or((0, 0), |peer| (peer.frames_sent, peer.frames_received))
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.calls.values().map(|call| &**call)
    }

    pub fn calls_mut(&mut self) -> impl Iterator<Item = &mut Call> {
        self.calls.values_mut().map(|call| &mut **call)
    }

    pub fn call_mut(&mut self, key: Key) -> Option<&mut Call> {
        self.calls.get_mut(&key).map(|call| &mut **call)
    }

    /// Calls that borrow their buffers, and could move if they were polled.
    pub fn take_due(&mut self) -> impl Iterator<Item = CallId> {
        self.agenda.to_wake.drain(..)
    }

    pub fn unfinished(&self) -> usize {
        self.calls.len()
    }

    pub fn is_in_collective(&self) -> bool {
        matches!(self.calls.first_key_value(), Some((Key::Collective { .. }, _)))
    }

    pub fn background(&self) -> usize {
        self.background
    }

    pub fn uses_device(&self) -> bool {
        self.resources.stagings.iter().any(Staging::is_busy)
    }

    /// Whether a frame from this peer could move a call on.
    pub fn awaits(&self, peer: Rank) -> bool {
        self.mailbox.has_receives() || self.resources.flow.peers.get(peer).is_some_and(|peer| peer.calls > 0)
    }
}
