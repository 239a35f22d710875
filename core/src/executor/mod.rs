//! The one state machine that runs every call. Frames and finished device jobs go in; frames and device
//! jobs come out.

mod admission;
mod call;
mod flow;
mod ledger;
mod mailbox;
mod pass;
mod pool;
mod resources;
mod step;

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;

use smallvec::SmallVec;

use self::admission::{Admission, Class};
pub(crate) use self::call::Call;
use self::flow::Flow;
use self::ledger::Log;
use self::mailbox::{Mailbox, Offer, Posted};
use self::pool::Pool;
use self::resources::{Early, Resources, Ticket, Work};
use crate::memory::staging::Staging;
use crate::memory::{Buffers, Memories, OwnedBuffers};
use crate::meter::Meter;
use crate::plan::{Measurement, Plan, Planner};
use crate::wire::{Activity, Answer, Header, Key, Kind};
use crate::{CallId, Collective, Error, Links, Outcome, Rank, Request, Signature, Stats, Team, Turn};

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

pub(crate) struct Executor {
    rank: Rank,
    pub planner: Planner,
    resources: Resources,
    logs: BTreeMap<u64, Log>,
    /// The team of the last collective with other ranks.
    last_team: u64,
    calls: BTreeMap<Key, Box<Call>>,
    admission: Admission,
    mailbox: Mailbox,
    /// Sends that have yet to be offered.
    unoffered: Vec<(Rank, Key)>,
    /// For the next turn: a peer had gone ahead with a call that was then refused here.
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
            admission: Admission::default(),
            mailbox: Mailbox::default(),
            unoffered: Vec::new(),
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
    /// that the rank's next call can never pass for it.
    pub fn plan(
        &mut self,
        team: &Arc<Team>,
        request: &Request,
        buffers: &mut dyn Buffers,
    ) -> Result<(Key, Arc<Plan>), String> {
        let mut memories = Memories::new();
        let plan = buffers
            .lend_all(&mut memories)
            .and_then(|outputs| self.planner.plan(team, request, &mut memories, outputs));
        let key = match (request.collective, request.root) {
            (Collective::Send, Some(to)) if plan.is_ok() => {
                let (to, peers) = (team.members[to], &mut self.resources.flow.peers);
                if peers[to].calls >= MAX_UNFINISHED {
                    return Err(format!(
                        "{MAX_UNFINISHED} calls with rank {to} are unfinished; await some before sending more"
                    ));
                }
                peers[to].tally.messages_sent += 1;
                Key::Sent { to, number: peers[to].tally.messages_sent }
            }
            // A receive gets its real key with its message.
            (Collective::Send | Collective::Receive, _) => Key::Received { from: self.rank, number: 0 },
            _ => {
                let answer = plan
                    .as_ref()
                    .map_or_else(|cause| Answer::Refused(cause.clone()), |plan| Answer::Made(plan.signature));
                if team.id != Team::ALONE {
                    self.last_team = team.id;
                }
                let log = self.logs.entry(team.id).or_insert_with(|| Log::new(team));
                log.unfinished += usize::from(plan.is_ok());
                let (team, number) = (team.id, log.record(answer));
                let key = Key::Collective { team, number };
                if plan.is_err()
                    && let Some([Early { from, header, .. }, ..]) =
                        self.resources.early.get(&(key, 0)).map(SmallVec::as_slice)
                {
                    self.fault = header.signature().map(|theirs| Fault::Disagreement {
                        team,
                        number,
                        rank: *from,
                        theirs,
                    });
                }
                key
            }
        };
        plan.map(|plan| (key, plan))
    }

    /// Starts a call that was just planned.
    pub fn start(
        &mut self,
        id: CallId,
        team: &Arc<Team>,
        request: &Request,
        (key, plan): (Key, Arc<Plan>),
        owned: Option<Box<dyn OwnedBuffers>>,
    ) {
        self.background += usize::from(owned.is_some());
        let is_only_call = self.unfinished() == 0;
        let begun = self.meter().start_call(is_only_call);
        let call = Box::new(Call::new(id, key, team.clone(), plan, owned, begun));
        match key {
            Key::Collective { team, .. } => self.enqueue(call, Class::Team(team)),
            Key::Sent { to, .. } => {
                self.unoffered.push((to, key));
                let Signature { count, dtype, .. } = call.plan.signature;
                self.enqueue(call, Class::of_send(count * dtype.size() as u64));
            }
            Key::Received { .. } => {
                let matched =
                    self.mailbox.post(Posted { from: request.root.map(|from| team.members[from]), call });
                self.bind(matched);
            }
        }
    }

