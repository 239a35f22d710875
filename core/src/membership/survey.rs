//! The hub's comparison of what the ranks of a team did as one call.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::wire::Answer;
use crate::{Error, Rank};

/// Ticks for which a known disagreement waits for the remaining ranks, so that the error names them too.
const GRACE: u32 = 2;

/// Names a collective call by its team and its number in that team.
pub type CallKey = (u64, u64);

/// The surveys that have no verdict yet.
pub type Surveys = BTreeMap<CallKey, Survey>;

/// What the members of a team have answered about one call.
pub struct Survey {
    members: Vec<Rank>,
    pub answers: BTreeMap<Rank, Answer>,
    /// Ranks that are late through no fault of their own.
    behind: BTreeSet<Rank>,
    /// Ticks since the survey began.
    pub age: u32,
    /// Ticks for which the answers have disagreed.
    disputed_for: u32,
    /// A rank whose deadline for the call has passed.
    pub overdue: Option<(Rank, Duration)>,
}

impl Survey {
    pub fn new(members: Vec<Rank>) -> Self {
        Self {
            members,
            answers: BTreeMap::new(),
            behind: BTreeSet::new(),
            age: 0,
            disputed_for: 0,
            overdue: None,
        }
    }

    /// Records an answer. `Forgotten` replaces no other, as a peer that saw the rank's frames may have
    /// reported the call for it.
    pub fn note(&mut self, rank: Rank, answer: Answer) {
        if answer == Answer::Behind {
            self.behind.insert(rank);
        } else if self.members.contains(&rank)
            && (answer != Answer::Forgotten || !self.answers.contains_key(&rank))
        {
            self.answers.insert(rank, answer);
        }
    }

    pub fn tick(&mut self) {
        self.age += 1;
        self.disputed_for += u32::from(self.disagreement(0).is_some());
    }

    pub fn silent(&self) -> Vec<Rank> {
        self.members.iter().copied().filter(|rank| !self.answers.contains_key(rank)).collect()
    }

    /// The outcome, once there is no reason to wait longer.
    pub fn verdict(&self, call: u64) -> Option<Result<(), Error>> {
        let is_due = self.answers.len() >= self.members.len() || self.disputed_for >= GRACE;
        if is_due {
            return Some(self.disagreement(call).map_or(Ok(()), Err));
        }
        let (rank, after) = self.overdue.filter(|_| self.age > GRACE)?;
        let Answer::Made(signature) = self.answers.get(&rank)? else { return None };
        let call = format!("call {call}, {signature}");
        let late: Vec<_> = self.silent().into_iter().filter(|rank| !self.behind.contains(rank)).collect();
        (!late.is_empty()).then_some(Err(Error::Deadline { rank, after, late, call }))
    }

    fn disagreement(&self, call: u64) -> Option<Error> {
        let mut calls = Vec::new();
        let mut refusal = None;
        for (&rank, answer) in &self.answers {
            match answer {
                Answer::Made(signature) => calls.push((rank, *signature)),
                Answer::Refused(cause) => {
                    refusal.get_or_insert(Error::RankFailed {
                        rank,
                        cause: format!("its call {call} was refused: {cause}"),
                    });
                }
                Answer::Forgotten | Answer::Behind => {}
            }
        }
        let (_, first) = *calls.first()?;
        refusal.or_else(|| {
            calls.iter().any(|(_, other)| *other != first).then_some(Error::Mismatch {
                call,
                calls,
                history: String::new(),
            })
        })
    }
}
