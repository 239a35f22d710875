//! Who may join, and which rank each gets.

use std::collections::{BTreeMap, BTreeSet};

use super::{Gate, Guest, Hub, Seat};
use crate::membership::{TICK, is_worth_a_line};
use crate::preferences::Preferences;
use crate::wire::{Entry, FromHub, Joining, Member, Route, Wait, Welcome};
use crate::{Error, MAX_RANKS, Rank};

impl Hub {
    /// Seats a founder or a newcomer, or says why not.
    pub fn join(&mut self, mut joining: Joining) -> Result<Seat, String> {
        if let Some(failure) = self.failure.as_ref().filter(|_| self.guests.is_empty()) {
            return Err(format!("the group has failed: {failure}"));
        }
        if self.epoch > 0 && self.guests.is_empty() {
            return Err("the group has ended".into());
        }
        // Those who wait for the founders have no say in what the group is like.
        let is_founder = self.epoch == 0 && self.has_seat_for(&joining);
        let others = if is_founder { self.founders() } else { self.guests.keys().copied().collect() };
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
        self.guests.insert(seat, Guest { joining, ..Guest::default() });
        self.outbox.push_back((seat, FromHub::Ping { timeout: self.config.timeout }));
        if is_founder {
            self.dismiss_misfits(seat);
            if others.len() + 1 == self.config.size {
                self.found();
            }
        }
        self.review_gates();
        Ok(seat)
    }

    fn is_reserved(&self, joining: &Joining) -> bool {
        joining.rank.is_some_and(|rank| rank < self.config.reserved)
    }

    fn open_seats(&self) -> usize {
        self.config.size.saturating_sub(self.config.reserved)
    }

    fn has_seat_for(&self, joining: &Joining) -> bool {
        let others = self.guests.values().filter(|guest| !self.is_reserved(&guest.joining));
        self.is_reserved(joining) || others.count() < self.open_seats()
    }

    /// Before the group forms: those with a reserved seat, and the first to come for the open ones.
    fn founders(&self) -> Vec<Seat> {
        let mut open_seats = 0..self.open_seats();
        let is_seated =
            |(_, guest): &(_, &Guest)| self.is_reserved(&guest.joining) || open_seats.next().is_some();
        self.guests.iter().filter(is_seated).map(|(&seat, _)| seat).collect()
    }

    /// Whether it can be in one group with `others`.
    fn check_fit(&self, joining: &Joining, others: &[Seat]) -> Result<(), String> {
        let is_elastic = |joining: &Joining| joining.min_size.is_some();
        match (is_elastic(joining), others.first().map(|seat| is_elastic(&self.guests[seat].joining))) {
            (false, Some(true)) => Err("the group is elastic, and this rank is not".into()),
            (true, Some(false)) => Err("this rank is elastic, and the group is not".into()),
            _ => self.preferences(joining.preferences, others.iter()).map(drop),
        }
    }

    /// Turns away those who have waited for a group that, as this founder shows, is not for them.
    fn dismiss_misfits(&mut self, founder: Seat) {
        let misfit =
            |(&seat, guest): (_, &Guest)| Some((seat, self.check_fit(&guest.joining, &[founder]).err()?));
        for (seat, cause) in self.guests.iter().filter_map(misfit).collect::<Vec<_>>() {
            self.guests.remove(&seat);
            self.outbox.push_back((seat, FromHub::Ended(Error::Setup(cause))));
        }
    }

    fn check_claims(&self, joining: &Joining) -> Result<(), String> {
        let size = self.config.size;
        if let Some(expected) = joining.size.filter(|&expected| expected != size) {
            return Err(format!("the group has {size} ranks, but this rank expects {expected}"));
        }
        match joining.rank {
            Some(rank) if rank >= size => Err(format!("rank {rank} is not in a group of {size}")),
            Some(rank) if self.guests.values().any(|guest| guest.joining.rank == Some(rank)) => {
                Err(format!("rank {rank} has joined already"))
            }
            _ => Ok(()),
        }
    }

    fn check_newcomer(&self, joining: &Joining) -> Result<(), String> {
        // Room is kept for the founders who have yet to come.
        let absent = if self.epoch == 0 { self.config.size - self.founders().len() } else { 0 };
        if joining.min_size.is_none() || self.guests.len() + absent >= MAX_RANKS {
            let size = if self.epoch == 0 { self.config.size } else { self.guests.len() };
            Err(format!("the group of {size} is full"))
        } else if joining.is_source {
            let now = if self.epoch == 0 { "has no seat left for a founder" } else { "has begun" };
            Err(format!(
                "this rank names itself the source, but the group {now}; \
                 join without `source` to take the group's state, or start a new group"
            ))
        } else if self.epoch > 0 && joining.steps > self.steps {
            Err(format!(
                "this rank's state is from step {}, but the group is only at step {}; \
                 join without `steps` to take the group's state, or start a new group",
                joining.steps, self.steps
            ))
        } else {
            Ok(())
        }
    }

