//! Makes sure that no wait is silent: it counts each call's ticks, and acts when they are too many.

use std::time::Duration;

use super::action::Action;
use super::epoch::Epoch;
use super::membership::{Membership, Phase};
use super::outcomes::Outcomes;
use super::router::AUDIT;
use crate::error::name_ranks;
use crate::executor::ActiveCall;
use crate::membership::{BLOCKED, BLOCKED_PERIOD, INQUIRY, TICK, is_worth_a_line, ticks, ticks_past};
use crate::wire::{Blocked, Key, ToHub, Wait};
use crate::{Error, Rank};

/// Ticks without progress after which a call is reported to the hub, which compares it with the others'.
const DOUBT: u32 = 2;

/// Ticks between looks at the hub's clock.
const CLOCK_PERIOD: u32 = 16;

/// The most calls that a blocked rank tells the hub of, as awaited and as held.
const MOST_AWAITED: usize = 16;
const MOST_HELD: usize = 256;

#[derive(Default)]
pub struct Watchdog {
    pub ticks: u32,
    /// Ticks since a call last began or moved.
    pub quiet_ticks: u32,
    /// The tick of the last line on standard error.
    last_line: Option<u32>,
}

impl Watchdog {
    pub fn tick(&mut self, epoch: &mut Epoch, membership: &mut Membership, outcomes: &Outcomes) {
        self.ticks = self.ticks.wrapping_add(1);
        self.quiet_ticks = self.quiet_ticks.saturating_add(1);
        // Spans must not pile up before what else the hub is told.
        if !epoch.executor.meter().is_unanswered {
            epoch.send_spans(membership);
        }
        if self.ticks.is_multiple_of(CLOCK_PERIOD) {
            epoch.ask_time(membership);
        }
        age_calls(epoch, membership);
        if let Some((idle, line)) = long_wait(epoch) {
            self.say(TICK * idle, &line, membership);
        }
        if epoch.is_running()
            && self.quiet_ticks >= BLOCKED
            && self.quiet_ticks.is_multiple_of(BLOCKED_PERIOD)
        {
            self.report_blockage(epoch, membership, outcomes);
        }
        check_deadlines(epoch, membership);
        if epoch.is_running() {
            self.audit_links(epoch, membership);
        }
    }

    /// Tells the hub what the caller waits for, so that it can find ranks that wait for each other.
    fn report_blockage(&mut self, epoch: &Epoch, membership: &mut Membership, outcomes: &Outcomes) {
        let executor = &epoch.executor;
        let is_awaited =
            |call: &&ActiveCall| membership.phase == Phase::Closing || outcomes.is_awaited(call.progress.id);
        let awaited: Vec<_> = executor.calls().filter(is_awaited).take(MOST_AWAITED).collect();
        let obstacles: Option<Vec<_>> = awaited.iter().map(|call| executor.obstacle(call)).collect();
        if let Some(calls) = obstacles.filter(|calls| !calls.is_empty()) {
            let held = executor.held_collectives().take(MOST_HELD).collect();
            let frames = epoch.router.peers().map(|peer| (peer, executor.frames(peer))).collect();
            membership.tell(ToHub::Blocked(Blocked { ticks: self.quiet_ticks, calls, held, frames }));
        }
        // A wrong tag is so likely a mistake that it need not wait for the usual line.
        if self.quiet_ticks == BLOCKED + BLOCKED_PERIOD
            && let Some(call) = awaited.iter().find(|call| executor.passed_over(call).is_some())
        {
            self.say(TICK * self.quiet_ticks, &message_line(epoch, call), membership);
        }
    }

    /// Compares counts of frames with peers, through the hub: with all while this rank waits, and otherwise with
    /// those whose links have stalled.
    fn audit_links(&self, epoch: &Epoch, membership: &mut Membership) {
        let period = ticks(membership.timeout()).max(2 * AUDIT);
        let call_waits =
            epoch.executor.calls().any(|call| call.is_running() && call.idle_ticks % period == AUDIT);
        // A rank that is leaving, or is held by one, waits for frames outside any call.
        let is_parting = membership.phase == Phase::Leaving || !epoch.leavers.is_empty();
        let audits_all = call_waits || (is_parting && self.ticks % period == AUDIT);
        for peer in epoch.router.due_for_audit(self.ticks, audits_all) {
            membership.tell(ToHub::Audit { peer, sent: epoch.executor.frames(peer).0, is_answer: false });
        }
    }

