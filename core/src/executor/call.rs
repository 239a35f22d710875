//! One call: its window of open segments, and what it knows of its peers' windows.

use std::collections::VecDeque;
use std::mem::take;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::admission::Allotment;
use super::fault::Fault;
use super::flow::Flow;
use super::instruction::Context;
use super::mailbox::Address;
use super::pass::{Pass, Window};
use super::pool::Pool;
use super::progress::{Need, Progress, Stall};
use super::resources::{Early, Resources, Ticket};
use super::value::Location;
use crate::arithmetic::{DType, Encoding};
use crate::memory::staging::{Download, Part};
use crate::memory::{Buffers, Claim, Kind as MemoryKind, Memories, Memory, OwnedBuffers};
use crate::plan::program::ValueId;
use crate::plan::{Plan, Side};
use crate::wire::{Form, Header, Key, Kind};
use crate::{CallId, Error, Links, Rank, Team, Turn};

/// What a held call waits for. It has its number and counts as begun, but opens no segment, and so touches no buffer.
#[derive(Clone, Copy, PartialEq)]
pub enum Hold {
    /// An earlier call uses its memory.
    Memory,
    /// It is a barrier, and its team has earlier collectives.
    Earlier,
    /// It is a receive with no message.
    Unmatched(Address),
    /// It is a receive whose message is held at its sender.
    Sender,
}

/// How a call's run ended.
pub enum Run {
    Done,
    /// It may be able to move further.
    Moved,
    /// It waits for a frame, a device job, or what its stalls say.
    Stalled,
    /// It needs its borrowed buffers.
    Unlent,
}

pub struct ActiveCall {
    pub team: Arc<Team>,
    pub plan: Arc<Plan>,
    pub progress: Progress,
    pub owned: Option<Box<dyn OwnedBuffers>>,
    pub claim: Option<Claim>,
    pub hold: Option<Hold>,
    /// The memory set aside for its open segments, once it is admitted.
    pub allotment: Option<Allotment>,
    /// Whether it is on the agenda's list of ready calls, and the lines that it stands in there.
    pub is_ready: bool,
    pub lines: SmallVec<[Stall; 2]>,
    /// Whether a send's receiver has heard of it, and whether it asked for it before it was admitted.
    is_offered: bool,
    pub is_granted: bool,
    pub deadline: Option<Duration>,
    /// Ticks since it began, and since it last moved.
    pub age: u32,
    pub idle_ticks: u32,
    /// The number of its team's oldest unfinished collective, as of the last tick.
    pub oldest_ahead: Option<u64>,
    /// Whether the hub has been told that it is slow, and whether the hub has named who is late for it.
    pub is_reported: bool,
    pub is_explained: bool,
    /// The start of its span.
    pub begun: u64,
    window: Window,
}

impl ActiveCall {
    pub fn new(
        id: CallId,
        key: Key,
        team: Arc<Team>,
        plan: Arc<Plan>,
        owned: Option<Box<dyn OwnedBuffers>>,
        window: Window,
    ) -> Self {
        Self {
            progress: Progress::new(id, key, &team, &plan),
            team,
            plan,
            owned,
            claim: None,
            hold: None,
            allotment: None,
            is_ready: false,
            lines: SmallVec::new(),
            is_offered: false,
            is_granted: false,
            deadline: None,
            age: 0,
            idle_ticks: 0,
            oldest_ahead: None,
            is_reported: false,
            is_explained: false,
            begun: 0,
            window,
        }
    }

    /// The empty window of a call that is done.
    pub fn take_window(&mut self) -> Window {
        take(&mut self.window)
    }

    /// Makes a receive the other end of a message.
    pub fn bind(&mut self, key: Key, sender: Rank) {
        if self.plan.program.peers != [sender] {
            self.plan = Arc::new(self.plan.with_sender(sender));
        }
        self.progress = Progress::new(self.progress.id, key, &self.team, &self.plan);
        self.progress.stats.source =
            Some(self.team.members.iter().take_while(|&&rank| rank != sender).count());
        self.idle_ticks = 0;
    }

