//! Makes sure that no wait is silent.

use super::links::AUDIT;
use super::{Action, Node, Phase};
use crate::error::name_ranks;
use crate::membership::{INQUIRY, is_overdue, ticks, ticks_past};
use crate::wire::{Key, ToHub, Wait};
use crate::{Error, Rank};

/// Ticks without progress after which a call is reported to the hub, which compares it with the others'.
const DOUBT: u32 = 2;

/// Ticks between looks at the hub's clock.
const CLOCK_PERIOD: u32 = 16;

impl Node {
    /// Lets one [`TICK`](crate::membership::TICK) pass.
    pub fn tick(&mut self) {
        self.executor.forget_devices();
        self.ticks = self.ticks.wrapping_add(1);
        // Reports must not pile up before what else the hub is told.
        if !self.executor.meter().is_unanswered {
            self.send_spans();
        }
        if self.ticks.is_multiple_of(CLOCK_PERIOD) {
            self.ask_time();
        }
        self.silent_ticks = self.silent_ticks.saturating_add(1);
        if let Some(timeout) =
            self.timeout.filter(|&timeout| self.has_hub && is_overdue(self.silent_ticks, timeout))
        {
            // Should the hub only have been slow, it must not go on counting on this rank.
            self.actions.push_back(Action::Tell(ToHub::Quit("it gave up on the hub".into())));
            self.hub_lost(format!("it has not answered for {timeout:?}"));
        }

        let (patience, mut line) = (ticks(self.group.patience), None);
        let (audit_period, mut wants_audit) = (ticks(self.timeout.unwrap_or_default()).max(2 * AUDIT), false);
        self.executor.each_running(|call, peers| {
            call.idle_ticks = call.idle_ticks.saturating_add(1);
            let (idle, signature) = (call.idle_ticks, call.plan.signature);
            wants_audit |= idle % audit_period == AUDIT;
            let what = match call.progress.key {
                Key::Collective { team, number } if idle == DOUBT => return self.asked.push((team, number)),
                // The hub names ranks that are late. This is for a call that all have begun.
                Key::Collective { number, .. }
                    if idle == patience.saturating_add(4 * DOUBT) && !call.was_remarked =>
                {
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
        self.check_deadlines();
        if self.is_running() {
            // A rank that is leaving, or is held by one, waits for frames outside any call.
            let is_parting = self.phase == Phase::Leaving || !self.farewells.is_empty();
            self.audit_links(wants_audit || (is_parting && self.ticks % audit_period == AUDIT));
        }
    }

    /// The hub names the ranks that are late for a collective. If none is, this rank gives up by itself.
    fn check_deadlines(&mut self) {
        self.deadlines.values_mut().for_each(|(_, age)| *age = age.saturating_add(1));
        for (id, (after, age)) in self.deadlines.clone() {
            let Some(overdue) = age.checked_sub(ticks_past(after)) else { continue };
            let Some((call, peers)) = self.executor.find(id) else { continue };
            let signature = call.plan.signature;
            let (call, late) = match call.progress.key {
                Key::Collective { team, number } if overdue == 0 => {
                    self.report(team, number, Some(after));
                    continue;
                }
                Key::Collective { .. } if overdue < INQUIRY => continue,
                Key::Collective { number, .. } => (format!("call {number}, {signature}"), Vec::new()),
                Key::Sent { .. } => (format!("a send of {signature}"), peers.to_vec()),
                Key::Received { .. } => (format!("a receive of {signature}"), peers.to_vec()),
            };
            self.fail(Error::Deadline { rank: self.rank(), after, late, call });
        }
    }

    pub(super) fn remark(&mut self, wait: Wait, ranks: &[Rank]) {
        match wait {
            Wait::Join => self.notice("forming the group", ranks),
            Wait::Admission => self.actions.push_back(Action::Notice(format!(
                "webccl: after {:?}, this newcomer waits for the members to call sync",
                self.group.patience
            ))),
            Wait::Vote => self.notice("an elastic call", ranks),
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
