//! What a driver reports about links, and what the hub does. The [`Router`](super::router::Router) decides.

use super::Node;
use super::router::Broken;
use crate::Rank;
use crate::wire::{LinkKind, ToHub};

impl Node {
    /// What carries the link to each rank, or would if a call needed it. `None` stands for this rank.
    pub fn link_kinds(&self) -> Vec<Option<LinkKind>> {
        self.router.kinds(&self.group)
    }

    /// A link has opened.
    pub fn linked(&mut self, peer: Rank, kind: LinkKind) {
        self.router.opened(peer, kind);
    }

    /// A link could not be opened as [`Action::Dial`](super::Action::Dial) said.
    pub fn dial_failed(&mut self, peer: Rank, cause: String) {
        if self.failure.is_none()
            && let Err(Broken(cause)) = self.router.dial_failed(&self.group, peer, cause, &mut self.actions)
        {
            self.link_lost(peer, cause);
        }
    }

    /// A link has closed.
    pub fn link_lost(&mut self, peer: Rank, cause: String) {
        if self.failure.is_none() && (!self.leavers.contains_key(&peer) || self.held.contains(&peer)) {
            self.tell(ToHub::LinkLost { peer, cause });
        }
    }

    /// Compares counts of frames, through the hub, with the peers whose links have stalled or with all.
    pub(super) fn audit_links(&mut self, all: bool) {
        for peer in self.router.due_for_audit(self.ticks, all) {
            self.tell(ToHub::Audit { peer, sent: self.executor.frames(peer).0, is_answer: false });
        }
    }

    pub(super) fn audited(&mut self, peer: Rank, sent: u64, is_answer: bool) {
        if !self.is_running() {
            return;
        }
        let (ours, received) = self.executor.frames(peer);
        if !is_answer {
            self.tell(ToHub::Audit { peer, sent: ours, is_answer: true });
        }
        let timeout = self.timeout.unwrap_or_default();
        if let Err(Broken(cause)) = self.router.audited(peer, sent, received, self.ticks, timeout) {
            self.link_lost(peer, cause);
        }
    }
}
