//! Opens links, where ranks listen as native ones do. A dial takes time and can fail, and frames wait for it.

use std::time::Duration;

use webccl_core::wire::Route;
use webccl_core::wire::handshake::LinkId;

use super::world::{Event, Process};
use super::{Health, Simulator};

/// Takes the process that dials, its peer and the route. If the dial is to fail, returns after how long.
pub type Firewall = dyn FnMut(Process, Process, Route) -> Option<Duration> + Send;

impl Simulator {
    /// The process that has an end of a link, and its peer.
    pub(super) fn processes(&self, link: LinkId) -> (Process, Process) {
        let processes = &self.epochs[link.epoch as usize];
        (processes[link.from], processes[link.to])
    }

    pub(super) fn dial(&mut self, link: LinkId, route: Route) {
        let (process, peer) = self.processes(link);
        self.dialled[process] += 1;
        if !self.setup.listens {
            return self.nodes[process].linked(link.to, route.socket_kind());
        }
        let is_unreachable = route != Route::Relay && self.health[peer] != Health::Sound;
        let failure = (self.firewall)(process, peer, route).or(is_unreachable.then_some(Duration::ZERO));
        let end = self.world.now + self.world.delay() + failure.unwrap_or_default();
        if failure.is_some() {
            return self.world.at(end, Event::DialFails(link, route));
        }
        self.world.at(end, Event::Opens(link, route));
        // The relay opens each end when its own rank dials.
        if route != Route::Relay {
            let end = self.world.now + self.world.delay();
            self.world.at(end, Event::Opens(link.reversed(), route));
        }
    }

    pub(super) fn open(&mut self, link: LinkId, route: Route) {
        let (process, peer) = self.processes(link);
        if self.nodes[process].group().epoch == link.epoch {
            assert!(self.open_ends.insert((link.epoch, process, peer)), "{link:?} has opened twice");
            self.nodes[process].linked(link.to, route.socket_kind());
            self.turn(process);
        }
        self.retry_held_links();
    }

    pub(super) fn fail_dial(&mut self, link: LinkId, route: Route) {
        let (process, _) = self.processes(link);
        if self.nodes[process].group().epoch == link.epoch {
            self.nodes[process].dial_failed(link.to, format!("{route:?}"));
            self.turn(process);
        }
    }

    /// Whether frames between two processes have to wait for their link.
    pub(super) fn is_opening(&self, epoch: u32, one: Process, other: Process) -> bool {
        let is_open = |end| self.open_ends.contains(&end);
        self.setup.listens && !(is_open((epoch, one, other)) && is_open((epoch, other, one)))
    }
}
