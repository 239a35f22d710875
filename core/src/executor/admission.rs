//! Shares a bounded amount of memory among the calls in flight.

use std::collections::{BTreeMap, VecDeque};

use crate::wire::Key;

/// What the admitted calls that can end may hold together.
const BUDGET: usize = 20 << 20;

/// What unmatched sends may hold. It is theirs whatever else runs, so that a small send can always go.
const UNMATCHED_BUDGET: usize = 6 << 20;

/// A larger message waits for its receive before any of it is sent.
const LARGEST_EAGER: u64 = 1 << 20;

/// Counted for even the smallest call, which bounds how many are scanned in a turn.
const LEAST: usize = 128 << 10;

/// Calls wait in line within their class. The first of a class is admitted with whatever is left, and
/// one segment at least, as no other class can be relied on to end first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Team(u64),
    MatchedReceive,
    MatchedSend,
    /// Sends that no receiver has asked for yet. They may wait for ever, and so get no such favour.
    UnmatchedSend,
    /// Those of them that would use up the credit, and so are never admitted as they are.
    LargeSend,
}

impl Class {
    pub fn of_send(bytes: u64) -> Self {
        if bytes > LARGEST_EAGER { Self::LargeSend } else { Self::UnmatchedSend }
    }
}

#[derive(Default)]
pub struct Admission {
    /// The admitted calls, oldest first, with their class and bytes.
    pub admitted: Vec<(Key, Class, usize)>,
    waiting: BTreeMap<Class, VecDeque<(Key, usize)>>,
    is_stale: bool,
}

impl Admission {
    pub fn enqueue(&mut self, key: Key, class: Class, footprint: usize) {
        self.waiting.entry(class).or_default().push_back((key, footprint.max(LEAST)));
        self.is_stale = true;
    }

    /// Moves a waiting send ahead of the unmatched ones.
    pub fn promote(&mut self, key: Key) {
        let mut lines = self.waiting.range_mut(Class::UnmatchedSend..).map(|(_, line)| line);
        if let Some((key, footprint)) =
            lines.find_map(|line| line.remove(line.iter().position(|entry| entry.0 == key)?))
        {
            self.enqueue(key, Class::MatchedSend, footprint);
        }
    }

    pub fn retain(&mut self, keeps: impl Fn(&Key) -> bool) {
        self.admitted.retain(|(key, ..)| keeps(key));
        self.waiting.values_mut().for_each(|line| line.retain(|(key, _)| keeps(key)));
        self.is_stale = true;
    }

    pub fn release(&mut self, index: usize) {
        self.admitted.remove(index);
        self.is_stale = true;
    }

    /// Admits the calls that fit, and returns them.
    pub fn admit(&mut self) -> &[(Key, Class, usize)] {
        let before = self.admitted.len();
        if std::mem::take(&mut self.is_stale) {
            for (&class, line) in
                self.waiting.range_mut(..Class::LargeSend).filter(|(_, line)| !line.is_empty())
            {
                let is_unmatched = class == Class::UnmatchedSend;
                let budget = if is_unmatched { UNMATCHED_BUDGET } else { BUDGET };
                let sharers =
                    self.admitted.iter().filter(|entry| (entry.1 == Class::UnmatchedSend) == is_unmatched);
                let mut used: usize = sharers.map(|&(.., bytes)| bytes).sum();
                while let Some(&(key, wanted)) = line.front() {
                    let is_first = || !is_unmatched && self.admitted.iter().all(|entry| entry.1 != class);
                    if used + wanted > budget && !is_first() {
                        break;
                    }
                    let bytes = wanted.min(budget.saturating_sub(used));
                    used += bytes;
                    self.admitted.push((key, class, bytes));
                    line.pop_front();
                }
            }
        }
        &self.admitted[before..]
    }
}
