//! The part of a call that its instructions change: its statistics, and what it and its peers know of each other.

use smallvec::SmallVec;

use super::flow::Flow;
use crate::plan::Plan;
use crate::wire::{Header, Key, Kind};
use crate::{CallId, Links, Rank, ReducedOn, Stats, Team};

/// What a call can wait for, other than a frame or a device job of its own.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// Room on the link to a rank.
    Room(Rank),
    /// Credit with a rank.
    Credit(Rank),
    /// That all frames to a rank have left the process.
    Drain(Rank),
    /// A free stage on the device with this address.
    Stage(usize),
}

/// A need, and the bytes that would meet it.
pub type Stall = (Need, usize);

/// A call's dealings with one peer.
#[derive(Clone, Copy, Default)]
pub struct Peer {
    /// The segments that the peer has opened, as far as this rank knows, and the other way round.
    pub opened: u32,
    pub told: u32,
    was_asked: bool,
    pub is_asking: bool,
}

/// The part of a call that its passes change.
pub struct Progress {
    pub id: CallId,
    pub key: Key,
    pub stats: Stats,
    pub device_jobs: usize,
    /// What has stopped it since its last run began.
    pub stalls: SmallVec<[Stall; 2]>,
    header: Header,
    /// The segments that it has opened.
    pub opened: u32,
    /// In the order of the program's peers.
    pub peers: SmallVec<[Peer; 2]>,
}

impl Progress {
    pub fn new(id: CallId, key: Key, team: &Team, plan: &Plan) -> Self {
        let reduced_on = if plan.reduces_at.is_some() { ReducedOn::Device } else { ReducedOn::Host };
        let stats = Stats {
            call: key.number(),
            algorithm: plan.signature.algorithm,
            channels: plan.signature.channels,
            arrangement: plan.arrangement,
            steps: plan.hops,
            segments: plan.segments,
            bytes_sent: 0,
            bytes_received: 0,
            kernel_launches: 0,
            reduced_on: plan.signature.op.map(|_| reduced_on),
            source: None,
        };
        let header = Header::of_call(key, team.id, &plan.signature);
        let peers = SmallVec::from_elem(Peer::default(), plan.program.peers.len());
        Self { id, key, stats, device_jobs: 0, stalls: SmallVec::new(), header, opened: 0, peers }
    }

    pub fn stall(&mut self, need: Need, bytes: usize) {
        if self.stalls.last() != Some(&(need, bytes)) {
            self.stalls.push((need, bytes));
        }
    }

    pub fn peer(&mut self, plan: &Plan, rank: Rank) -> Option<&mut Peer> {
        self.peers.get_mut(plan.program.peers.binary_search(&rank).ok()?)
    }

    /// The header of a frame that is about to be sent.
    pub fn header(&mut self, plan: &Plan, to: Rank, kind: Kind) -> Header {
        let mut header = self.header.with_kind(kind);
        header.opened = self.opened;
        // An eager frame may wait unread until its segment opens, so it does not count as a grant.
        if let Some(peer) = self.peer(plan, to).filter(|_| kind != Kind::Eager) {
            peer.told = header.opened;
        }
        header
    }

    /// Asks for grants, once.
    pub fn ask(&mut self, plan: &Plan, to: Rank, flow: &mut Flow, links: &mut dyn Links) {
        if self.peer(plan, to).is_some_and(|peer| !std::mem::replace(&mut peer.was_asked, true)) {
            flow.send(links, to, self.header(plan, to, Kind::Ask), &[]);
        }
    }
}
