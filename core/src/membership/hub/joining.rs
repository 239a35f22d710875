//! Who may join, and which rank each founder gets.
//!
//! A founder is a member of the first epoch. Whoever comes to an elastic group beyond those is a newcomer.

use std::collections::BTreeSet;

use super::client::{Client, Seat};
use super::state::Hub;
use crate::membership::ticks::{TICK, is_worth_a_line};
use crate::wire::{FromHub, Joining, Wait};
use crate::{Error, MAX_RANKS, Rank};

impl Hub {
    /// Checks a client and gives it a seat. The last founder to come forms the group.
    pub(super) fn add_client(&mut self, mut joining: Joining) -> Result<Seat, String> {
        if let Some(failure) = self.failure.as_ref().filter(|_| self.clients.is_empty()) {
            return Err(format!("the group has failed: {failure}"));
        }
        if self.epoch > 0 && self.clients.is_empty() {
            return Err("the group has ended".into());
        }
        // A founder must fit only the other founders, so that an early newcomer cannot keep it out.
        let is_founder = self.epoch == 0 && self.has_room_for(&joining);
        let others = if is_founder { self.founders() } else { self.clients.keys().copied().collect() };
        self.check_fit(&joining, &others)?;
        if self.epoch == 0 {
            self.check_claims(&joining)?;
        }
        if !is_founder {
            self.check_newcomer(&joining)?;
            joining.rank = None;
        }

        let seat = Seat(self.next_seat);
        self.next_seat += 1;
        self.clients.insert(seat, Client { joining, ..Client::default() });
        self.outbox.push_back((seat, FromHub::Ping { timeout: self.config.timeout }));
        if is_founder {
            self.dismiss_misfits(seat);
            if others.len() + 1 == self.config.size {
                self.form_first_epoch();
            }
        }
        Ok(seat)
    }

    fn is_reserved(&self, joining: &Joining) -> bool {
        joining.rank.is_some_and(|rank| rank < self.config.reserved)
    }

    /// How many founders may come without a reserved rank.
    fn unreserved(&self) -> usize {
        self.config.size.saturating_sub(self.config.reserved)
    }

    fn has_room_for(&self, joining: &Joining) -> bool {
        let others = self.clients.values().filter(|client| !self.is_reserved(&client.joining));
        self.is_reserved(joining) || others.count() < self.unreserved()
    }

    /// The founders so far: the clients with a reserved rank, and the first to have come for the other ranks.
    fn founders(&self) -> Vec<Seat> {
        let mut unreserved = 0..self.unreserved();
        let is_founder =
            |(_, client): &(_, &Client)| self.is_reserved(&client.joining) || unreserved.next().is_some();
        self.clients.iter().filter(is_founder).map(|(&seat, _)| seat).collect()
    }

    /// Checks that a client can be in one group with `others`.
    fn check_fit(&self, joining: &Joining, others: &[Seat]) -> Result<(), String> {
        let is_elastic = |joining: &Joining| joining.min_size.is_some();
        match (is_elastic(joining), others.first().map(|seat| is_elastic(&self.clients[seat].joining))) {
            (false, Some(true)) => Err("the group is elastic, and this rank is not".into()),
            (true, Some(false)) => Err("this rank is elastic, and the group is not".into()),
            _ => self.preferences(joining.preferences, others.iter()).map(drop),
        }
    }

    /// Turns away the early newcomers that cannot be in one group with this founder.
    fn dismiss_misfits(&mut self, founder: Seat) {
        let misfit =
            |(&seat, client): (_, &Client)| Some((seat, self.check_fit(&client.joining, &[founder]).err()?));
        for (seat, cause) in self.clients.iter().filter_map(misfit).collect::<Vec<_>>() {
            self.dismiss(seat, Error::Setup(cause));
        }
    }

    fn check_claims(&self, joining: &Joining) -> Result<(), String> {
        let size = self.config.size;
        if let Some(expected) = joining.size.filter(|&expected| expected != size) {
            return Err(format!("the group has {size} ranks, but this rank expects {expected}"));
        }
        match joining.rank {
            Some(rank) if rank >= size => Err(format!("rank {rank} is not in a group of {size}")),
            Some(rank) if self.clients.values().any(|client| client.joining.rank == Some(rank)) => {
                Err(format!("rank {rank} has joined already"))
            }
            _ => Ok(()),
        }
    }

