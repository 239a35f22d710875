//! What a driver feeds a node, and what it asks of it.

use std::ops::Range;

use super::action::Action;
use super::epoch::Health;
use super::membership::{HubConnection, Phase};
use super::rank::Node;
use super::router::Broken;
use super::watchdog::notice;
use crate::wire::{FromHub, LinkKind, ToHub};
use crate::{Error, Links, Rank, Turn};

impl Node {
    /// Takes a frame from a link.
    pub fn receive(&mut self, from: Rank, frame: &[u8], turn: &mut Turn<impl Links>) {
        if self.epoch.is_running()
            && let Err(fault) = self.epoch.executor.receive(from, frame, turn)
        {
            self.change(|epoch, membership| epoch.on_fault(fault, membership));
        }
    }

    /// The first step of receiving a frame in place, which saves a copy. `missing` is the part of its payload that has not
    /// been placed yet. If the payload belongs in the caller's output, `read` gets the place for that part, and fills it
    /// from its start as far as it can. Otherwise this returns `None`. Call it for each piece that comes.
    pub fn read_into<T>(
        &mut self,
        from: Rank,
        header: &[u8],
        missing: Range<usize>,
        turn: &mut Turn<impl Links>,
        read: impl FnOnce(&mut [u8]) -> T,
    ) -> Option<T> {
        if !self.epoch.is_running() {
            return None;
        }
        self.epoch.executor.read_into(from, header, missing, turn, read)
    }

    /// The second step, instead of [`Node::receive`]: the first `placed` bytes of the payload lie in the output.
    /// `rest` is empty, unless [`Node::read_into`] had no place for the last pieces because the buffer was not lent.
    pub fn receive_in_place(
        &mut self,
        from: Rank,
        header: &[u8],
        placed: usize,
        rest: &[u8],
        turn: &mut Turn<impl Links>,
    ) {
        if self.epoch.is_running()
            && let Err(fault) = self.epoch.executor.receive_in_place(from, header, placed, rest, turn)
        {
            self.change(|epoch, membership| epoch.on_fault(fault, membership));
        }
    }

    /// Does a bounded amount of what can be done without waiting. If it says that something moved, call
    /// it again.
    pub fn advance(&mut self, turn: &mut Turn<impl Links>) -> bool {
        let moved = self.change(|epoch, membership| epoch.advance(turn, membership));
        if moved {
            self.watchdog.quiet_ticks = 0;
        }
        let Self { epoch, membership, .. } = self;
        if membership.phase == Phase::Closing && epoch.executor.unfinished() == 0 {
            epoch.send_spans(membership);
            if epoch.is_running() {
                membership.tell(ToHub::Leave(epoch.executor.farewell()));
            }
            membership.phase = Phase::Leaving;
            membership.wake();
        }
        moved
    }

    /// Lets one [`TICK`](crate::membership::TICK) pass.
    pub fn tick(&mut self) {
        self.epoch.executor.forget_devices();
        if let Some(timeout) = self.membership.tick() {
            // Should the hub only have been slow, it must not go on counting on this rank.
            self.membership.quit("it gave up on the hub");
            self.hub_lost(format!("it has not answered for {timeout:?}"));
        }
        self.watchdog.tick(&mut self.epoch, &mut self.membership, &self.outcomes);
        self.outcomes.collect(&mut self.epoch.executor);
    }

