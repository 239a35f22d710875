//! Makes sure that no wait is silent.

use super::{Action, Node};
use crate::Rank;
use crate::error::name_ranks;
use crate::membership::{is_overdue, ticks};
use crate::wire::{Key, Wait};

/// Ticks without progress after which a call is reported to the hub, which compares it with the others'.
const DOUBT: u32 = 2;

impl Node {
    /// Lets one [`TICK`](crate::membership::TICK) pass.
    pub fn tick(&mut self) {
        self.executor.forget_devices();
        self.silent_ticks = self.silent_ticks.saturating_add(1);
        if let Some(timeout) =
            self.timeout.filter(|&timeout| self.has_hub && is_overdue(self.silent_ticks, timeout))
        {
            self.hub_lost(format!("it has not answered for {timeout:?}"));
        }

        let (patience, mut line) = (ticks(self.group.patience), None);
        self.executor.each_running(|call, peers| {
            call.idle_ticks = call.idle_ticks.saturating_add(1);
            let (idle, signature) = (call.idle_ticks, call.plan.signature);
            let what = match call.progress.key {
                Key::Collective { team, number } if idle == DOUBT => return self.asked.push((team, number)),
                // The hub names ranks that are late. This is for a call that all have begun.
                Key::Collective { number, .. } if idle == patience + 4 * DOUBT && !call.was_remarked => {
                    format!("call {number}, {signature}, which some rank has begun and is not awaiting,")
                }
                Key::Sent { .. } if idle == patience => format!("a send of {signature}"),
                Key::Received { .. } if idle == patience => format!("a receive of {signature}"),
                _ => return,
            };
            line.get_or_insert_with(|| (what, peers.to_vec()));
        });
        if let Some((what, ranks)) = line {
            self.notice(&what, &ranks);
        }
        self.answer_hub();
    }

    pub(super) fn remark(&mut self, wait: Wait, ranks: &[Rank]) {
        match wait {
            Wait::Join => self.notice("forming the group", ranks),
            Wait::Close => self.notice("closing the group", ranks),
            Wait::Call { team, number } => {
                let Some(call) = self.executor.call_mut(Key::Collective { team, number }) else { return };
                call.was_remarked = true;
                let what = format!("call {number}, {},", call.plan.signature);
                self.notice(&what, ranks);
            }
        }
    }

    fn notice(&mut self, what: &str, ranks: &[Rank]) {
        let ranks = if ranks.is_empty() { "any rank".into() } else { name_ranks(ranks) };
        self.actions.push_back(Action::Notice(format!(
            "webccl: after {:?}, {what} waits for {ranks}",
            self.group.patience
        )));
    }
}
