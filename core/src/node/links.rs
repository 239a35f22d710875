//! Finds a route for each link, and notices a link that has silently stopped carrying frames.

use serde::Serialize;

use super::{Action, Node};
use crate::Rank;
use crate::membership::ticks;
use crate::wire::handshake::LinkId;
use crate::wire::{RELAY, ToHub, Welcome};

/// Ticks between the audits of a link under suspicion.
pub const AUDIT: u32 = 4;

/// What carries a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, Serialize)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum LinkKind {
    /// Memory that both ranks map.
    SharedMemory,
    /// A WebSocket within one machine.
    Loopback,
    /// A WebSocket between two machines.
    Network,
    /// Two WebSockets that the hub joins.
    Relayed,
}

#[derive(Default)]
pub struct Link {
    route: u8,
    /// Why the earlier routes failed.
    tried: Vec<String>,
    is_open: bool,
    is_shared: bool,
    stall: Option<Stall>,
}

/// The peer is alive, and says that it has sent more frames than have come.
struct Stall {
    received: u64,
    audits: u32,
    /// Audits that were queued while a rank was busy arrive together, and count once.
    last_period: u32,
}

impl Node {
    /// The first route from `first` on that exists, with the rank that dials and the URL, unless it is the relay.
    fn route(&self, peer: Rank, first: u8) -> (u8, Option<(Rank, String)>) {
        let (low, high) = (self.rank().min(peer), self.rank().max(peer));
        let direct = (first..RELAY).find_map(|route| {
            let (from, to) = if route % 2 == 0 { (high, low) } else { (low, high) };
            let (dialler, listener) = (&self.group.entries[from], &self.group.entries[to]);
            // A tab would not accept a rank's certificate.
            let (is_usable, url) = match route {
                0 | 1 => (dialler.machine == listener.machine, &listener.contact.local),
                _ => (!dialler.is_tab(), &listener.contact.remote),
            };
            url.clone().filter(|_| is_usable).map(|url| (route, Some((from, url))))
        });
        direct.unwrap_or((RELAY, None))
    }

    fn first_route(&self, peer: Rank) -> u8 {
        self.group.routes.iter().find(|(rank, _)| *rank == peer).map_or(0, |&(_, route)| route)
    }

    /// What carries the link to each rank, or would if a call needed it. `None` stands for this rank.
    pub fn link_kinds(&self) -> Vec<Option<LinkKind>> {
        let Welcome { entries, preferences, .. } = &self.group;
        let may_share = |peer: Rank| {
            preferences.shares_memory && !entries[peer].is_tab() && !entries[self.rank()].is_tab()
        };
        let kind = |peer| {
            let link = self.links.get(&peer);
            let is_shared = link.filter(|link| link.is_open).map_or(may_share(peer), |link| link.is_shared);
            match link.map_or(self.route(peer, self.first_route(peer)).0, |link| link.route) {
                0 | 1 if is_shared => LinkKind::SharedMemory,
                0 | 1 => LinkKind::Loopback,
                RELAY => LinkKind::Relayed,
                _ => LinkKind::Network,
            }
        };
        (0..self.group.entries.len()).map(|peer| (peer != self.rank()).then(|| kind(peer))).collect()
    }

    /// Opens a link by the first route from `first` on, unless it has come that far.
    pub(super) fn link(&mut self, peer: Rank, first: u8, tried: Vec<String>, is_first_to_know: bool) {
        if peer == self.rank() || peer >= self.group.entries.len() || self.failure.is_some() {
            return;
        }
        let (route, direct) = self.route(peer, first.max(self.first_route(peer)));
        if self.links.get(&peer).is_some_and(|link| link.is_open || link.route >= route) {
            return;
        }
        let (dialler, url) = direct.unzip();
        if dialler != Some(peer) {
            let link = LinkId { epoch: self.group.epoch, from: self.rank(), to: peer };
            self.actions.push_back(Action::Dial { link, url });
        }
        if is_first_to_know && (dialler != Some(self.rank()) || !tried.is_empty()) {
            self.tell(ToHub::Summon { peer, route, tried: tried.clone() });
        }
        self.links.insert(peer, Link { route, tried, ..Link::default() });
    }

    /// A link has opened.
    pub fn linked(&mut self, peer: Rank) {
        let route = self.route(peer.min(self.group.entries.len() - 1), self.first_route(peer)).0;
        self.links.entry(peer).or_insert_with(|| Link { route, ..Link::default() }).is_open = true;
    }

    /// An open link is in shared memory.
    pub fn shared(&mut self, peer: Rank) {
        self.links.entry(peer).and_modify(|link| link.is_shared = true);
    }

    /// A link could not be opened as [`Action::Dial`] said.
    pub fn dial_failed(&mut self, peer: Rank, cause: String) {
        let Some(link) = self.links.get(&peer) else { return };
        let tried = [&link.tried[..], &[format!("rank {} tried {cause}", self.rank())]].concat();
        match link.route {
            RELAY => self.link_lost(peer, format!("it cannot be opened: {}", tried.join("; "))),
            route => self.link(peer, route + 1, tried, true),
        }
    }

    /// A link has closed.
    pub fn link_lost(&mut self, peer: Rank, cause: String) {
        if self.failure.is_none() && (!self.leavers.contains_key(&peer) || self.held.contains(&peer)) {
            self.tell(ToHub::LinkLost { peer, cause });
        }
    }

    /// Compares counts of frames, through the hub, with the peers under suspicion or with all.
    pub(super) fn audit_links(&mut self, is_waiting: bool) {
        let is_due = |link: &Link| is_waiting || (link.stall.is_some() && self.ticks.is_multiple_of(AUDIT));
        let peers: Vec<_> = self
            .links
            .iter()
            .filter(|(_, link)| link.is_open && is_due(link))
            .map(|(&peer, _)| peer)
            .collect();
        for peer in peers {
            self.tell(ToHub::Audit { peer, sent: self.executor.frames(peer).0, is_answer: false });
        }
    }

    pub(super) fn audited(&mut self, peer: Rank, sent: u64, is_answer: bool) {
        let ((ours, received), period) = (self.executor.frames(peer), self.ticks / AUDIT);
        if !self.is_running() {
            return;
        }
        if !is_answer {
            self.tell(ToHub::Audit { peer, sent: ours, is_answer: true });
        }
        let Some(link) = self.links.get_mut(&peer).filter(|link| link.is_open) else { return };
        link.stall.take_if(|stall| stall.received != received);
        if sent > received {
            let stall = link.stall.get_or_insert(Stall { received, audits: 0, last_period: period });
            stall.audits += u32::from(std::mem::replace(&mut stall.last_period, period) != period);
            // The first audit and the hub's verdict take some of the time-out.
            if stall.audits == (ticks(self.timeout.unwrap_or_default()) / AUDIT).saturating_sub(3).max(2) {
                self.link_lost(peer, "its frames have stopped arriving".into());
            }
        }
    }
}