    fn bind(&mut self, matched: Option<(Posted, Offer)>) {
        let Some((Posted { call, .. }, Offer { from, number, .. })) = matched else { return };
        let Call { team, plan, progress, owned, begun, .. } = *call;
        let sender = team.members.iter().take_while(|&&member| member != from).count();
        let plan = if plan.program.peers == [from] { plan } else { Arc::new(plan.with_sender(from)) };
        self.resources.flow.peers[from].tally.messages_received += 1;
        let mut call =
            Box::new(Call::new(progress.id, Key::Received { from, number }, team, plan, owned, begun));
        call.progress.stats.source = Some(sender);
        self.enqueue(call, Class::MatchedReceive);
    }

    fn enqueue(&mut self, call: Box<Call>, class: Class) {
        for &rank in &call.plan.program.peers {
            let peer = &mut self.resources.flow.peers[rank];
            peer.calls += 1;
            if !std::mem::replace(&mut peer.is_linked, true) {
                self.wanted.push(rank);
            }
        }
        self.admission.enqueue(call.progress.key, class, call.plan.footprint);
        self.calls.insert(call.progress.key, call);
    }

    pub fn receive(&mut self, from: Rank, frame: &[u8], turn: &mut Turn<impl Links>) -> Result<(), Fault> {
        let nonsense = |what| Fault::Nonsense(from, what);
        let (header, payload) = Header::split(frame).ok_or(nonsense("a frame without a header"))?;
        let (kind, key) =
            Kind::from_repr(header.kind).zip(header.key(from)).ok_or(nonsense("an unknown kind of frame"))?;
        self.resources.flow.receive(from, &header, kind, payload.len())?;
        let segment = if matches!(kind, Kind::Eager | Kind::Granted) { header.segment } else { 0 };
        if kind == Kind::Credit {
            return Ok(());
        }
        if self.meter().is_watching() && (kind == Kind::Offer || self.calls.contains_key(&key)) {
            self.meter().arrived(from, header.sent_at, key.number(), payload.len());
        }
        let call = match self.calls.get_mut(&key) {
            Some(call) if call.has_opened(segment) => {
                return call.receive(from, &header, payload, &mut self.resources, turn);
            }
            call => call,
        };

        let theirs = header.signature().ok_or(nonsense("an unknown kind of call"))?;
        match (kind, key, call) {
            // It crossed the call's last frames.
            (Kind::Grant, _, None) => return Ok(()),
            (Kind::Grant, Key::Sent { .. }, Some(_)) => self.admission.promote(key),
            (_, Key::Collective { team, number }, None)
                if self.logs.get(&team).is_some_and(|log| number <= log.started) =>
            {
                let agrees = self.answer(team, number).is_some_and(|(_, ours)| ours == Answer::Made(theirs));
                return Err(if agrees {
                    nonsense("a frame for a finished call")
                } else {
                    Fault::Disagreement { team, number, rank: from, theirs }
                });
            }
            (Kind::Granted, ..) => return Err(nonsense("data that was not granted")),
            (Kind::Offer, Key::Received { number, .. }, None) => {
                self.resources.flow.peers[from].offers_received += 1;
                let matched = self.mailbox.offer(Offer { from, number, team: header.team, tag: theirs.root });
                self.bind(matched);
                return Ok(());
            }
            _ => {}
        }
        let payload = self.resources.pool.copy(payload);
        self.resources.early.entry((key, segment)).or_default().push(Early { from, header, payload });
        Ok(())
    }

    /// See [`Node::land`](crate::Node::land).
    pub fn land<L: Links>(
        &mut self,
        from: Rank,
        start: &[u8],
        len: usize,
        turn: &mut Turn<L>,
        read: impl FnOnce(&mut L, &mut [u8]) -> usize,
    ) -> Option<()> {
        let (header, payload) = Header::split(start)?;
        let missing = payload.len()..len.checked_sub(size_of::<Header>())?;
        self.calls.get_mut(&header.key(from)?)?.land(from, &header, missing, turn, read)
    }