    /// The hub has named the ranks that this one has long been waiting for.
    pub fn name_late(
        &mut self,
        wait: Wait,
        after: Duration,
        ranks: &[Rank],
        epoch: &mut Epoch,
        membership: &mut Membership,
    ) {
        let line = match wait {
            Wait::Join => waits_for("forming the group", ranks),
            Wait::Admission => "this newcomer waits for the members to call sync".into(),
            Wait::Vote => waits_for("an elastic call", ranks),
            Wait::Close => waits_for("closing the group", ranks),
            Wait::Call { team, number } => {
                let Some(call) = epoch.executor.call_mut(Key::Collective { team, number }) else { return };
                call.is_explained = true;
                waits_for(&call.describe(), ranks)
            }
        };
        self.say(after, &line, membership);
    }

    /// Thousands of calls may wait for one rank, so there is one line in a tick at most.
    fn say(&mut self, after: Duration, line: &str, membership: &mut Membership) {
        if self.last_line.replace(self.ticks) != Some(self.ticks) {
            membership.actions.push_back(notice(after, line));
        }
    }
}

/// A line on standard error about a wait.
pub fn notice(after: Duration, line: &str) -> Action {
    Action::Notice(format!("webccl: after {after:?}, {line}"))
}

/// Counts the tick for each call, and reports the collectives that have stopped moving.
fn age_calls(epoch: &mut Epoch, membership: &mut Membership) {
    let mut doubted = Vec::new();
    // The oldest unfinished collective of the team at hand. Calls come in order of team and number.
    let mut oldest: Option<(u64, u64)> = None;
    for call in epoch.executor.calls_mut() {
        if let Key::Collective { team, number } = call.progress.key
            && epoch.follows_torch
        {
            oldest.take_if(|(known, _)| *known != team);
            let (_, first) = *oldest.get_or_insert((team, number));
            if call.oldest_ahead.replace(first).is_some_and(|before| before != first) {
                call.age = 0;
            }
        }
        call.age = call.age.saturating_add(1);
        call.idle_ticks = call.idle_ticks.saturating_add(1);
        if let Key::Collective { team, number } = call.progress.key
            && call.is_running()
            && call.idle_ticks >= DOUBT
            && !call.is_reported
        {
            call.is_reported = true;
            doubted.push((team, number));
        }
    }
    for (team, number) in doubted {
        epoch.report(team, number, None, membership);
    }
}

/// A call whose wait is due a line that the hub will not give: its idle ticks, and the line.
fn long_wait(epoch: &Epoch) -> Option<(u32, String)> {
    let mut held = 0;
    epoch.executor.calls().find_map(|call| {
        // The hub names the ranks that are late for a collective, and gets the time to do so first.
        let is_collective = matches!(call.progress.key, Key::Collective { .. });
        let idle = call.idle_ticks.saturating_sub(if is_collective { 4 * DOUBT } else { 0 });
        if !is_worth_a_line(idle, epoch.group.patience) || call.is_explained {
            return None;
        }
        let line = match (call.is_running(), is_collective) {
            (true, true) => waits_for(
                &format!("{} which some rank has begun and is not awaiting,", call.describe()),
                call.peers(),
            ),
            (true, false) => message_line(epoch, call),
            (false, _) => {
                // The call that it waits for has a line of its own, if it is this group's. Looking takes long.
                held += 1;
                if held > MOST_AWAITED || epoch.executor.first_blocker(call).is_some() {
                    return None;
                }
                format!("{} waits for a call of another group, which uses the same memory", call.describe())
            }
        };
        Some((idle, line))
    })
}

fn message_line(epoch: &Epoch, call: &ActiveCall) -> String {
    let hint = epoch.executor.passed_over(call).map(|hint| format!("; {hint}"));
    waits_for(&call.describe(), call.peers()) + &hint.unwrap_or_default()
}

fn waits_for(what: &str, ranks: &[Rank]) -> String {
    format!("{what} waits for {}", if ranks.is_empty() { "any rank".into() } else { name_ranks(ranks) })
}

/// The hub names the ranks that are late for a collective. If none is, this rank gives up by itself.
pub fn check_deadlines(epoch: &mut Epoch, membership: &mut Membership) {
    let missed = epoch.executor.calls().find_map(|call| {
        let after = call.deadline?;
        let overdue = call.age.checked_sub(ticks_past(after))?;
        let late = match call.progress.key {
            Key::Collective { team, number } if overdue == 0 => {
                epoch.report(team, number, Some(after), membership);
                return None;
            }
            Key::Collective { .. } if overdue < INQUIRY => return None,
            Key::Collective { .. } => Vec::new(),
            _ => call.peers().to_vec(),
        };
        let call = call.describe().trim_end_matches(',').into();
        Some(Error::Deadline { rank: epoch.group.rank, after, late, call })
    });
    if let Some(error) = missed {
        epoch.fail(error, membership);
    }
}
