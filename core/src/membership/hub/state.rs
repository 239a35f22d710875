//! What the hub knows, and the basic changes to it that all its rules share.

use std::collections::{BTreeMap, VecDeque};

use super::arrivals::Arrivals;
use super::client::{Client, Seat};
use super::config::HubConfig;
use super::deadlock::Blockages;
use crate::membership::survey::Surveys;
use crate::wire::{FromHub, Route};
use crate::{Error, MAX_RANKS, Rank};

/// One group's hub. Drivers feed it messages and ticks, and deliver what [`Hub::poll_message`] yields.
#[derive(Default)]
pub struct Hub {
    pub(super) config: HubConfig,
    pub(super) clients: BTreeMap<Seat, Client>,
    pub(super) next_seat: u64,
    pub(super) next_id: usize,
    /// 0 until the group has formed.
    pub(super) epoch: u32,
    /// The seat of each rank of this epoch. A seat stays here after its client has gone.
    pub(super) seats: Vec<Seat>,
    /// Ticks since the first rank joined.
    pub(super) age: u32,
    pub(super) pending: Pending,
    /// What ended this epoch.
    pub(super) failure: Option<Error>,
    /// The ranks that have asked for the next epoch.
    pub(super) regrouping: Arrivals,
    pub(super) elastic: ElasticState,
    pub(super) outbox: VecDeque<(Seat, FromHub)>,
}

/// The questions that are open in this epoch. They are dropped together when it ends.
#[derive(Default)]
pub struct Pending {
    pub surveys: Surveys,
    pub blockages: Blockages,
    /// The first broken link that a rank has reported, and the ticks since then.
    pub broken_link: Option<(Error, u32)>,
    /// The ranks that have finished the present elastic call.
    pub voting: Arrivals,
}

/// What the hub tracks for an elastic group.
#[derive(Default)]
pub struct ElasticState {
    /// Set when an elastic group forms, and `None` for any other group.
    pub min_size: Option<usize>,
    /// The step that the group's state is at.
    pub steps: u64,
    /// Whether the first `sync` has ended.
    pub has_synced: bool,
    /// If fewer holders than this are left at the first `sync`, the state counts as lost.
    pub least_holders: usize,
    /// Whether the next epoch takes in the newcomers that are waiting.
    pub is_admitting: bool,
}

impl Hub {
    /// A hub that waits for its ranks.
    pub fn new(config: HubConfig) -> Result<Self, Error> {
        if !(1..=MAX_RANKS).contains(&config.size) {
            return Err(Error::Setup(format!("a group has 1 to {MAX_RANKS} ranks, not {}", config.size)));
        }
        Ok(Self { config, ..Self::default() })
    }

    /// The next message to deliver.
    pub fn poll_message(&mut self) -> Option<(Seat, FromHub)> {
        self.outbox.pop_front()
    }

    /// Why the group failed, if it has and has not recovered.
    pub fn failure(&self) -> Option<&Error> {
        self.failure.as_ref().filter(|error| !(self.is_elastic() && error.is_churn()))
    }

    /// The number of epochs so far, which is 0 until the group has formed.
    pub fn epoch(&self) -> u32 {
        self.epoch
    }

    /// Whether the group is known to go on after a failure.
    pub fn is_resilient(&self) -> bool {
        self.is_elastic() || !self.regrouping.is_empty() || (self.epoch > 1 && self.failure.is_none())
    }

    pub(super) fn is_elastic(&self) -> bool {
        self.elastic.min_size.is_some()
    }

    /// Whether the group has ended and all its ranks have hung up.
    pub fn is_over(&self) -> bool {
        self.clients.is_empty() && (self.epoch > 0 || self.failure.is_some())
    }

    pub(super) fn client(&mut self, rank: Rank) -> Option<&mut Client> {
        self.clients.get_mut(self.seats.get(rank)?)
    }

    /// Sends a rank a message, unless it has gone.
    pub(super) fn tell(&mut self, rank: Rank, message: FromHub) {
        if let Some(&seat) = self.seats.get(rank).filter(|seat| self.clients.contains_key(seat)) {
            self.outbox.push_back((seat, message));
        }
    }

    /// The rank in whose process the hub runs.
    pub(super) fn hub_rank(&self) -> Option<Rank> {
        let id = self.config.inside?;
        self.clients.values().find_map(|client| client.rank.filter(|_| client.id == id))
    }

    /// How many ranks hold the state.
    pub(super) fn holders(&self) -> usize {
        self.clients.values().filter(|client| client.has_state && client.rank.is_some()).count()
    }

    /// Ends the epoch. Every rank gets the same error, because only the first one counts.
    pub(super) fn fail(&mut self, error: Error) {
        if self.failure.is_some() {
            return;
        }
        // A group that has not formed has no next epoch to wait for.
        if self.epoch == 0 {
            for seat in Vec::from_iter(self.clients.keys().copied()) {
                self.dismiss(seat, error.clone());
            }
        }
        let listeners =
            self.clients.iter().filter(|(_, client)| client.rank.is_some() && !client.is_released());
        self.outbox.extend(listeners.map(|(&seat, _)| (seat, FromHub::Failed(error.clone()))));
        self.pending = Pending::default();
        self.failure = Some(error);
    }

    /// Sends a client away without failing the group.
    pub(super) fn dismiss(&mut self, seat: Seat, error: Error) {
        self.clients.remove(&seat);
        self.outbox.push_back((seat, FromHub::Ended(error)));
    }

    /// Removes a client against its will. It is told why, so that a frozen one finds out when it wakes.
    pub(super) fn evict(&mut self, seat: Seat, cause: String) {
        if self.clients.contains_key(&seat) {
            self.outbox.push_back((seat, FromHub::Ended(Error::Dropped(cause.clone()))));
            self.remove(seat, cause);
        }
    }

    /// Forgets a client. If it is a rank that the others still need, the epoch fails.
    pub(super) fn remove(&mut self, seat: Seat, cause: String) {
        // One that has no rank yet, such as a tab being reloaded, just frees its seat.
        if let Some(client) = self.clients.remove(&seat)
            && let Some(rank) = if self.epoch == 0 { client.joining.rank } else { client.rank }
        {
            if client.is_released() {
                (0..self.seats.len()).for_each(|leaver| self.release(leaver, rank));
            } else {
                self.fail(Error::RankLost { rank, cause });
            }
        }
    }

    /// Notes that rank `by` no longer needs `leaver`. A leaver that no rank needs is told that it may go.
    pub(super) fn release(&mut self, leaver: Rank, by: Rank) {
        if let Some(held_by) = self.client(leaver).and_then(|client| client.held_by.as_mut())
            && held_by.remove(&by)
            && held_by.is_empty()
        {
            self.tell(leaver, FromHub::Released);
        }
    }

    /// Has two ranks start with this route in later epochs, so that they need not wait for a silent firewall again.
    pub(super) fn remember_route(&mut self, one: Rank, other: Rank, route: Route) {
        for (rank, peer) in [(one, other), (other, one)] {
            if let Some((peer, client)) = self.seats.get(peer).copied().zip(self.client(rank)) {
                client.routes.insert(peer, route);
            }
        }
    }
}