    /// Takes a message from the hub. After a welcome, the driver drops the links of the epoch before.
    pub fn hear(&mut self, message: FromHub) {
        if !self.membership.has_hub() {
            return;
        }
        self.membership.note_heartbeat(None);
        let is_joining = self.membership.phase == Phase::Joining;
        let Self { epoch, membership, watchdog, .. } = self;
        match message {
            FromHub::Ping { timeout } => membership.note_heartbeat(Some(timeout)),
            FromHub::Time(asked, shown) => epoch.executor.meter().synchronise(asked, shown),
            FromHub::Welcome(group) if is_joining && group.rank < group.entries.len() => {
                self.enter_epoch(group)
            }
            FromHub::Welcome(_) => self.hub_lost("it described a group that makes no sense".into()),
            FromHub::Late { wait, after, ranks } => {
                watchdog.name_late(wait, after, &ranks, epoch, membership)
            }
            FromHub::Deadlock { after, line } => membership.actions.push_back(notice(after, &line)),
            FromHub::Ended(error) => self.end(error, false),

            // The rest is about an epoch, which this rank may have given up meanwhile.
            _ if is_joining => {}
            FromHub::Summon { .. } if epoch.failure().is_some() => {}
            FromHub::Summon { peer, route, tried } => {
                epoch.router.summoned(&epoch.group, peer, route, tried, &mut membership.actions)
            }
            FromHub::Audit { peer, sent, is_answer } => {
                epoch.audited(peer, sent, is_answer, watchdog.ticks, membership)
            }
            FromHub::Ask { team, number } => epoch.answer(team, number, membership),
            FromHub::Left { leaver, .. } if leaver >= epoch.group.entries.len() => {}
            FromHub::Left { leaver, farewell } => epoch.note_leaver(leaver, &farewell, membership),
            FromHub::Released => {
                membership.hub = HubConnection::None;
                membership.wake();
            }
            FromHub::Commit { admits } => {
                epoch.commit = Some(admits);
                membership.wake();
            }
            FromHub::Failed(error) => {
                epoch.fail(error, membership);
                if let Health::Failed(failure) = &mut epoch.health {
                    failure.is_confirmed = true;
                }
                membership.wake();
            }
        }
        self.outcomes.collect(&mut self.epoch.executor);
    }

    /// The control socket has closed.
    pub fn hub_lost(&mut self, cause: String) {
        if self.membership.has_hub() {
            // A launcher goes once its own ranks have left. A rank that is done too can still close cleanly.
            let epoch = &self.epoch;
            let has_released_all = !epoch.leavers.is_empty() && !epoch.leavers.holds_any();
            let was_done = epoch.is_running() && has_released_all && epoch.executor.unfinished() == 0;
            self.end(Error::HubLost { inside: epoch.group.hub_inside, cause }, was_done);
        }
    }

    /// A link has opened.
    pub fn linked(&mut self, peer: Rank, kind: LinkKind) {
        self.epoch.router.opened(peer, kind);
    }

    /// A link could not be opened as [`Action::Dial`] said.
    pub fn dial_failed(&mut self, peer: Rank, cause: String) {
        let Self { epoch, membership, .. } = self;
        if epoch.failure().is_none()
            && let Err(Broken(cause)) =
                epoch.router.dial_failed(&epoch.group, peer, cause, &mut membership.actions)
        {
            epoch.link_lost(peer, cause, membership);
        }
    }

    /// A link has closed.
    pub fn link_lost(&mut self, peer: Rank, cause: String) {
        self.epoch.link_lost(peer, cause, &mut self.membership);
    }

    /// The next thing for the driver to do.
    pub fn poll_action(&mut self) -> Option<Action> {
        self.membership.actions.pop_front()
    }

    /// Whether a call moves without being polled.
    pub fn has_background_calls(&self) -> bool {
        self.epoch.executor.background() > 0
    }

    /// Whether someone relies on the driver to watch the links while no call is being polled.
    pub fn needs_watching(&self) -> bool {
        self.has_background_calls()
            || self.outcomes.has_watchers()
            || (self.epoch.failure().is_none() && self.epoch.leavers.holds_any())
    }

    /// Whether a frame from this peer could move a call on.
    pub fn awaits(&self, peer: Rank) -> bool {
        self.epoch.executor.awaits(peer)
    }

    /// Whether a device is at work for a call.
    pub fn uses_device(&self) -> bool {
        self.epoch.executor.uses_device()
    }
}
