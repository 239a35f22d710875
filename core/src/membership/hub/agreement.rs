//! The two points at which every rank waits at the hub for all others: the vote that ends an elastic call,
//! and the start of the next epoch.
//!
//! The hub sends `Commit` to all ranks or to none before it sends `Failed`, which makes a call all or nothing.

use std::time::Duration;

use super::arrivals::Arrivals;
use super::client::{Client, Seat};
use super::state::Hub;
use crate::membership::ticks::{INQUIRY, TICK, is_worth_a_line, ticks_past};
use crate::wire::{FromHub, Wait};
use crate::{Error, Rank};

impl Hub {
    /// The ranks that have neither gone nor closed the group.
    fn staying(&self) -> impl Iterator<Item = (Rank, Seat)> {
        let stays =
            |(_, seat): &(Rank, Seat)| self.clients.get(seat).is_some_and(|client| client.held_by.is_none());
        self.seats.iter().copied().enumerate().filter(stays)
    }

    /// The clients that wait to be admitted.
    fn newcomers(&self) -> impl Iterator<Item = Seat> {
        self.clients
            .iter()
            .filter(|(_, client)| client.rank.is_none() && client.held_by.is_none())
            .map(|(&seat, _)| seat)
    }

    /// Notes that a rank has finished an elastic call. The last vote commits the call.
    pub(super) fn vote(&mut self, rank: Rank, is_sync: bool, deadline: Option<Duration>) {
        self.pending.voting.add(rank, deadline);
        if self.pending.voting.ranks.len() < self.seats.len() {
            return;
        }
        self.pending.voting = Arrivals::default();
        self.clients.values_mut().for_each(|client| client.broken_links = 0);
        if is_sync {
            let mut served_newcomers = !self.elastic.has_synced;
            for client in self.clients.values_mut().filter(|client| client.rank.is_some()) {
                served_newcomers |= !std::mem::replace(&mut client.has_state, true);
            }
            // A `sync` that has just served newcomers admits no more, unless the group is too small.
            // Otherwise a stream of newcomers could keep the group from its work.
            self.elastic.is_admitting = Some(self.seats.len()) < self.elastic.min_size
                || (!served_newcomers && self.newcomers().next().is_some());
            self.elastic.has_synced = true;
        } else {
            self.elastic.steps += 1;
        }
        (0..self.seats.len())
            .for_each(|rank| self.tell(rank, FromHub::Commit { admits: self.elastic.is_admitting }));
    }

    /// Notes that a rank asks for the next epoch. Unless the hub has invited that, it ends this one.
    pub(super) fn regroup(&mut self, rank: Rank, deadline: Option<Duration>) {
        if !self.elastic.is_admitting {
            self.fail(Error::RankFailed { rank, cause: "it called recover".into() });
        }
        self.regrouping.add(rank, deadline);
    }

    /// Acts on the clients that have come, arrived or gone. It runs after every event that can change those.
    pub(super) fn advance(&mut self) {
        self.end_if_state_is_lost();
        self.fail_if_a_voter_has_left();
        self.form_if_all_have_regrouped();
    }

    fn end_if_state_is_lost(&mut self) {
        let holds_state = |(_, seat)| !self.elastic.has_synced || self.clients[&seat].has_state;
        if self.is_elastic() && !self.staying().any(holds_state) {
            let error = Error::Dropped("every member that held the group's state has gone".into());
            let seats: Vec<_> = self.staying().map(|(_, seat)| seat).chain(self.newcomers()).collect();
            seats.into_iter().for_each(|seat| self.dismiss(seat, error.clone()));
        }
    }

    fn fail_if_a_voter_has_left(&mut self) {
        if !self.pending.voting.is_empty() && self.staying().count() < self.seats.len() {
            // The first rank that is not among those who stay.
            let rank = self.staying().enumerate().take_while(|&(index, (rank, _))| index == rank).count();
            self.fail(Error::ClosedEarly { rank, detail: "during an elastic call".into() });
        }
    }

    /// Members keep their order in the new epoch, and newcomers come after them.
    fn form_if_all_have_regrouped(&mut self) {
        if !self.regrouping.is_empty() && self.missing(&self.regrouping).is_empty() {
            let newcomers = self.newcomers().filter(|_| self.elastic.is_admitting);
            let seats: Vec<_> = self.staying().map(|(_, seat)| seat).chain(newcomers).collect();
            let least = self.elastic.min_size.filter(|_| self.elastic.is_admitting).unwrap_or(1);
            if seats.len() >= least.max(1) {
                self.form(seats);
            }
        }
    }

    fn missing(&self, arrivals: &Arrivals) -> Vec<Rank> {
        self.staying().map(|(rank, _)| rank).filter(|rank| !arrivals.ranks.contains(rank)).collect()
    }

    /// Tells the ranks that have arrived whom they wait for, and enforces their deadline.
    pub(super) fn tick_arrivals(&mut self) {
        self.pending.voting.tick();
        self.regrouping.tick();
        let (arrivals, wait, slack) = if !self.pending.voting.is_empty() {
            // A rank may be missing only because a straggler holds up its call. The slack lets that rank's
            // own deadline pass first, which names the straggler.
            (&self.pending.voting, Wait::Vote, 2 * INQUIRY)
        } else if !self.regrouping.is_empty() {
            (&self.regrouping, Wait::Join, 0)
        } else {
            return;
        };
        let missing = self.missing(arrivals);
        let arrived = arrivals.ranks.clone();
        let first = arrived.first().copied().unwrap_or(0);
        let overdue =
            arrivals.deadline.filter(|&deadline| arrivals.age >= ticks_past(deadline).saturating_add(slack));
        if is_worth_a_line(arrivals.age, self.config.patience) {
            let wanted =
                self.staying().count() + self.newcomers().count()..self.elastic.min_size.unwrap_or(0);
            let ranks = if missing.is_empty() { wanted.collect() } else { missing.clone() };
            let late = FromHub::Late { wait, after: TICK * arrivals.age, ranks };
            arrived.into_iter().for_each(|rank| self.tell(rank, late.clone()));
        }
        let Some(after) = overdue else { return };
        // If several ranks have not voted, one that answers pings and holds the state may only be waiting
        // for the others, so it is spared.
        let is_to_blame = |client: &Client| {
            client.silent_ticks > INQUIRY
                || (self.elastic.has_synced && !client.has_state)
                || missing.len() == 1
                || wait != Wait::Vote
        };
        let seats = missing.iter().map(|&rank| self.seats[rank]);
        for seat in seats.filter(|seat| is_to_blame(&self.clients[seat])).collect::<Vec<_>>() {
            self.evict(seat, format!("it kept the others waiting for more than {after:?}"));
        }
        if wait == Wait::Vote {
            self.fail(Error::Deadline { rank: first, after, late: missing, call: "an elastic call".into() });
        }
    }
}
