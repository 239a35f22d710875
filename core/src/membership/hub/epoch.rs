//! Begins an epoch: gives each member its rank, and tells all of them who is in the group.

use std::collections::BTreeMap;

use super::arrivals::Arrivals;
use super::client::Seat;
use super::state::{Hub, Pending};
use crate::preferences::Preferences;
use crate::wire::{Entry, FromHub, Joining, Member, Welcome};

impl Hub {
    /// Begins an epoch whose ranks are `seats`, in that order.
    pub(super) fn form(&mut self, seats: Vec<Seat>) {
        let holders = seats.iter().filter(|seat| self.clients[seat].has_state).count();
        if !self.elastic.has_synced && holders < self.elastic.least_holders {
            self.clients.values_mut().for_each(|client| client.has_state = false);
        }
        let entries = self.assign_ranks(&seats);
        let first = self.clients[&seats[0]].joining.preferences;
        let preferences = self.preferences(first, seats.iter()).expect("each was checked when it joined");

        self.seats = seats;
        self.epoch += 1;
        self.pending = Pending::default();
        self.regrouping = Arrivals::default();
        self.elastic.is_admitting = false;
        let welcome = Welcome {
            rank: 0,
            epoch: self.epoch,
            entries: entries.into(),
            routes: Vec::new(),
            preferences,
            hub_inside: self.hub_rank(),
            patience: self.config.patience,
            cause: self.failure.take(),
            min_size: self.elastic.min_size,
            has_synced: self.elastic.has_synced,
            steps: self.elastic.steps,
            traces: self.config.traces,
        };
        for rank in 0..self.seats.len() {
            let routes = self.clients[&self.seats[rank]].routes.iter();
            let routes =
                routes.filter_map(|(peer, &route)| Some((self.clients[peer].rank?, route))).collect();
            self.tell(rank, FromHub::Welcome(Welcome { rank, routes, ..welcome.clone() }));
        }
    }

    /// Gives each of `seats` its rank, and each newcomer its id. Returns what the ranks are told of each other.
    fn assign_ranks(&mut self, seats: &[Seat]) -> Vec<Entry> {
        let mut machines = BTreeMap::new();
        let mut entries = Vec::new();
        let before: BTreeMap<_, _> =
            self.clients.iter_mut().map(|(&seat, client)| (seat, client.rank.take())).collect();
        for (rank, seat) in seats.iter().enumerate() {
            let Some(client) = self.clients.get_mut(seat) else { continue };
            if before[seat].is_none() {
                client.id = self.next_id;
                self.next_id += 1;
            }
            client.rank = Some(rank);
            client.waited_ticks = 0;
            client.routes.retain(|peer, _| before.contains_key(peer));
            let Joining { name, contact, machine, .. } = client.joining.clone();
            let next = machines.len() as u32;
            let machine = *machines.entry(machine).or_insert(next);
            let member = Member { id: client.id, name };
            entries.push(Entry { member, contact, machine, lacks_state: !client.has_state });
        }
        entries
    }

    /// Merges `first` with the preferences of `seats`, or says how they conflict.
    pub(super) fn preferences<'a>(
        &self,
        first: Preferences,
        mut seats: impl Iterator<Item = &'a Seat>,
    ) -> Result<Preferences, String> {
        seats.try_fold(first, |merged, seat| merged.merge(self.clients[seat].joining.preferences))
    }
}