    /// Tells a send's receiver that it has begun, or that it is no longer held.
    pub fn announce(&mut self, flow: &mut Flow, links: &mut dyn Links) {
        let Key::Sent { to, .. } = self.progress.key else { return };
        let was_offered = std::mem::replace(&mut self.is_offered, true);
        if !was_offered {
            let kind = if self.hold.is_some() { Kind::HeldOffer } else { Kind::Offer };
            flow.send(links, to, self.progress.header(&self.plan, to, kind), &[]);
        }
        if self.hold.is_none() && (was_offered || self.allotment.is_none()) {
            self.progress.ask(&self.plan, to, flow, links);
        }
    }

    /// Whether a send's receiver has made room for some of it.
    pub fn has_been_granted(&self) -> bool {
        self.is_granted || self.progress.peers.iter().any(|peer| peer.opened > 0)
    }

    /// The open segments that `allotment` has memory for.
    fn allowance(&self, allotment: Allotment) -> u32 {
        let (most, footprint) = (self.plan.window.end, self.plan.footprint);
        if allotment.bytes >= footprint {
            return most;
        }
        (allotment.bytes / (footprint / most as usize)).clamp(1, most as usize) as u32
    }

    fn retired(&self) -> u32 {
        self.progress.opened - self.window.passes.len() as u32
    }

    /// Whether a frame for this segment can be taken now. Control frames count as segment 0.
    pub fn has_opened(&self, segment: u32) -> bool {
        segment < self.progress.opened
    }

    /// A call ends only once its bytes have left the process, and its GPU work is known to be good.
    fn is_done(&mut self, links: &mut dyn Links) -> bool {
        if self.retired() < self.plan.segments || self.progress.device_jobs > 0 {
            return false;
        }
        let undrained = self.plan.program.peers.iter().find(|&&peer| !links.is_drained(peer));
        undrained.inspect(|&&peer| self.progress.stall(Need::Drain(peer), 0)).is_none()
    }

    /// Runs `work`, if the call's buffers are at hand.
    fn with_context<T>(
        &mut self,
        resources: &mut Resources,
        turn: &mut Turn<impl Links>,
        work: impl FnOnce(&mut VecDeque<Pass>, &Plan, &mut [Memory], &mut Context) -> Result<T, Fault>,
    ) -> Result<Option<T>, Fault> {
        let mut memories = Memories::new();
        let lent = buffers(&mut self.owned, self.progress.id, &mut turn.lent);
        let Some(buffers) = lent.filter(|_| !self.window.passes.is_empty()) else {
            return Ok(None);
        };
        self.plan.lend(buffers, &mut memories)?;
        let mut context =
            Context { progress: &mut self.progress, resources, links: turn.links, waker: turn.waker };
        work(&mut self.window.passes, &self.plan, &mut memories, &mut context).map(Some)
    }

    /// Opens segments and runs them as far as they go.
    pub fn advance(&mut self, resources: &mut Resources, turn: &mut Turn<impl Links>) -> Result<Run, Fault> {
        let Some(allotment) = self.allotment.filter(|_| self.hold.is_none()) else { return Ok(Run::Stalled) };
        if self.progress.opened == 0 {
            let Some(buffers) = buffers(&mut self.owned, self.progress.id, &mut turn.lent) else {
                return Ok(Run::Unlent);
            };
            buffers.prepare()?;
        }
        let mut moved = self.open(allotment, resources)?;
        let ran = self.with_context(resources, turn, |passes, plan, memories, context| {
            let mut moved = false;
            for pass in passes {
                for lane in 0..plan.program.lanes.len() {
                    moved |= pass.run(plan, lane, None, memories, context)?;
                }
            }
            Ok(moved)
        })?;
        moved |= ran == Some(true);
        moved |= self.open(allotment, resources)?;

        for (index, &rank) in self.plan.program.peers.iter().enumerate() {
            let peer = self.progress.peers[index];
            if peer.is_asking && peer.told < self.progress.opened {
                resources.flow.send(
                    turn.links,
                    rank,
                    self.progress.header(&self.plan, rank, Kind::Grant),
                    &[],
                );
            }
            resources.flow.settle(turn.links, rank);
        }
        if moved {
            self.note_progress();
        }
        Ok(match ran {
            _ if self.is_done(turn.links) => Run::Done,
            None if !self.window.passes.is_empty() => Run::Unlent,
            _ if moved => Run::Moved,
            _ => Run::Stalled,
        })
    }

    fn note_progress(&mut self) {
        self.idle_ticks = 0;
        self.is_reported = false;
        self.is_explained = false;
    }

