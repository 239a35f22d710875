//! Finds a route for each link of one epoch, and notices a link that has silently stopped carrying frames.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::action::Action;
use crate::Rank;
use crate::membership::ticks;
use crate::wire::handshake::LinkId;
use crate::wire::{LinkKind, Route, ToHub, Welcome};

/// Ticks between the audits of a stalled link. In an audit, two ranks compare counts of frames through the hub.
pub const AUDIT: u32 = 4;

/// One rank's links in one epoch. A link is opened when a call first needs it.
#[derive(Default)]
pub struct Router {
    links: BTreeMap<Rank, Link>,
}

enum Link {
    Opening {
        route: Route,
        /// Why the earlier routes failed.
        tried: Vec<String>,
    },
    Open {
        kind: LinkKind,
        stall: Option<Stall>,
    },
}

/// The peer is alive, and says that it has sent more frames than have come.
struct Stall {
    received: u64,
    audits: u32,
    /// Audits that were queued while a rank was busy arrive together, and count once.
    last_period: u32,
}

/// A route that two ranks can take.
struct Way {
    route: Route,
    /// The one rank that dials, and the URL at which the other listens. The relay has neither.
    direct: Option<(Rank, String)>,
}

/// Why a link is given up.
pub struct Broken(pub String);

impl Router {
    /// The peers whose links are open or opening.
    pub fn peers(&self) -> impl Iterator<Item = Rank> {
        self.links.keys().copied()
    }

    /// What carries the link to each rank, or would if a call needed it. `None` stands for this rank.
    pub fn kinds(&self, group: &Welcome) -> Vec<Option<LinkKind>> {
        let expected = |peer: Rank, route: Route| {
            let are_native = !group.entries[peer].is_tab() && !group.entries[group.rank].is_tab();
            match route.socket_kind() {
                LinkKind::Loopback if are_native && group.preferences.shares_memory => LinkKind::SharedMemory,
                kind => kind,
            }
        };
        let kind = |peer| match self.links.get(&peer) {
            Some(Link::Open { kind, .. }) => *kind,
            Some(Link::Opening { route, .. }) => expected(peer, *route),
            None => expected(peer, Way::find(group, peer, Route::FIRST).route),
        };
        (0..group.entries.len()).map(|peer| (peer != group.rank).then(|| kind(peer))).collect()
    }

    /// A call needs a link to this peer.
    pub fn want(&mut self, group: &Welcome, peer: Rank, actions: &mut VecDeque<Action>) {
        // A peer that is dialled on the first try learns of the link from the dial itself.
        if let Some(way) = self.try_route(group, peer, Route::FIRST, Vec::new(), actions)
            && way.direct.is_none_or(|(dialler, _)| dialler != group.rank)
        {
            actions.push_back(Action::Tell(ToHub::Summon { peer, route: way.route, tried: Vec::new() }));
        }
    }

    /// The peer has asked, through the hub, for a link by this route.
    pub fn summoned(
        &mut self,
        group: &Welcome,
        peer: Rank,
        route: Route,
        tried: Vec<String>,
        actions: &mut VecDeque<Action>,
    ) {
        self.try_route(group, peer, route, tried, actions);
    }

    /// Goes on to the next route, and tells the peer. It fails if there is none.
    pub fn dial_failed(
        &mut self,
        group: &Welcome,
        peer: Rank,
        cause: String,
        actions: &mut VecDeque<Action>,
    ) -> Result<(), Broken> {
        let Some(Link::Opening { route, tried }) = self.links.get(&peer) else { return Ok(()) };
        let tried = [&tried[..], &[format!("rank {} tried {cause}", group.rank)]].concat();
        let next =
            route.next().ok_or_else(|| Broken(format!("it cannot be opened: {}", tried.join("; "))))?;
        if let Some(Way { route, .. }) = self.try_route(group, peer, next, tried.clone(), actions) {
            actions.push_back(Action::Tell(ToHub::Summon { peer, route, tried }));
        }
        Ok(())
    }