    fn check_newcomer(&self, joining: &Joining) -> Result<(), String> {
        // Room is kept for the founders who have yet to come.
        let absent = if self.epoch == 0 { self.config.size - self.founders().len() } else { 0 };
        if joining.min_size.is_none() || self.clients.len() + absent >= MAX_RANKS {
            let size = if self.epoch == 0 { self.config.size } else { self.clients.len() };
            Err(format!("the group of {size} is full"))
        } else if joining.is_source {
            let now = if self.epoch == 0 { "has no seat left for a founder" } else { "has begun" };
            Err(format!(
                "this rank names itself the source, but the group {now}; \
                 join without `source` to take the group's state, or start a new group"
            ))
        } else if self.epoch > 0 && joining.steps > self.elastic.steps {
            Err(format!(
                "this rank's state is from step {}, but the group is only at step {}; \
                 join without `steps` to take the group's state, or start a new group",
                joining.steps, self.elastic.steps
            ))
        } else {
            Ok(())
        }
    }

    /// The ranks that no client has asked for by number.
    fn unclaimed(&self) -> Vec<Rank> {
        let claimed: BTreeSet<_> = self.clients.values().filter_map(|client| client.joining.rank).collect();
        (0..self.config.size).filter(|rank| !claimed.contains(rank)).collect()
    }

    fn form_first_epoch(&mut self) {
        let mut free = self.unclaimed().into_iter();
        let mut seats = self.founders();
        seats.sort_by_cached_key(|seat| self.clients[seat].joining.rank.or_else(|| free.next()));
        self.elastic.min_size = seats.iter().filter_map(|seat| self.clients[seat].joining.min_size).max();
        match self.choose_sources(&seats) {
            Ok(()) => self.form(seats),
            Err(error) => self.fail(error),
        }
    }

    /// Marks the founders whose state may become the group's. If there are several, the first `sync`
    /// compares their states.
    fn choose_sources(&mut self, founders: &[Seat]) -> Result<(), Error> {
        let joining = |rank: Rank| &self.clients[&founders[rank]].joining;
        let named: Vec<_> = (0..founders.len()).filter(|&rank| joining(rank).is_source).collect();
        let (sources, least_holders) = match joining(0).rank {
            _ if !named.is_empty() => (named, 1),
            Some(_) => (vec![0], 1),
            // Any one of them may be the only one that has loaded a checkpoint.
            None => ((0..founders.len()).collect(), founders.len()),
        };
        let first = sources[0];
        let steps = joining(first).steps;
        if let Some(&other) = sources.iter().find(|&&rank| joining(rank).steps != steps) {
            let theirs = joining(other).steps;
            let difference = format!("rank {first} is at step {steps} and rank {other} at step {theirs}");
            return Err(Error::no_single_source(&difference));
        }
        self.elastic.steps = steps;
        self.elastic.least_holders = least_holders;
        for rank in sources {
            self.clients.entry(founders[rank]).and_modify(|client| client.has_state = true);
        }
        Ok(())
    }

    /// Tells clients that have waited long for the group to form, or for their admission, what they wait for.
    pub(super) fn tick_joiners(&mut self) {
        if self.epoch == 0 && is_worth_a_line(self.age, self.config.patience) {
            // Those who claimed no rank will get the last ones.
            let mut ranks = self.unclaimed();
            ranks.truncate(self.config.size - self.founders().len());
            let late = FromHub::Late { wait: Wait::Join, after: TICK * self.age, ranks };
            self.outbox.extend(self.clients.keys().map(|&seat| (seat, late.clone())));
        }
        for (&seat, client) in
            self.clients.iter_mut().filter(|(_, client)| self.epoch > 0 && client.rank.is_none())
        {
            client.waited_ticks = client.waited_ticks.saturating_add(1);
            if is_worth_a_line(client.waited_ticks, self.config.patience) {
                self.outbox.push_back((
                    seat,
                    FromHub::Late {
                        wait: Wait::Admission,
                        after: TICK * client.waited_ticks,
                        ranks: Vec::new(),
                    },
                ));
            }
        }
    }
}