    /// Moves the window on. It is kept short, so that data is reduced while it is in cache, unless a peer
    /// with a longer one, such as a GPU rank, would be held up.
    fn open(&mut self, allotment: Allotment, resources: &mut Resources) -> Result<bool, Fault> {
        self.window.retire(&self.plan);
        if self.progress.opened == self.plan.segments {
            return Ok(false);
        }
        let (retired, window) = (self.retired(), &self.plan.window);
        let theirs = self.progress.peers.iter().map(|peer| peer.opened).max().unwrap_or(0);
        let wanted =
            theirs.saturating_sub(retired).clamp(window.start, window.end).min(self.allowance(allotment));
        let segments = self.progress.opened..retired.saturating_add(wanted).min(self.plan.segments);
        for segment in segments.clone() {
            self.window.open(&self.plan, segment);
            self.progress.opened += 1;
            for Early { from, header, payload } in
                resources.early.remove(&(self.progress.key, segment)).unwrap_or_default()
            {
                if let Some((pass, value)) = self.accept(from, &header, payload.len(), &mut resources.flow)? {
                    self.window.passes[pass].cells[value].location =
                        Location::Copy { bytes: payload, memory: None };
                }
            }
        }
        Ok(!segments.is_empty())
    }

    /// Takes a frame for a segment that has been opened, and uses its payload at once if it can.
    pub fn receive(
        &mut self,
        from: Rank,
        header: &Header,
        payload: &[u8],
        resources: &mut Resources,
        turn: &mut Turn<impl Links>,
    ) -> Result<(), Fault> {
        self.note_progress();
        let Some((pass, value)) = self.accept(from, header, payload.len(), &mut resources.flow)? else {
            return Ok(());
        };
        self.window.passes[pass].cells[value].location = Location::Frame;
        self.with_context(resources, turn, |passes, plan, memories, context| {
            passes[pass].run(plan, plan.program.values[value].lane, Some(payload), memories, context)
        })?;
        let cell = &mut self.window.passes[pass].cells[value];
        if matches!(cell.location, Location::Frame) {
            cell.location = match cell.uses {
                0 => Location::Nowhere,
                _ => Location::Copy { bytes: resources.pool.copy(payload), memory: None },
            };
        }
        Ok(())
    }

    /// Takes a frame whose first `placed` bytes of payload lie in the output already.
    pub fn receive_in_place(
        &mut self,
        from: Rank,
        header: &Header,
        placed: usize,
        rest: &[u8],
        resources: &mut Resources,
        turn: &mut Turn<impl Links>,
    ) -> Result<(), Fault> {
        self.note_progress();
        let Some((pass, value)) = self.accept(from, header, placed + rest.len(), &mut resources.flow)? else {
            return Ok(());
        };
        self.window.passes[pass].cells[value].location = match rest {
            [] => Location::Caller { memory: self.plan.outputs.start },
            _ => Location::PartlyStored { placed, rest: resources.pool.copy(rest) },
        };
        self.with_context(resources, turn, |passes, plan, memories, context| {
            passes[pass].run(plan, plan.program.values[value].lane, None, memories, context)
        })?;
        Ok(())
    }

    /// Gives `read` the place in the output for the `missing` part of a frame's payload, if storing it there is the
    /// very next thing that its lane would do.
    pub fn read_into<T>(
        &mut self,
        from: Rank,
        header: &Header,
        missing: Range<usize>,
        turn: &mut Turn<impl Links>,
        read: impl FnOnce(&mut [u8]) -> T,
    ) -> Option<T> {
        let (plan, pass) = (&self.plan, header.segment.checked_sub(self.retired())?);
        let (pass, &value) = (
            self.window.passes.get_mut(pass as usize)?,
            plan.program.arrivals.get(&(from, header.chunk as usize, true))?,
        );
        let (piece, dtype) = (plan.piece(value, header.segment), plan.signature.dtype);
        let is_due = header.form == Form::Final as u8 && pass.waits_to_store(plan, value);
        let is_sound = header.signature() == Some(plan.signature)
            && missing.end == plan.bytes(piece, Encoding::Raw)
            && dtype != DType::Bool;
        if !is_due || !is_sound {
            return None;
        }
        let mut memories = Memories::new();
        plan.lend(buffers(&mut self.owned, self.progress.id, &mut turn.lent)?, &mut memories).ok()?;
        let MemoryKind::Exclusive(output) = &mut memories[plan.outputs.start].kind else { return None };
        output[piece.starts[Side::Output as usize] as usize * dtype.size()..].get_mut(missing).map(read)
    }

