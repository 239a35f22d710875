//! Who may join, and which rank each gets.

use std::collections::{BTreeMap, BTreeSet};

use super::{Gate, Guest, Hub, HubConfig, Seat, ticks};
use crate::plan::Preferences;
use crate::wire::{Entry, FromHub, Joining, Member, Wait, Welcome};
use crate::{MAX_RANKS, Rank};

impl Hub {
    /// Seats a founder or a newcomer, or says why not.
    pub fn join(&mut self, joining: Joining) -> Result<Seat, String> {
        if let Some(failure) = self.failure.as_ref().filter(|_| self.guests.is_empty()) {
            return Err(format!("the group has failed: {failure}"));
        }
        let is_elastic = |joining: &Joining| joining.min_size.is_some();
        match self.guests.values().next().map(|guest| is_elastic(&guest.joining)) {
            None if self.epoch > 0 => return Err("the group has ended".into()),
            Some(true) if !is_elastic(&joining) => {
                return Err("the group is elastic, and this rank is not".into());
            }
            Some(false) if is_elastic(&joining) => {
                return Err("this rank is elastic, and the group is not".into());
            }
            _ if self.epoch == 0 => self.check_founder(&joining)?,
            _ if self.is_elastic() && self.guests.len() < MAX_RANKS => {}
            _ => return Err(format!("the group of {} is full", self.guests.len())),
        }
        self.preferences(joining.preferences, self.guests.keys())?;

        let seat = Seat(self.next_seat);
        self.next_seat += 1;
        self.guests.insert(seat, Guest { joining, ..Guest::default() });
        self.outbox.push_back((seat, FromHub::Ping { timeout: self.config.timeout }));
        if self.epoch == 0 && self.guests.len() == self.config.size {
            self.found();
        }
        self.review_gates();
        Ok(seat)
    }

    fn check_founder(&self, joining: &Joining) -> Result<(), String> {
        let HubConfig { size, reserved, .. } = self.config;
        if let Some(expected) = joining.size.filter(|&expected| expected != size) {
            return Err(format!("the group has {size} ranks, but this rank expects {expected}"));
        }
        let mut claims = self.guests.values().map(|guest| guest.joining.rank);
        let takes_open_seat = |claim: &Option<Rank>| claim.is_none_or(|rank| rank >= reserved);
        let open_seats = size.saturating_sub(reserved + claims.clone().filter(takes_open_seat).count());
        match joining.rank {
            Some(rank) if rank >= size => Err(format!("rank {rank} is not in a group of {size}")),
            Some(rank) if claims.any(|claim| claim == Some(rank)) => {
                Err(format!("rank {rank} has joined already"))
            }
            claim if takes_open_seat(&claim) && open_seats == 0 => {
                Err(format!("the group of {size} is full"))
            }
            _ => Ok(()),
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
        let mut free = self.unclaimed().into_iter();
        let mut seats: Vec<_> = self.guests.keys().copied().collect();
        seats.sort_by_cached_key(|seat| self.guests[seat].joining.rank.or_else(|| free.next()));
        self.min_size = self.guests.values().filter_map(|guest| guest.joining.min_size).max();
        self.form(seats);
    }

    /// Commits a membership. Ranks keep their order, so those who hold the state come first.
    pub(super) fn form(&mut self, seats: Vec<Seat>) {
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
            entries.push(Entry { member: Member { id: guest.id, name }, contact, machine });
        }
        let first = self.guests[&seats[0]].joining.preferences;
        let preferences = self.preferences(first, seats.iter()).expect("each was checked when it joined");

        self.seats = seats;
        self.epoch += 1;
        (self.voting, self.regrouping, self.is_admitting) = (Gate::default(), Gate::default(), false);
        (self.surveys, self.broken_link) = Default::default();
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
            holders: self.seats.iter().filter(|seat| self.guests[seat].has_state).count(),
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
    pub(super) fn remember_route(&mut self, one: Rank, other: Rank, route: u8) {
        for (rank, peer) in [(one, other), (other, one)] {
            if let Some((peer, guest)) = self.seats.get(peer).copied().zip(self.guest(rank)) {
                guest.routes.insert(peer, route);
            }
        }
    }

    pub(super) fn tick_seating(&mut self) {
        if self.epoch == 0 && self.age == ticks(self.config.patience) {
            // Those who claimed no rank will get the last ones.
            let mut ranks = self.unclaimed();
            ranks.truncate(self.config.size - self.guests.len());
            let late = FromHub::Late { wait: Wait::Join, ranks };
            self.outbox.extend(self.guests.keys().map(|&seat| (seat, late.clone())));
        }
        for (&seat, guest) in
            self.guests.iter_mut().filter(|(_, guest)| self.epoch > 0 && guest.rank.is_none())
        {
            guest.held_ticks = guest.held_ticks.saturating_add(1);
            if guest.held_ticks == ticks(self.config.patience) {
                self.outbox.push_back((seat, FromHub::Late { wait: Wait::Admission, ranks: Vec::new() }));
            }
        }
    }
}
