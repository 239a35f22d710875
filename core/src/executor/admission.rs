//! Shares a bounded amount of memory among the calls in flight.

use std::collections::{BTreeMap, BTreeSet};

use crate::CallId;
use crate::wire::Key;

/// What the admitted calls that can end may hold together.
const BUDGET: usize = 20 << 20;

/// What unmatched sends may hold. It is theirs whatever else runs, so that a small send can always go.
const UNMATCHED_BUDGET: usize = 6 << 20;

/// Counted for even the smallest call, which bounds how many of one class run at once.
const LEAST: usize = 128 << 10;

/// A program that makes one call after another in a few groups would otherwise make and remove a line each time.
const IDLE_LINES: usize = 8;

/// Calls wait in line within their class, in the order in which they were begun. The first of a class is admitted
/// with whatever is left, and one segment at least, as no other class can be relied on to end first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Team(u64),
    MatchedReceive,
    MatchedSend,
    /// Sends that no receiver has asked for yet. They may wait for ever, and so get no such favour.
    UnmatchedSend,
}

/// What an admitted call has been given.
#[derive(Clone, Copy)]
pub struct Allotment {
    class: Class,
    pub bytes: usize,
}

#[derive(Default)]
struct Line {
    /// The admitted calls, and what they were given.
    admitted: usize,
    bytes: usize,
    /// With the bytes that each wants.
    waiting: BTreeMap<CallId, (Key, usize)>,
}

/// The bytes that are free.
struct Budgets {
    common: usize,
    unmatched: usize,
}

impl Default for Budgets {
    fn default() -> Self {
        Self { common: BUDGET, unmatched: UNMATCHED_BUDGET }
    }
}

impl Budgets {
    fn of(&mut self, class: Class) -> &mut usize {
        if class == Class::UnmatchedSend { &mut self.unmatched } else { &mut self.common }
    }
}

#[derive(Default)]
pub struct Admission {
    /// The classes that have calls, and up to [`IDLE_LINES`] others.
    lines: BTreeMap<Class, Line>,
    /// The lines that wait for [`BUDGET`], by the bytes that their next call wants.
    hungry: BTreeSet<(usize, Class)>,
    budgets: Budgets,
    /// Calls that were admitted after waiting, for the executor to take.
    pub admitted: Vec<(Key, Allotment)>,
}

impl Admission {
    /// Admits a call at once, or puts it in line.
    pub fn enqueue(&mut self, id: CallId, key: Key, class: Class, footprint: usize) -> Option<Allotment> {
        let (wanted, free) = (footprint.max(LEAST), self.budgets.of(class));
        let line = self.lines.entry(class).or_default();
        if line.waiting.is_empty() && line.admits(class, wanted, *free) {
            return Some(line.admit(class, wanted, free));
        }
        self.change(class, |line| _ = line.waiting.insert(id, (key, wanted)));
        None
    }

    /// Takes a send out of the line of the unmatched ones, if it is there.
    pub fn withdraw(&mut self, id: CallId) {
        self.change(Class::UnmatchedSend, |line| _ = line.waiting.remove(&id));
    }

    pub fn release(&mut self, Allotment { class, bytes }: Allotment) {
        *self.budgets.of(class) += bytes;
        self.change(class, |line| {
            line.admitted -= 1;
            line.bytes -= bytes;
        });
        while let Some(&(_, class)) = self.hungry.first().filter(|(wanted, _)| *wanted <= self.budgets.common)
        {
            self.change(class, |_| {});
        }
    }

    /// Changes a line, and then admits those at its front that can be.
    fn change(&mut self, class: Class, change: impl FnOnce(&mut Line)) {
        let is_crowded = self.lines.len() > IDLE_LINES;
        let line = self.lines.entry(class).or_default();
        let budget = self.budgets.of(class);
        if let Some(wanted) = line.wanted() {
            self.hungry.remove(&(wanted, class));
        }
        change(line);
        while line.wanted().is_some_and(|wanted| line.admits(class, wanted, *budget))
            && let Some((_, (key, wanted))) = line.waiting.pop_first()
        {
            self.admitted.push((key, line.admit(class, wanted, budget)));
        }
        match line.wanted() {
            Some(wanted) if class != Class::UnmatchedSend => _ = self.hungry.insert((wanted, class)),
            None if is_crowded && line.admitted == 0 => _ = self.lines.remove(&class),
            _ => {}
        }
    }

    /// Forgets all calls but those of one class.
    pub fn with_only(mut self, class: Class) -> Self {
        let line = self.lines.remove(&class).unwrap_or_default();
        let mut kept = Self::default();
        *kept.budgets.of(class) -= line.bytes;
        kept.change(class, |empty| *empty = line);
        kept
    }
}

impl Line {
    /// The bytes that its next call wants.
    fn wanted(&self) -> Option<usize> {
        self.waiting.first_key_value().map(|(_, &(_, wanted))| wanted)
    }

    fn admit(&mut self, class: Class, wanted: usize, free: &mut usize) -> Allotment {
        let bytes = wanted.min(*free);
        *free -= bytes;
        self.admitted += 1;
        self.bytes += bytes;
        Allotment { class, bytes }
    }

    fn admits(&self, class: Class, wanted: usize, free: usize) -> bool {
        wanted <= free || (self.admitted == 0 && class != Class::UnmatchedSend)
    }
}
