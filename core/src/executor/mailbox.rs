//! Pairs receives with the messages that peers have offered, each in the order in which they came.

use std::collections::{BTreeMap, BTreeSet};

use crate::{CallId, Rank};

/// What a receive asks for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub team: u64,
    /// In the whole group; `None` for any member.
    pub from: Option<Rank>,
    pub tag: u32,
}

/// A message that a peer has announced.
#[derive(Clone, Copy)]
pub struct Offer {
    pub team: u64,
    pub from: Rank,
    pub tag: u32,
    pub number: u64,
    /// Whether its sender has yet to finish an earlier call on its buffer.
    pub is_held: bool,
}

impl Offer {
    /// The two kinds of receive that take it.
    fn addresses(&self) -> [Address; 2] {
        [Some(self.from), None].map(|from| Address { team: self.team, from, tag: self.tag })
    }
}

#[derive(Default)]
pub struct Mailbox {
    /// The receives that have no message yet.
    posted: BTreeSet<(Address, CallId)>,
    /// The messages that have no receive yet, under both their addresses, with their place among all offers.
    offers: BTreeMap<(Address, u64), Offer>,
    arrivals: u64,
}

impl Mailbox {
    /// The earliest message for a receive. If there is none, the receive is kept.
    pub fn post(&mut self, address: Address, id: CallId) -> Option<Offer> {
        let Some((&(_, arrival), &offer)) = self.offers.range((address, 0)..=(address, u64::MAX)).next()
        else {
            self.posted.insert((address, id));
            return None;
        };
        for address in offer.addresses() {
            self.offers.remove(&(address, arrival));
        }
        Some(offer)
    }

    /// The earliest receive for a message. If there is none, the offer is kept.
    pub fn offer(&mut self, offer: Offer) -> Option<CallId> {
        let earliest = |address| self.posted.range((address, CallId(0))..=(address, CallId(u64::MAX))).next();
        let receives = offer.addresses().into_iter().filter_map(earliest).copied();
        let receive = receives.min_by_key(|&(_, id)| id);
        match receive {
            Some(receive) => _ = self.posted.remove(&receive),
            None => {
                self.arrivals += 1;
                self.offers.extend(offer.addresses().map(|address| ((address, self.arrivals), offer)));
            }
        }
        receive.map(|(_, id)| id)
    }

    pub fn withdraw(&mut self, address: Address, id: CallId) {
        self.posted.remove(&(address, id));
    }

    pub fn has_receives(&self) -> bool {
        !self.posted.is_empty()
    }

    /// A message from the right rank that a receive does not take, for its tag or for its sub-group.
    pub fn passed_over(&self, address: Address) -> Option<Offer> {
        let from_sender = self.offers.iter().filter(|((other, _), _)| other.from == address.from);
        let nearest = from_sender.min_by_key(|((other, arrival), _)| (other.team != address.team, *arrival));
        nearest.map(|(_, &offer)| offer).filter(|offer| address.from.is_some() || offer.team == address.team)
    }
}
