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

#[derive(Default)]
pub struct Admission {
    /// Only the classes that have calls.
    lines: BTreeMap<Class, Line>,
    /// The lines that wait for [`BUDGET`], by the bytes that their next call wants.
    hungry: BTreeSet<(usize, Class)>,
    used: usize,
    used_by_unmatched: usize,
    /// Calls that were admitted after waiting, for the executor to take.
    pub admitted: Vec<(Key, Allotment)>,
}

impl Admission {
    /// Admits a call at once, or puts it in line.
    pub fn enqueue(&mut self, id: CallId, key: Key, class: Class, footprint: usize) -> Option<Allotment> {
        let (wanted, free) = (footprint.max(LEAST), self.free(class));
        let line = self.lines.entry(class).or_default();
        if line.waiting.is_empty() && line.admits(class, wanted, free) {
            let allotment = line.admit(class, wanted.min(free));
            *self.used(class) += allotment.bytes;
            return Some(allotment);
        }
        self.change(class, |line| _ = line.waiting.insert(id, (key, wanted)));
        None
    }

    /// Takes a send out of the line of the unmatched ones, if it is there.
    pub fn withdraw(&mut self, id: CallId) {
        self.change(Class::UnmatchedSend, |line| _ = line.waiting.remove(&id));
    }

    pub fn release(&mut self, Allotment { class, bytes }: Allotment) {
        *self.used(class) -= bytes;
        self.change(class, |line| {
            line.admitted -= 1;
            line.bytes -= bytes;
        });
        while let Some(&(_, class)) = self.hungry.first().filter(|(wanted, _)| self.used + wanted <= BUDGET) {
            self.change(class, |_| {});
        }
    }

    /// Changes a line, and then admits those at its front that can be.
    fn change(&mut self, class: Class, change: impl FnOnce(&mut Line)) {
        let mut line = self.lines.remove(&class).unwrap_or_default();
        if let Some(wanted) = line.wanted() {
            self.hungry.remove(&(wanted, class));
        }
        change(&mut line);
        while line.wanted().is_some_and(|wanted| line.admits(class, wanted, self.free(class)))
            && let Some((_, (key, wanted))) = line.waiting.pop_first()
        {
            let allotment = line.admit(class, wanted.min(self.free(class)));
            *self.used(class) += allotment.bytes;
            self.admitted.push((key, allotment));
        }
        if let Some(wanted) = line.wanted().filter(|_| class != Class::UnmatchedSend) {
            self.hungry.insert((wanted, class));
        }
        if line.admitted > 0 || !line.waiting.is_empty() {
            self.lines.insert(class, line);
        }
    }

    fn used(&mut self, class: Class) -> &mut usize {
        if class == Class::UnmatchedSend { &mut self.used_by_unmatched } else { &mut self.used }
    }

    fn free(&mut self, class: Class) -> usize {
        (if class == Class::UnmatchedSend { UNMATCHED_BUDGET } else { BUDGET }) - *self.used(class)
    }

    /// Forgets all calls but those of one class.
    pub fn with_only(mut self, class: Class) -> Self {
        let line = self.lines.remove(&class).unwrap_or_default();
        let mut kept = Self { used: line.bytes, ..Self::default() };
        kept.change(class, |empty| *empty = line);
        kept
    }
}

impl Line {
    /// The bytes that its next call wants.
    fn wanted(&self) -> Option<usize> {
        self.waiting.first_key_value().map(|(_, &(_, wanted))| wanted)
    }

    fn admit(&mut self, class: Class, bytes: usize) -> Allotment {
        self.admitted += 1;
        self.bytes += bytes;
        Allotment { class, bytes }
    }

    fn admits(&self, class: Class, wanted: usize, free: usize) -> bool {
        wanted <= free || (self.admitted == 0 && class != Class::UnmatchedSend)
    }
}
