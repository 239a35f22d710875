//! A rank that closes the group is held until no other needs it.

use std::collections::BTreeSet;

use super::state::Hub;
use crate::Rank;
use crate::membership::ticks::{TICK, is_worth_a_line};
use crate::wire::{Calls, Farewell, FromHub, Wait};

impl Hub {
    /// Passes each rank the part of a farewell that concerns it. Each must answer with a release.
    pub(super) fn leave(&mut self, leaver: Rank, farewell: &Farewell) {
        let present: BTreeSet<_> = self.clients.values().filter_map(|client| client.rank).collect();
        for &rank in present.iter().filter(|&&rank| rank != leaver) {
            let shared = |calls: &&Calls| calls.members.is_empty() || calls.members.contains(&rank);
            let farewell = Farewell {
                calls: farewell.calls.iter().filter(shared).cloned().collect(),
                tallies: farewell.tallies.iter().filter(|(peer, _)| *peer == rank).copied().collect(),
            };
            self.tell(rank, FromHub::Left { leaver, farewell });
        }
        if let Some(client) = self.client(leaver) {
            client.held_by = Some(present);
        }
        self.release(leaver, leaver);
    }

    /// Tells each leaver that has waited long which ranks still hold it.
    pub(super) fn tick_leavers(&mut self) {
        for (&seat, client) in &mut self.clients {
            if let Some(held_by) = client.held_by.as_ref().filter(|held_by| !held_by.is_empty()) {
                client.waited_ticks = client.waited_ticks.saturating_add(1);
                if is_worth_a_line(client.waited_ticks, self.config.patience) {
                    let (after, ranks) = (TICK * client.waited_ticks, held_by.iter().copied().collect());
                    self.outbox.push_back((seat, FromHub::Late { wait: Wait::Close, after, ranks }));
                }
            }
        }
    }
}