    /// Does what can be done without waiting, up to a window of each call. Says whether anything moved.
    pub fn advance(&mut self, turn: &mut Turn<impl Links>) -> Result<bool, Fault> {
        self.fault.take().map_or(Ok(()), Err)?;
        let mut moved = false;
        let Resources { stagings, pool, flow, .. } = &mut self.resources;
        for staging in stagings {
            moved |= staging.collect(turn.waker, |part, download| {
                let Ticket { key, bytes, start, work, .. } = part.ticket;
                if part.is_last {
                    let activity =
                        [Activity::Download, Activity::DeviceKernel, Activity::Upload][work as usize];
                    flow.meter.end(activity, key.number(), bytes, start);
                }
                self.calls.get_mut(&key).map_or(Ok(()), |call| call.deliver(part, pool, download))
            })?;
        }

        for &(key, _, bytes) in self.admission.admit() {
            self.calls.entry(key).and_modify(|call| call.admit(bytes));
        }
        for (to, key) in take(&mut self.unoffered) {
            let Some(call) = self.calls.get_mut(&key) else { continue };
            let is_admitted = call.is_admitted();
            let Call { plan, progress, .. } = &mut **call;
            self.resources.flow.send(turn.links, to, progress.header(plan, to, Kind::Offer), &[]);
            if !is_admitted {
                progress.ask(plan, to, &mut self.resources.flow, turn.links);
            }
        }

        let mut index = 0;
        while let Some(&(key, ..)) = self.admission.admitted.get(index)
            && let Some(call) = self.calls.get_mut(&key)
        {
            moved |= call.advance(&mut self.resources, turn)?;
            if call.is_done(turn.links) {
                self.admission.release(index);
                self.finish(key);
                moved = true;
            } else {
                index += 1;
            }
        }
        self.resources.stagings.iter_mut().try_for_each(|staging| staging.flush(turn.waker))?;
        let is_idle = !moved && self.unfinished() > 0 && !self.uses_device();
        self.meter().set_idle(is_idle);
        Ok(moved)
    }

    fn finish(&mut self, key: Key) {
        let Some(call) = self.calls.remove(&key) else { return };
        call.plan.program.peers.iter().for_each(|&peer| self.resources.flow.peers[peer].calls -= 1);
        if let Key::Collective { team, .. } = key {
            self.logs.entry(team).and_modify(|log| log.unfinished -= 1);
        }
        self.background -= usize::from(call.owned.is_some());
        self.end(call, None);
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
        let posted = take(&mut self.mailbox).posted.into_iter().map(|receive| receive.call);
        ended.into_values().chain(posted).for_each(|call| self.end(call, Some(error)));
        self.admission.retain(is_spared);
        self.background = spared.values().filter(|call| call.owned.is_some()).count();
        let Resources { pool, stagings, early, .. } = &mut self.resources;
        (*pool, *early, self.fault, self.unoffered) = Default::default();
        if spared.is_empty() {
            stagings.clear();
        }
        self.calls = spared;
    }

    /// Frees the staging buffers of devices that nobody else holds any more.
    pub fn forget_devices(&mut self) {
        self.resources.stagings.retain(|staging| staging.is_busy() || Arc::strong_count(&staging.device) > 1);
    }

    /// The calls that do not just wait for earlier ones, each with the ranks that it deals with.
    pub fn each_running(&mut self, mut visit: impl FnMut(&mut Call, &[Rank])) {
        for (key, call) in &mut self.calls {
            if call.is_admitted() || matches!(key, Key::Sent { .. }) {
                let program = call.plan.program.clone();
                visit(call, &program.peers);
            }
        }
        self.mailbox.posted.iter_mut().for_each(|receive| visit(&mut receive.call, receive.from.as_slice()));
    }

    /// An unfinished call, and the ranks that it deals with.
    pub fn find(&self, id: CallId) -> Option<(&Call, &[Rank])> {
        let calls = self.calls.values().map(|call| (&**call, &call.plan.program.peers[..]));
        let posted = self.mailbox.posted.iter().map(|receive| (&*receive.call, receive.from.as_slice()));
        calls.chain(posted).find(|(call, _)| call.progress.id == id)
    }

    /// The frames sent to a peer, and those received from it.
    pub fn frames(&self, peer: Rank) -> (u64, u64) {
        self.resources.flow.peers.get(peer).map_or((0, 0), |peer| (peer.frames_sent, peer.frames_received))
    }

    pub fn call_mut(&mut self, key: Key) -> Option<&mut Call> {
        self.calls.get_mut(&key).map(|call| &mut **call)
    }

    /// The admitted calls that move only while they are polled.
    pub fn borrowers(&self) -> impl Iterator<Item = CallId> {
        let admitted = self.admission.admitted.iter().filter_map(|(key, ..)| self.calls.get(key));
        admitted.filter(|call| call.owned.is_none()).map(|call| call.progress.id)
    }

    pub fn unfinished(&self) -> usize {
        self.calls.len() + self.mailbox.posted.len()
    }

    pub fn is_in_collective(&self) -> bool {
        self.calls.keys().any(|key| matches!(key, Key::Collective { .. }))
    }

    pub fn background(&self) -> usize {
        self.background
    }

    pub fn uses_device(&self) -> bool {
        self.resources.stagings.iter().any(Staging::is_busy)
    }

    /// Whether a frame from this peer could move a call on.
    pub fn awaits(&self, peer: Rank) -> bool {
        !self.mailbox.posted.is_empty()
            || self.resources.flow.peers.get(peer).is_some_and(|peer| peer.calls > 0)
    }
}
