//! Makes sure that no wait is silent.

use std::time::Duration;

use super::router::AUDIT;
use super::{Action, Node, Phase};
use crate::error::name_ranks;
use crate::executor::Call;
use crate::membership::{
    BLOCKED, BLOCKED_PERIOD, INQUIRY, TICK, is_overdue, is_worth_a_line, ticks, ticks_past,
};
use crate::wire::{Blocked, Key, ToHub, Wait};
use crate::{CallId, Error, Rank};

/// Ticks without progress after which a call is reported to the hub, which compares it with the others'.
const DOUBT: u32 = 2;

/// Ticks between looks at the hub's clock.
const CLOCK_PERIOD: u32 = 16;

/// The most calls that a blocked rank tells the hub of, as awaited and as held.
const MOST_AWAITED: usize = 16;
const MOST_HELD: usize = 256;

impl Node {
    /// Lets one [`TICK`] pass.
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

        let audit_period = ticks(self.timeout.unwrap_or_default()).max(2 * AUDIT);
        let (mut wants_audit, mut doubted) = (false, Vec::new());
        for call in self.executor.calls_mut() {
            call.age = call.age.saturating_add(1);
            call.idle_ticks = call.idle_ticks.saturating_add(1);
            if call.is_running() {
                wants_audit |= call.idle_ticks % audit_period == AUDIT;
            }
            if let Key::Collective { team, number } = call.progress.key
                && call.is_running()
                && call.idle_ticks >= DOUBT
                && !std::mem::replace(&mut call.is_doubted, true)
            {
                doubted.push((team, number));
            }
        }
        doubted.into_iter().for_each(|(team, number)| _ = self.report(team, number, None));
        self.name_a_long_wait();
        self.report_blockage();
        self.check_deadlines();
        if self.is_running() {
            // A rank that is leaving, or is held by one, waits for frames outside any call.
            let is_parting = self.phase == Phase::Leaving || !self.leavers.is_empty();
            self.audit_links(wants_audit || (is_parting && self.ticks % audit_period == AUDIT));
        }
    }

    fn name_a_long_wait(&mut self) {
        let (executor, patience) = (&self.executor, self.group.patience);
        let line = |call: &Call| {
            // The hub names the ranks that are late for a collective, and gets the time to do so first.
            let is_collective = matches!(call.progress.key, Key::Collective { .. });
            let idle = call.idle_ticks.saturating_sub(if is_collective { 4 * DOUBT } else { 0 });
            if !is_worth_a_line(idle, patience) || call.was_remarked {
                return None;
            }
            let (what, peers) = (call.describe(), call.peers());
            let line = match (call.is_running(), is_collective) {
                (true, true) => {
                    waits_for(&format!("{what} which some rank has begun and is not awaiting,"), peers)
                }
                (true, false) => waits_for(&what, peers) + &executor.passed_over(call).unwrap_or_default(),
                // The call that it waits for has a line of its own, if it is this group's.
                (false, _) if executor.first_blocker(call).is_some() => return None,
                (false, _) => format!("{what} waits for a call of another group, which uses the same memory"),
            };
            Some((idle, line))
        };
        // Of each run of held calls, only the first can be waiting for another group.
        let mut held = 0;
        let is_examined = |call: &&Call| {
            held += usize::from(!call.is_running());
            call.is_running() || held <= MOST_AWAITED
        };
        let first = executor.calls().filter(is_examined).find_map(line);
        if let Some((idle, line)) = first {
            self.say(TICK * idle, &line);
        }
    }

    /// If the caller waits and nothing moves, tells the hub for what, so that it can find ranks that wait for each other.
    fn report_blockage(&mut self) {
        self.quiet_ticks = self.quiet_ticks.saturating_add(1);
        if self.quiet_ticks < BLOCKED
            || !self.quiet_ticks.is_multiple_of(BLOCKED_PERIOD)
            || !self.is_running()
        {
            return;
        }
        let is_awaited = |call: &&Call| {
            self.phase == Phase::Closing
                || self.watchers.get(&call.progress.id).is_some_and(|watcher| watcher.awaits)
        };
        let awaited: Vec<_> = self.executor.calls().filter(is_awaited).take(MOST_AWAITED).collect();
        let obstacles: Option<Vec<_>> = awaited.iter().map(|call| self.executor.obstacle(call)).collect();
        // A wrong tag is so likely a mistake that it need not wait for the usual line.
        let wrong_tag =
            awaited.iter().filter(|_| self.quiet_ticks == BLOCKED + BLOCKED_PERIOD).find_map(|call| {
                self.executor.passed_over(call).map(|hint| waits_for(&call.describe(), call.peers()) + &hint)
            });
        if let Some(calls) = obstacles.filter(|calls| !calls.is_empty()) {
            let held = self.executor.held_collectives().take(MOST_HELD).collect();
            let frames = self.router.peers().map(|peer| (peer, self.executor.frames(peer))).collect();
            self.tell(ToHub::Blocked(Blocked { ticks: self.quiet_ticks, calls, held, frames }));
        }
        if let Some(line) = wrong_tag {
            self.say(TICK * self.quiet_ticks, &line);
        }
    }

    /// Treats a call as having just missed a deadline, for callers who count the time in a way of their own.
    pub fn time_out(&mut self, id: CallId, after: Duration) {
        if let Some(call) = self.executor.calls_mut().find(|call| call.progress.id == id) {
            (call.deadline, call.age) = (Some(after), ticks_past(after));
        }
        self.check_deadlines();
    }

    /// The hub names the ranks that are late for a collective. If none is, this rank gives up by itself.
    fn check_deadlines(&mut self) {
        let (mut reports, mut failure) = (Vec::new(), None);
        for call in self.executor.calls() {
            let Some(after) = call.deadline else { continue };
            let Some(overdue) = call.age.checked_sub(ticks_past(after)) else { continue };
            let late = match call.progress.key {
                Key::Collective { team, number } if overdue == 0 => {
                    reports.push((team, number, after));
                    continue;
                }
                Key::Collective { .. } if overdue < INQUIRY => continue,
                Key::Collective { .. } => Vec::new(),
                _ => call.peers().to_vec(),
            };
            let call = call.describe().trim_end_matches(',').into();
            failure = Some(Error::Deadline { rank: self.rank(), after, late, call });
            break;
        }
        reports.into_iter().for_each(|(team, number, after)| _ = self.report(team, number, Some(after)));
        if let Some(error) = failure {
            self.fail(error);
        }
    }

    /// The hub has named the ranks that this one has long been waiting for.
    pub(super) fn remark(&mut self, wait: Wait, after: Duration, ranks: &[Rank]) {
        let line = match wait {
            Wait::Join => waits_for("forming the group", ranks),
            Wait::Admission => "this newcomer waits for the members to call sync".into(),
            Wait::Vote => waits_for("an elastic call", ranks),
            Wait::Close => waits_for("closing the group", ranks),
            Wait::Call { team, number } => {
                let Some(call) = self.executor.call_mut(Key::Collective { team, number }) else { return };
                call.was_remarked = true;
                waits_for(&call.describe(), ranks)
            }
        };
        self.say(after, &line);
    }

    /// Thousands of calls may wait for one rank, so there is one line in a tick at most.
    pub(super) fn say(&mut self, after: Duration, line: &str) {
        if self.last_line.replace(self.ticks) != Some(self.ticks) {
            self.actions.push_back(Action::Notice(format!("webccl: after {after:?}, {line}")));
        }
    }
}

fn waits_for(what: &str, ranks: &[Rank]) -> String {
    format!("{what} waits for {}", if ranks.is_empty() { "any rank".into() } else { name_ranks(ranks) })
}
