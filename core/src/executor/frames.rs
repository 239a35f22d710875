//! Takes each frame to its call, or keeps it until the call or its segment is there.

use std::ops::Range;

use super::call::Hold;
use super::fault::Fault;
use super::lifecycle::Executor;
use super::mailbox::Offer;
use super::resources::Early;
use crate::wire::{Answer, Header, Key, Kind};
use crate::{Links, Rank, Turn};

impl Executor {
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
        let is_offer = matches!(kind, Kind::Offer | Kind::HeldOffer);
        let (call, meter) = (self.queue.calls.get_mut(&key), &mut self.resources.flow.meter);
        if meter.is_watching() && (is_offer || call.is_some()) {
            meter.arrived(from, header.sent_at, key.number(), payload.len());
        }
        let is_begun = match call {
            Some(call) if call.has_opened(segment) => {
                self.queue.agenda.wake(call);
                return call.receive(from, &header, payload, &mut self.resources, turn);
            }
            call => call.is_some(),
        };

        let theirs = header.signature().ok_or(nonsense("an unknown kind of call"))?;
        match (kind, key, is_begun) {
            // A late grant: the call has ended.
            (Kind::Grant, _, false) => return Ok(()),
            (Kind::Grant, Key::Sent { .. }, true) => self.queue.promote(key),
            (_, Key::Collective { team, number }, false) if number <= self.ledger.count(team) => {
                let agrees = self.answer(team, number).is_some_and(|(_, ours)| ours == Answer::Made(theirs));
                return Err(if agrees {
                    nonsense("a frame for a finished call")
                } else {
                    Fault::Disagreement { team, number, rank: from, theirs }
                });
            }
            (Kind::Granted, ..) => return Err(nonsense("data that was not granted")),
            (_, Key::Received { number, .. }, false) if is_offer => {
                let is_held = kind == Kind::HeldOffer;
                let offer = Offer { from, number, team: header.team, tag: theirs.root, is_held };
                self.resources.flow.peers[from].offers_received += 1;
                self.queue.offer(offer, &mut self.resources);
                return Ok(());
            }
            (_, Key::Received { .. }, true) => self.queue.release(key, Hold::Sender),
            _ => {}
        }
        let payload = self.resources.pool.copy(payload);
        self.resources.early.entry((key, segment)).or_default().push(Early { from, header, payload });
        Ok(())
    }

    /// See [`Node::read_into`](crate::Node::read_into).
    pub fn read_into<T>(
        &mut self,
        from: Rank,
        header: &[u8],
        missing: Range<usize>,
        turn: &mut Turn<impl Links>,
        read: impl FnOnce(&mut [u8]) -> T,
    ) -> Option<T> {
        let (header, _) = Header::split(header)?;
        self.queue.calls.get_mut(&header.key(from)?)?.read_into(from, &header, missing, turn, read)
    }

    /// See [`Node::receive_in_place`](crate::Node::receive_in_place).
    pub fn receive_in_place(
        &mut self,
        from: Rank,
        header: &[u8],
        placed: usize,
        rest: &[u8],
        turn: &mut Turn<impl Links>,
    ) -> Result<(), Fault> {
        let nonsense = |what| Fault::Nonsense(from, what);
        let (header, _) = Header::split(header).ok_or(nonsense("a frame without a header"))?;
        let (kind, key) =
            Kind::from_repr(header.kind).zip(header.key(from)).ok_or(nonsense("an unknown kind of frame"))?;
        let len = placed + rest.len();
        self.resources.flow.receive(from, &header, kind, len)?;
        let call = self.queue.calls.get_mut(&key).filter(|call| call.has_opened(header.segment));
        let call = call.ok_or(nonsense("a frame for a finished call"))?;
        let meter = &mut self.resources.flow.meter;
        if meter.is_watching() {
            meter.arrived(from, header.sent_at, key.number(), len);
        }
        self.queue.agenda.wake(call);
        call.receive_in_place(from, &header, placed, rest, &mut self.resources, turn)
    }
}