    /// Checks a frame against the call. For data, returns the pass and the value that it brings, which the caller must give
    /// a location.
    fn accept(
        &mut self,
        from: Rank,
        header: &Header,
        len: usize,
        flow: &mut Flow,
    ) -> Result<Option<(usize, ValueId)>, Fault> {
        let (plan, me) = (&self.plan, self.team.members[self.team.rank]);
        let nonsense = |what| Fault::Nonsense(from, what);
        let theirs = header.signature().ok_or(nonsense("an unknown kind of call"))?;
        if theirs != plan.signature {
            return Err(match self.progress.key {
                Key::Collective { team, number } => Fault::Disagreement { team, number, rank: from, theirs },
                _ => Fault::Failed(Error::Unexpected {
                    sender: from,
                    sent: theirs.to_string(),
                    receiver: me,
                    expected: plan.signature.to_string(),
                }),
            });
        }
        let retired = self.retired();
        let peer =
            self.progress.peer(plan, from).ok_or(nonsense("a frame that the schedule does not have"))?;
        peer.opened = peer.opened.max(header.opened);
        match Kind::from_repr(header.kind) {
            Some(Kind::Eager) => flow.repay(from, len),
            Some(Kind::Granted) => {}
            kind => {
                peer.is_asking |= kind == Some(Kind::Ask);
                return Ok(None);
            }
        }

        let form = Form::from_repr(header.form).ok_or(nonsense("an unknown form of data"))?;
        let value = plan.program.arrivals.get(&(from, header.chunk as usize, form == Form::Final));
        let &value = value.ok_or(nonsense("a chunk that the schedule does not have"))?;
        let piece = plan.piece(value, header.segment);
        if header.share_len != piece.share_len {
            let share = |len: u64| format!("{len} {}", theirs.dtype);
            let expected = format!(
                "{} in call {}, {}",
                share(piece.share_len),
                self.progress.key.number(),
                theirs.collective
            );
            return Err(Fault::Failed(Error::Unexpected {
                sender: from,
                sent: share(header.share_len),
                receiver: me,
                expected,
            }));
        }
        if len != plan.bytes(piece, plan.encoding(value, form)) || (len == 0 && header.segment > 0) {
            return Err(nonsense("a segment of the wrong length"));
        }
        let pass = header.segment.checked_sub(retired).ok_or(nonsense("a segment twice"))? as usize;
        let cell = &mut self.window.passes[pass].cells[value];
        if !matches!(cell.location, Location::Awaited) {
            return Err(nonsense("a segment twice"));
        }
        cell.form = form;
        cell.contributions = header.contributions.into();
        self.progress.stats.bytes_received += len as u64;
        Ok(Some((pass, value)))
    }

    /// Takes a finished part of a device job, whose bytes `download` appends to a vector.
    pub fn deliver(
        &mut self,
        part: &Part<Ticket>,
        pool: &mut Pool,
        download: Download,
    ) -> Result<(), String> {
        self.note_progress();
        self.progress.device_jobs -= usize::from(part.is_last);
        self.progress.stats.kernel_launches += u64::from(part.launched);
        if part.len > 0 {
            let Ticket { segment, value, .. } = part.ticket;
            let pass = (segment - self.retired()) as usize;
            let cell = &mut self.window.passes[pass].cells[value];
            let len = self.plan.bytes(self.plan.piece(value, segment), self.plan.encoding(value, cell.form));
            if cell.download.capacity() == 0 {
                cell.download = pool.empty(len);
            }
            download(&mut cell.download)?;
            if part.is_last {
                cell.location =
                    Location::Copy { bytes: take(&mut cell.download), memory: cell.location.memory() };
            }
        }
        Ok(())
    }
}

/// A call's buffers, if they are its own or are lent for this turn.
fn buffers<'a>(
    owned: &'a mut Option<Box<dyn OwnedBuffers>>,
    id: CallId,
    lent: &'a mut Option<(CallId, &mut dyn Buffers)>,
) -> Option<&'a mut dyn Buffers> {
    match (owned, lent) {
        (Some(buffers), _) => Some(&mut **buffers),
        (None, Some((lent_to, buffers))) if *lent_to == id => Some(&mut **buffers),
        _ => None,
    }
}