    fn preferences<'a>(
        &self,
        first: Preferences,
        mut seats: impl Iterator<Item = &'a Seat>,
    ) -> Result<Preferences, String> {
        seats.try_fold(first, |merged, seat| merged.merge(self.guests[seat].joining.preferences))
    }

    fn unclaimed(&self) -> Vec<Rank> {
        let claimed: BTreeSet<_> = self.guests.values().filter_map(|guest| guest.joining.rank).collect();
        (0..self.config.size).filter(|rank| !claimed.contains(rank)).collect()
    }

    fn found(&mut self) {
        let (mut free, mut seats) = (self.unclaimed().into_iter(), self.founders());
        seats.sort_by_cached_key(|seat| self.guests[seat].joining.rank.or_else(|| free.next()));
        self.min_size = seats.iter().filter_map(|seat| self.guests[seat].joining.min_size).max();
        match self.choose_sources(&seats) {
            Ok(()) => self.form(seats),
            Err(error) => self.fail(error),
        }
    }

    /// Marks the founders whose state may become the group's. If there are several, the first `sync`
    /// compares their states.
    fn choose_sources(&mut self, founders: &[Seat]) -> Result<(), Error> {
        let joining = |rank: Rank| &self.guests[&founders[rank]].joining;
        let named: Vec<_> = (0..founders.len()).filter(|&rank| joining(rank).is_source).collect();
        let (sources, least_holders) = match joining(0).rank {
            _ if !named.is_empty() => (named, 1),
            Some(_) => (vec![0], 1),
            // Any one of them may be the only one that has loaded a checkpoint.
            None => ((0..founders.len()).collect(), founders.len()),
        };
        let (first, steps) = (sources[0], joining(sources[0]).steps);
        if let Some(&other) = sources.iter().find(|&&rank| joining(rank).steps != steps) {
            let theirs = joining(other).steps;
            let difference = format!("rank {first} is at step {steps} and rank {other} at step {theirs}");
            return Err(Error::no_single_source(&difference));
        }
        (self.steps, self.least_holders) = (steps, least_holders);
        for rank in sources {
            self.guests.entry(founders[rank]).and_modify(|guest| guest.has_state = true);
        }
        Ok(())
    }

    /// Commits a membership. Ranks keep their order, so newcomers come last.
    pub(super) fn form(&mut self, seats: Vec<Seat>) {
        let holders = seats.iter().filter(|seat| self.guests[seat].has_state).count();
        if !self.has_synced && holders < self.least_holders {
            self.guests.values_mut().for_each(|guest| guest.has_state = false);
        }
        let (mut machines, mut entries) = (BTreeMap::new(), Vec::new());
        let before: BTreeMap<_, _> =
            self.guests.iter_mut().map(|(&seat, guest)| (seat, guest.rank.take())).collect();
        for (rank, seat) in seats.iter().enumerate() {
            let Some(guest) = self.guests.get_mut(seat) else { continue };
            if before[seat].is_none() {
                guest.id = self.next_id;
                self.next_id += 1;
            }
            (guest.rank, guest.held_ticks) = (Some(rank), 0);
            guest.routes.retain(|peer, _| before.contains_key(peer));
            let (Joining { name, contact, machine, .. }, next) =
                (guest.joining.clone(), machines.len() as u32);
            let machine = *machines.entry(machine).or_insert(next);
            let member = Member { id: guest.id, name };
            entries.push(Entry { member, contact, machine, lacks_state: !guest.has_state });
        }
        let first = self.guests[&seats[0]].joining.preferences;
        let preferences = self.preferences(first, seats.iter()).expect("each was checked when it joined");

        self.seats = seats;
        self.epoch += 1;
        (self.voting, self.regrouping, self.is_admitting) = (Gate::default(), Gate::default(), false);
        (self.surveys, self.blockages, self.broken_link) = Default::default();
        let welcome = Welcome {
            rank: 0,
            epoch: self.epoch,
            entries: entries.into(),
            routes: Vec::new(),
            preferences,
            hub_inside: self.host(),
            patience: self.config.patience,
            cause: self.failure.take(),
            min_size: self.min_size,
            has_synced: self.has_synced,
            steps: self.steps,
            traces: self.config.traces,
        };
        for rank in 0..self.seats.len() {
            let routes = self.guests[&self.seats[rank]].routes.iter();
            let routes = routes.filter_map(|(peer, &route)| Some((self.guests[peer].rank?, route))).collect();
            self.tell(rank, FromHub::Welcome(Welcome { rank, routes, ..welcome.clone() }));
        }
    }

    /// The rank in whose process the hub runs.
    pub(super) fn host(&self) -> Option<Rank> {
        let id = self.config.inside?;
        self.guests.values().find_map(|guest| guest.rank.filter(|_| guest.id == id))
    }

    /// Spares later epochs the wait for a firewall that stays silent.
    pub(super) fn remember_route(&mut self, one: Rank, other: Rank, route: Route) {
        for (rank, peer) in [(one, other), (other, one)] {
            if let Some((peer, guest)) = self.seats.get(peer).copied().zip(self.guest(rank)) {
                guest.routes.insert(peer, route);
            }
        }
    }

    pub(super) fn tick_seating(&mut self) {
        if self.epoch == 0 && is_worth_a_line(self.age, self.config.patience) {
            // Those who claimed no rank will get the last ones.
            let mut ranks = self.unclaimed();
            ranks.truncate(self.config.size - self.founders().len());
            let late = FromHub::Late { wait: Wait::Join, after: TICK * self.age, ranks };
            self.outbox.extend(self.guests.keys().map(|&seat| (seat, late.clone())));
        }
        for (&seat, guest) in
            self.guests.iter_mut().filter(|(_, guest)| self.epoch > 0 && guest.rank.is_none())
        {
            guest.held_ticks = guest.held_ticks.saturating_add(1);
            if is_worth_a_line(guest.held_ticks, self.config.patience) {
                self.outbox.push_back((
                    seat,
                    FromHub::Late {
                        wait: Wait::Admission,
                        after: TICK * guest.held_ticks,
                        ranks: Vec::new(),
                    },
                ));
            }
        }
    }
}