    /// Takes the first route from `first` on, and dials if that falls to this rank. Returns `None` if the link has
    /// already come that far.
    fn try_route(
        &mut self,
        group: &Welcome,
        peer: Rank,
        first: Route,
        tried: Vec<String>,
        actions: &mut VecDeque<Action>,
    ) -> Option<Way> {
        if peer == group.rank || peer >= group.entries.len() {
            return None;
        }
        let way = Way::find(group, peer, first);
        match self.links.get(&peer) {
            Some(Link::Open { .. }) => return None,
            Some(Link::Opening { route, .. }) if *route >= way.route => return None,
            _ => {}
        }
        let (dialler, url) = way.direct.clone().unzip();
        if dialler != Some(peer) {
            let link = LinkId { epoch: group.epoch, from: group.rank, to: peer };
            actions.push_back(Action::Dial { link, route: way.route, url });
        }
        self.links.insert(peer, Link::Opening { route: way.route, tried });
        Some(way)
    }

    /// A link has opened, whichever end dialled.
    pub fn opened(&mut self, peer: Rank, kind: LinkKind) {
        self.links.insert(peer, Link::Open { kind, stall: None });
    }

    /// The peers to audit at this tick: those whose links have stalled or, with `all`, every one with an open link.
    pub fn due_for_audit(&self, tick: u32, all: bool) -> Vec<Rank> {
        let is_due = |link: &Link| match link {
            Link::Open { stall, .. } => all || (stall.is_some() && tick.is_multiple_of(AUDIT)),
            Link::Opening { .. } => false,
        };
        self.links.iter().filter(|(_, link)| is_due(link)).map(|(&peer, _)| peer).collect()
    }

    /// The peer says that it has `sent` frames, of which this rank has `received` some. It fails once, when frames
    /// have been missing for most of the `timeout` and none has come.
    pub fn audited(
        &mut self,
        peer: Rank,
        sent: u64,
        received: u64,
        tick: u32,
        timeout: Duration,
    ) -> Result<(), Broken> {
        let Some(Link::Open { stall, .. }) = self.links.get_mut(&peer) else { return Ok(()) };
        stall.take_if(|stall| stall.received != received);
        if sent <= received {
            return Ok(());
        }
        let period = tick / AUDIT;
        let stall = stall.get_or_insert(Stall { received, audits: 0, last_period: period });
        if stall.last_period != period {
            stall.last_period = period;
            stall.audits += 1;
        }
        // The first audit and the hub's verdict take some of the time-out.
        let most_audits = (ticks(timeout) / AUDIT).saturating_sub(3).max(2);
        if stall.audits == most_audits {
            return Err(Broken("its frames have stopped arriving".into()));
        }
        Ok(())
    }
}

impl Way {
    /// The first route from `first` on that exists, and has not failed in an earlier epoch.
    fn find(group: &Welcome, peer: Rank, first: Route) -> Self {
        let remembered = group.routes.iter().find(|(rank, _)| *rank == peer);
        let first = remembered.map_or(first, |&(_, route)| first.max(route));
        let direct = |route: Route| {
            let (from, to) = route.dialler_and_listener(group.rank, peer)?;
            let (dialler, listener) = (&group.entries[from], &group.entries[to]);
            let url = match route.socket_kind() {
                LinkKind::Loopback if dialler.machine == listener.machine => listener.contact.local.clone(),
                // A tab would not accept a rank's certificate.
                LinkKind::Network if !dialler.is_tab() => listener.contact.remote.clone(),
                _ => None,
            };
            Some(Self { route, direct: Some((from, url?)) })
        };
        let mut routes = std::iter::successors(Some(first), |route| route.next());
        routes.find_map(direct).unwrap_or(Self { route: Route::Relay, direct: None })
    }
}
