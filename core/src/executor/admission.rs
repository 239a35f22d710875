//! Shares a bounded amount of memory among the calls in flight.

use std::collections::{BTreeMap, VecDeque};

use crate::wire::Key;

/// What the admitted calls may hold together.
const BUDGET: usize = 24 << 20;

/// Counted for even the smallest call, which bounds how many are scanned in a turn.
const LEAST: usize = 128 << 10;

/// Calls wait in line within their class. The first of a class is admitted even over budget, as no
/// other class can be relied on to end first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Team(u64),
    MatchedReceive,
    MatchedSend,
    /// Sends that no receiver has asked for yet. They may wait for ever, and so get no such favour.
    UnmatchedSend,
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
        if let Some(line) = self.waiting.get_mut(&Class::UnmatchedSend)
            && let Some(index) = line.iter().position(|&(waiting, _)| waiting == key)
            && let Some((key, footprint)) = line.remove(index)
        {
            self.enqueue(key, Class::MatchedSend, footprint);
        }
    }

    pub fn release(&mut self, index: usize) {
        self.admitted.remove(index);
        self.is_stale = true;
    }

    /// Admits the calls that fit, and returns them.
    pub fn admit(&mut self) -> &[(Key, Class, usize)] {
        let before = self.admitted.len();
        if std::mem::take(&mut self.is_stale) {
            let mut used: usize = self.admitted.iter().map(|&(.., bytes)| bytes).sum();
            for (&class, line) in &mut self.waiting {
                while let Some(&(key, bytes)) = line.front() {
                    let is_first = || {
                        class != Class::UnmatchedSend && self.admitted.iter().all(|entry| entry.1 != class)
                    };
                    // Unmatched sends leave half of the budget to calls that can end.
                    if used + bytes > if class == Class::UnmatchedSend { BUDGET / 2 } else { BUDGET }
                        && !is_first()
                    {
                        break;
                    }
                    used += bytes;
                    self.admitted.push((key, class, bytes));
                    line.pop_front();
                }
            }
        }
        &self.admitted[before..]
    }
}
