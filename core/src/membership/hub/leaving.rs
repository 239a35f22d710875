//! A rank that closes the group is held until no other needs it.

use std::collections::BTreeSet;

use super::Hub;
use crate::Rank;
use crate::membership::{TICK, is_worth_a_line};
use crate::wire::{Calls, Farewell, FromHub, Wait};

impl Hub {
    pub(super) fn leave(&mut self, leaver: Rank, farewell: &Farewell) {
        let present: BTreeSet<_> = self.guests.values().filter_map(|guest| guest.rank).collect();
        for &rank in present.iter().filter(|&&rank| rank != leaver) {
            let shared = |calls: &&Calls| calls.members.is_empty() || calls.members.contains(&rank);
            let farewell = Farewell {
                calls: farewell.calls.iter().filter(shared).cloned().collect(),
                tallies: farewell.tallies.iter().filter(|(peer, _)| *peer == rank).copied().collect(),
            };
            self.tell(rank, FromHub::Left { leaver, farewell });
        }
        if let Some(guest) = self.guest(leaver) {
            guest.held_by = Some(present);
        }
        self.release(leaver, leaver);
    }

    pub(super) fn release(&mut self, leaver: Rank, by: Rank) {
        if let Some(held_by) = self.guest(leaver).and_then(|guest| guest.held_by.as_mut())
            && held_by.remove(&by)
            && held_by.is_empty()
        {
            self.tell(leaver, FromHub::Released);
        }
    }

    pub(super) fn tick_leavers(&mut self) {
        for (&seat, guest) in &mut self.guests {
            if let Some(held_by) = guest.held_by.as_ref().filter(|held_by| !held_by.is_empty()) {
                guest.held_ticks = guest.held_ticks.saturating_add(1);
                if is_worth_a_line(guest.held_ticks, self.config.patience) {
                    let (after, ranks) = (TICK * guest.held_ticks, held_by.iter().copied().collect());
                    self.outbox.push_back((seat, FromHub::Late { wait: Wait::Close, after, ranks }));
                }
            }
        }
    }
}
