//! Flow control between two ranks. A browser cannot pause a socket, so a receiver must have room for
//! whatever is sent: either the sender pays from a bounded credit, or the receiver has opened the segment.

use bytemuck::Zeroable;

use super::fault::Fault;
use crate::meter::Meter;
use crate::plan::Plan;
use crate::wire::{Header, Kind, Tally};
use crate::{Links, Rank};

/// Credit that a rank extends to all its peers together, and to any one of them.
const TOTAL_CREDIT: usize = 8 << 20;
const PEER_CREDIT: usize = 2 << 20;

/// A larger message waits for its receive before any of it is sent, as it would use up the credit.
pub const LARGEST_EAGER: u64 = 1 << 20;

/// What a frame costs besides its payload, so that empty frames are bounded too.
const FRAME_COST: usize = 512;

#[derive(Clone, Default)]
pub struct Peer {
    /// Credit that this rank has used and not yet got back.
    spent: usize,
    /// Credit that the peer has used, and the part of it whose frames no longer wait.
    lent: usize,
    owed: usize,
    pub tally: Tally,
    pub frames_sent: u64,
    pub frames_received: u64,
    pub data_frames_received: u64,
    pub offers_received: u64,
    /// Unfinished calls that exchange data with it, and the sends among them.
    pub calls: usize,
    pub sends: usize,
    /// The credit that those sends may use.
    promised: usize,
    /// At most this much of `spent` went to sends that have ended. The rest comes back by itself, from collectives.
    unreceived: usize,
    is_linked: bool,
}

pub struct Flow {
    epoch: u32,
    credit: usize,
    pub peers: Vec<Peer>,
    /// Peers that a call needs a link to, and that the node has yet to hear of.
    pub unlinked: Vec<Rank>,
    pub meter: Meter,
}

impl Flow {
    pub fn new(size: usize, epoch: u32, meter: Meter) -> Self {
        Self {
            epoch,
            credit: (TOTAL_CREDIT / size).min(PEER_CREDIT),
            peers: vec![Peer::default(); size],
            unlinked: Vec::new(),
            meter,
        }
    }

    /// A call has begun to deal with these peers.
    pub fn engage(&mut self, ranks: &[Rank]) {
        for &rank in ranks {
            let peer = &mut self.peers[rank];
            peer.calls += 1;
            if !std::mem::replace(&mut peer.is_linked, true) {
                self.unlinked.push(rank);
            }
        }
    }

    pub fn disengage(&mut self, ranks: &[Rank]) {
        ranks.iter().for_each(|&rank| self.peers[rank].calls -= 1);
    }

    /// Counts a send that has begun, and says whether the credit covers it with the unfinished ones before it.
    /// If so, it can end without its receive.
    pub fn begin_send(&mut self, to: Rank, send: &Plan) -> bool {
        let peer = &mut self.peers[to];
        peer.sends += 1;
        peer.tally.messages_sent += 1;
        peer.promised += eager_cost(send);
        send.message_bytes() <= LARGEST_EAGER && peer.unreceived + peer.promised <= self.credit
    }

    pub fn end_send(&mut self, to: Rank, send: &Plan) {
        let (peer, cost) = (&mut self.peers[to], eager_cost(send));
        peer.sends -= 1;
        peer.promised -= cost;
        peer.unreceived = peer.spent.min(peer.unreceived + cost);
    }

    pub fn can_afford(&self, to: Rank, len: usize) -> bool {
        self.peers[to].spent + len + FRAME_COST <= self.credit
    }

    /// Pays for an eager frame, if there is enough credit.
    pub fn spend(&mut self, to: Rank, len: usize) -> bool {
        let affordable = self.can_afford(to, len);
        if affordable {
            self.peers[to].spent += len + FRAME_COST;
        }
        affordable
    }

    /// Sends a frame, which takes along any credit that is owed.
    pub fn send(&mut self, links: &mut dyn Links, to: Rank, header: Header, payload: &[u8]) {
        let peer = &mut self.peers[to];
        let credit = std::mem::take(&mut peer.owed);
        peer.lent -= credit;
        peer.frames_sent += 1;
        let mut header = header;
        (header.epoch, header.credit, header.sent_at) =
            (self.epoch, credit as u32, self.meter.stamp(self.meter.now()));
        links.send(to, bytemuck::bytes_of(&header), payload);
    }

    /// Books a frame that has arrived.
    pub fn receive(&mut self, from: Rank, header: &Header, kind: Kind, len: usize) -> Result<(), Fault> {
        let peer = self.peers.get_mut(from).ok_or(Fault::Nonsense(from, "a frame from outside the group"))?;
        if header.epoch != self.epoch {
            return Err(Fault::Nonsense(from, "a frame from another membership"));
        }
        peer.frames_received += 1;
        peer.spent = peer
            .spent
            .checked_sub(header.credit as usize)
            .ok_or(Fault::Nonsense(from, "credit that it never had"))?;
        peer.unreceived = peer.unreceived.min(peer.spent);
        match kind {
            Kind::Eager if peer.lent + len + FRAME_COST > self.credit => {
                return Err(Fault::Nonsense(from, "more than its credit"));
            }
            Kind::Eager => peer.lent += len + FRAME_COST,
            Kind::Granted => {}
            _ if len > 0 => return Err(Fault::Nonsense(from, "a payload in a control frame")),
            _ => return Ok(()),
        }
        peer.data_frames_received += 1;
        Ok(())
    }

    /// Notes that an eager frame has reached an open segment, whose memory now accounts for it.
    pub fn repay(&mut self, to: Rank, len: usize) {
        self.peers[to].owed += len + FRAME_COST;
    }

    /// Returns credit that has piled up for want of a frame to carry it.
    pub fn settle(&mut self, links: &mut dyn Links, to: Rank) {
        if self.peers[to].owed >= self.credit / 2 {
            self.send(links, to, Header::zeroed().with_kind(Kind::Credit), &[]);
        }
    }
}

/// The most credit that a send uses before its receive is there.
fn eager_cost(send: &Plan) -> usize {
    match send.message_bytes() {
        bytes @ ..=LARGEST_EAGER => bytes as usize + send.segments as usize * FRAME_COST,
        _ => 0,
    }
}
