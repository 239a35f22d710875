//! The two places at which all ranks meet at the hub: to agree on a result, and to form the next epoch.
//!
//! A rank hears `Commit` before `Failed` only if every rank does, which makes a call all or nothing.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Guest, Hub, Seat};
use crate::membership::{INQUIRY, TICK, is_worth_a_line, ticks_past};
use crate::wire::{FromHub, Wait};
use crate::{Error, Rank};

#[derive(Default)]
pub struct Gate {
    arrived: BTreeSet<Rank>,
    /// Ticks since the first arrived, and the shortest of their deadlines.
    age: u32,
    deadline: Option<Duration>,
}

impl Gate {
    pub fn is_empty(&self) -> bool {
        self.arrived.is_empty()
    }

    fn enter(&mut self, rank: Rank, deadline: Option<Duration>) {
        self.arrived.insert(rank);
        self.deadline = self.deadline.into_iter().chain(deadline).min();
    }
}

impl Hub {
    /// The ranks that have neither gone nor said farewell.
    fn staying(&self) -> impl Iterator<Item = (Rank, Seat)> {
        let stays =
            |(_, seat): &(Rank, Seat)| self.guests.get(seat).is_some_and(|guest| guest.held_by.is_none());
        self.seats.iter().copied().enumerate().filter(stays)
    }

    /// How many ranks hold the state.
    pub(super) fn holders(&self) -> usize {
        self.guests.values().filter(|guest| guest.has_state && guest.rank.is_some()).count()
    }

    fn newcomers(&self) -> impl Iterator<Item = Seat> {
        self.guests
            .iter()
            .filter(|(_, guest)| guest.rank.is_none() && guest.held_by.is_none())
            .map(|(&seat, _)| seat)
    }

    pub(super) fn vote(&mut self, rank: Rank, is_sync: bool, deadline: Option<Duration>) {
        self.voting.enter(rank, deadline);
        if self.voting.arrived.len() < self.seats.len() {
            return;
        }
        self.voting = Gate::default();
        self.guests.values_mut().for_each(|guest| guest.broken_links = 0);
        if is_sync {
            let mut served_newcomers = !self.has_synced;
            for guest in self.guests.values_mut().filter(|guest| guest.rank.is_some()) {
                served_newcomers |= !std::mem::replace(&mut guest.has_state, true);
            }
            // One intake for each sync, so that a stream of newcomers cannot keep the group from its work.
            self.is_admitting = Some(self.seats.len()) < self.min_size
                || (!served_newcomers && self.newcomers().next().is_some());
            self.has_synced = true;
        } else {
            self.steps += 1;
        }
        (0..self.seats.len()).for_each(|rank| self.tell(rank, FromHub::Commit { admits: self.is_admitting }));
    }

    pub(super) fn regroup(&mut self, rank: Rank, deadline: Option<Duration>) {
        if !self.is_admitting {
            self.fail(Error::RankFailed { rank, cause: "it called recover".into() });
        }
        self.regrouping.enter(rank, deadline);
    }

    /// Acts on whoever has come or gone.
    pub(super) fn review_gates(&mut self) {
        if self.is_elastic() {
            let holds_state = |(_, seat)| !self.has_synced || self.guests[&seat].has_state;
            if !self.staying().any(holds_state) {
                let error = Error::Dropped("every member that held the group's state has gone".into());
                let seats: Vec<_> = self.staying().map(|(_, seat)| seat).chain(self.newcomers()).collect();
                for seat in seats {
                    self.guests.remove(&seat);
                    self.outbox.push_back((seat, FromHub::Ended(error.clone())));
                }
            }
        }
        if !self.voting.is_empty() && self.staying().count() < self.seats.len() {
            let rank = self.staying().enumerate().take_while(|&(index, (rank, _))| index == rank).count();
            self.fail(Error::ClosedEarly { rank, detail: "during an elastic call".into() });
        }
        if !self.regrouping.is_empty() && self.missing(&self.regrouping).is_empty() {
            let newcomers = self.newcomers().filter(|_| self.is_admitting);
            let seats: Vec<_> = self.staying().map(|(_, seat)| seat).chain(newcomers).collect();
            let least = self.min_size.filter(|_| self.is_admitting).unwrap_or(1);
            if seats.len() >= least.max(1) {
                self.form(seats);
            }
        }
    }

    fn missing(&self, gate: &Gate) -> Vec<Rank> {
        self.staying().map(|(rank, _)| rank).filter(|rank| !gate.arrived.contains(rank)).collect()
    }

    pub(super) fn tick_gates(&mut self) {
        for gate in [&mut self.voting, &mut self.regrouping] {
            gate.age = gate.age.saturating_add(u32::from(!gate.is_empty()));
        }
        // A rank may be missing at the vote because a straggler holds up its call. Its own deadline says so first.
        let gates = [(&self.voting, Wait::Vote, 2 * INQUIRY), (&self.regrouping, Wait::Join, 0)];
        let Some((gate, wait, slack)) = gates.into_iter().find(|(gate, ..)| !gate.is_empty()) else { return };
        let (missing, arrived) = (self.missing(gate), gate.arrived.clone());
        let first = arrived.first().copied().unwrap_or(0);
        let overdue =
            gate.deadline.filter(|&deadline| gate.age >= ticks_past(deadline).saturating_add(slack));
        if is_worth_a_line(gate.age, self.config.patience) {
            let wanted = self.staying().count() + self.newcomers().count()..self.min_size.unwrap_or(0);
            let ranks = if missing.is_empty() { wanted.collect() } else { missing.clone() };
            let late = FromHub::Late { wait, after: TICK * gate.age, ranks };
            arrived.into_iter().for_each(|rank| self.tell(rank, late.clone()));
        }
        let Some(after) = overdue else { return };
        // Of several that have not voted, those who answer and hold the state may be waiting for the others.
        let is_to_blame = |guest: &Guest| {
            guest.silent_ticks > INQUIRY
                || (self.has_synced && !guest.has_state)
                || missing.len() == 1
                || wait != Wait::Vote
        };
        let seats = missing.iter().map(|&rank| self.seats[rank]);
        for seat in seats.filter(|seat| is_to_blame(&self.guests[seat])).collect::<Vec<_>>() {
            self.expel(seat, format!("it kept the others waiting for more than {after:?}"));
        }
        if wait == Wait::Vote {
            self.fail(Error::Deadline { rank: first, after, late: missing, call: "an elastic call".into() });
        }
    }
}
