//! Pairs receives with the messages that peers have offered, each in the order in which they came.

use std::collections::VecDeque;

use super::call::Call;
use crate::Rank;

/// A message that a peer has announced.
pub struct Offer {
    pub from: Rank,
    pub number: u64,
    pub team: u64,
    pub tag: u32,
}

/// A receive that has no message yet.
pub struct Posted {
    /// In the whole group; `None` for any member.
    pub from: Option<Rank>,
    pub call: Box<Call>,
}

impl Posted {
    fn takes(&self, offer: &Offer) -> bool {
        let Call { team, plan, .. } = &*self.call;
        (team.id, plan.signature.root) == (offer.team, offer.tag)
            && self.from.map_or_else(|| team.members.contains(&offer.from), |from| from == offer.from)
    }
}

#[derive(Default)]
pub struct Mailbox {
    pub posted: VecDeque<Posted>,
    offers: VecDeque<Offer>,
}

impl Mailbox {
    pub fn post(&mut self, receive: Posted) -> Option<(Posted, Offer)> {
        match self.offers.iter().position(|offer| receive.takes(offer)) {
            Some(index) => Some((receive, self.offers.remove(index)?)),
            None => {
                self.posted.push_back(receive);
                None
            }
        }
    }

    pub fn offer(&mut self, offer: Offer) -> Option<(Posted, Offer)> {
        match self.posted.iter().position(|receive| receive.takes(&offer)) {
            Some(index) => Some((self.posted.remove(index)?, offer)),
            None => {
                self.offers.push_back(offer);
                None
            }
        }
    }
}
