//! Finds out whose fault a failure is: by asking the ranks about a call, or by counting broken links.

use std::time::Duration;

use super::state::Hub;
use crate::membership::survey::{CallKey, Survey};
use crate::membership::ticks::{TICK, is_worth_a_line};
use crate::wire::{Answer, Calls, FromHub, Route, Wait};
use crate::{Error, Rank};

/// Ticks for which the hub holds back a broken link's error, as news of a lost rank would explain it better.
const LINK_GRACE: u32 = 2;

/// Links that a member of an elastic group may lose, with no call agreed on in between.
const MOST_BROKEN_LINKS: u32 = 2;

impl Hub {
    /// Ends the epoch. An elastic group goes on without the ranks that are to blame.
    pub(super) fn blame(&mut self, error: Error) {
        let worst_linked = match error {
            Error::LinkLost { rank, peer, .. } => self.count_break(rank, peer),
            _ => None,
        };
        if self.is_elastic() {
            for rank in worst_linked.into_iter().chain(self.culprits(&error)) {
                if let Some(&seat) = self.seats.get(rank) {
                    self.evict(seat, error.to_string());
                }
            }
        }
        self.fail(error);
    }

    /// The ranks that an error shows to be at fault.
    fn culprits(&self, error: &Error) -> Vec<Rank> {
        // Newcomers get the last ranks, so they come after all who hold the state.
        let holders = self.holders();
        let is_newcomer = |rank: &Rank| self.elastic.has_synced && *rank >= holders;
        match error {
            Error::RankFailed { rank, .. } => vec![*rank],
            Error::Deadline { late, .. } if late.is_empty() => {
                (0..self.seats.len()).filter(is_newcomer).collect()
            }
            Error::Deadline { late, .. } => late.clone(),
            Error::Mismatch { calls, .. } => {
                let odd = calls.iter().filter(|(_, call)| *call != calls[0].1).map(|&(rank, _)| rank);
                if odd.clone().all(|rank| is_newcomer(&rank)) { odd.collect() } else { Vec::new() }
            }
            _ => Vec::new(),
        }
    }

    /// Counts a broken link against both its ends. From an end's second break on, the link goes through the
    /// relay. Returns the end that has lost too many links, or the later to have joined if both have lost as many.
    fn count_break(&mut self, one: Rank, other: Rank) -> Option<Rank> {
        let count = |rank| {
            let client = self.client(rank)?;
            client.broken_links += 1;
            Some((client.broken_links, rank))
        };
        let (breaks, rank) = [one, other].map(count).into_iter().max()??;
        if breaks > 1 {
            self.remember_route(one, other, Route::Relay);
        }
        (breaks > MOST_BROKEN_LINKS).then_some(rank)
    }

    /// Takes what a rank knows about a call that is late or disputed, and asks the ranks that have yet to answer.
    /// `overdue` is the rank and its deadline, if that has passed.
    pub(super) fn report(
        &mut self,
        calls: Calls,
        answers: Vec<(Rank, Answer)>,
        overdue: Option<(Rank, Duration)>,
    ) {
        let Calls { team, members, count: number } = calls;
        // A missed deadline is judged by fresh answers, as a rank may have frozen since its last.
        let known = self
            .pending
            .surveys
            .remove(&(team, number))
            .filter(|survey| overdue.is_none() || survey.overdue.is_some());
        let is_new = known.is_none();
        let mut survey = known.unwrap_or_else(|| {
            Survey::new(if members.is_empty() { (0..self.seats.len()).collect() } else { members })
        });
        survey.overdue = survey.overdue.or(overdue);
        answers.into_iter().for_each(|(rank, answer)| survey.note(rank, answer));
        if is_new {
            survey.silent().into_iter().for_each(|rank| self.tell(rank, FromHub::Ask { team, number }));
        }
        self.judge((team, number), survey);
    }

    /// Acts on a survey's verdict, or keeps the survey open if it has none yet.
    fn judge(&mut self, call: CallKey, survey: Survey) {
        match survey.verdict(call.1) {
            _ if self.failure.is_some() => {}
            None => drop(self.pending.surveys.insert(call, survey)),
            Some(Err(error)) => self.blame(error),
            Some(Ok(())) => {}
        }
    }

    pub(super) fn tick_surveys(&mut self) {
        for (call, mut survey) in std::mem::take(&mut self.pending.surveys) {
            survey.tick();
            if is_worth_a_line(survey.age, self.config.patience) {
                let late = FromHub::Late {
                    wait: Wait::Call { team: call.0, number: call.1 },
                    after: TICK * survey.age,
                    ranks: survey.silent(),
                };
                survey.answers.keys().for_each(|&rank| self.tell(rank, late.clone()));
            }
            self.judge(call, survey);
        }
    }

    pub(super) fn tick_broken_link(&mut self) {
        if let Some((error, age)) = self.pending.broken_link.take() {
            if age + 1 >= LINK_GRACE {
                self.blame(error)
            } else {
                self.pending.broken_link = Some((error, age + 1))
            }
        }
    }
}
