//! Calls that share memory, where one of them writes it, run in the order in which they were begun.
//!
//! A call claims its memory when it begins, and is held while an earlier claim conflicts with its own. It goes
//! through its regions in turn. At one that is in use it waits for the latest claim there, and then looks again.
//! Rust's own slices need no claim, as the borrow checker keeps them apart.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Waker;

use super::region::Region;
use super::region_set::RegionSet;
use super::usage::Usage;

/// The claims of all calls in flight. The groups of one process share one.
#[derive(Default)]
pub struct Order(Mutex<Claims>);

#[derive(Default)]
struct Claims {
    /// By ticket, which counts the claims in the order in which they were made.
    entries: BTreeMap<u64, Entry>,
    last_ticket: u64,
    /// A claim that has been the only one so far. It enters the sets when a second comes.
    alone: Option<u64>,
    read: RegionSet,
    written: RegionSet,
    /// Those of the read regions whose send cannot end before its receiver asks for it.
    offered: RegionSet,
}

struct Entry {
    usage: Usage,
    awaits_receiver: bool,
    /// How many of its regions, the written ones first, no earlier claim uses any more. They stay so.
    cleared: usize,
    /// The claim that it waits for, and the claims that wait for it.
    blocker: Option<u64>,
    waiters: Vec<u64>,
    /// Of its held calls.
    wakers: Vec<Waker>,
}

/// A call's place in the order. The place is given up when this is dropped.
pub struct Claim {
    order: Arc<Order>,
    pub(crate) ticket: u64,
    /// Whether it was held when it was made. If not, it never is.
    was_held: bool,
    is_copy: bool,
}

impl Order {
    fn lock(&self) -> MutexGuard<'_, Claims> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the next place, unless the usage has no memory that calls can share.
    pub(crate) fn claim(self: &Arc<Self>, usage: Usage, awaits_receiver: bool) -> Option<Claim> {
        if usage.is_empty() {
            return None;
        }
        let mut claims = self.lock();
        claims.index_alone();
        claims.last_ticket += 1;
        let ticket = claims.last_ticket;
        let entry = Entry {
            usage,
            awaits_receiver,
            cleared: 0,
            blocker: None,
            waiters: Vec::new(),
            wakers: Vec::new(),
        };
        claims.entries.insert(ticket, entry);
        claims.alone = Some(ticket);
        let was_held = claims.entries.len() > 1 && {
            claims.index_alone();
            claims.find_blocker(ticket)
        };
        Some(Claim { order: self.clone(), ticket, was_held, is_copy: false })
    }

    /// Whether a send that waits for its receiver reads any of these bytes.
    pub(crate) fn is_offered(&self, regions: &[Region]) -> bool {
        let mut claims = self.lock();
        claims.index_alone();
        regions.iter().any(|region| claims.offered.overlaps(region))
    }
}

impl Claims {
    fn index_alone(&mut self) {
        if let Some(ticket) = self.alone.take() {
            self.each_region(ticket, |set, region| set.insert(region.clone(), ticket));
        }
    }

    /// Visits a claim's regions, each with every set that it belongs in.
    fn each_region(&mut self, ticket: u64, visit: impl Fn(&mut RegionSet, &Region)) {
        let Entry { usage, awaits_receiver, .. } = &self.entries[&ticket];
        usage.written.iter().for_each(|region| visit(&mut self.written, region));
        for region in &usage.read {
            visit(&mut self.read, region);
            if *awaits_receiver {
                visit(&mut self.offered, region);
            }
        }
    }

    /// Makes a claim wait for an earlier one that conflicts with it, and says whether there is one.
    fn find_blocker(&mut self, ticket: u64) -> bool {
        let Some(entry) = self.entries.get_mut(&ticket) else { return false };
        let Usage { read, written } = &entry.usage;
        let blocker = loop {
            let blocker = match written.get(entry.cleared) {
                Some(region) => self.written.latest(region, ticket).max(self.read.latest(region, ticket)),
                None => match read.get(entry.cleared - written.len()) {
                    Some(region) => self.written.latest(region, ticket),
                    None => break None,
                },
            };
            if blocker.is_some() {
                break blocker;
            }
            entry.cleared += 1;
        };
        entry.blocker = blocker;
        if let Some(blocker) = blocker {
            self.entries.entry(blocker).and_modify(|entry| entry.waiters.push(ticket));
        }
        blocker.is_some()
    }

    /// Ends a claim, and returns the wakers of those that are no longer held.
    fn end(&mut self, ticket: u64) -> Vec<Waker> {
        if self.alone.take_if(|alone| *alone == ticket).is_none() {
            self.each_region(ticket, |set, region| set.remove(region, ticket));
        }
        let mut wakers = Vec::new();
        for waiter in self.entries.remove(&ticket).into_iter().flat_map(|entry| entry.waiters) {
            if !self.find_blocker(waiter) {
                self.entries.entry(waiter).and_modify(|entry| wakers.append(&mut entry.wakers));
            }
        }
        wakers
    }
}

impl Claim {
    /// The same place, for one of several calls that count as one. Dropping the copy gives up nothing.
    pub(crate) fn copy(&self) -> Self {
        Self { order: self.order.clone(), is_copy: true, ..*self }
    }

    /// Whether the claim is held. If so, `waker` is woken when it no longer is.
    pub(crate) fn is_held(&self, waker: impl FnOnce() -> Waker) -> bool {
        self.was_held && {
            let mut claims = self.order.lock();
            let held = claims.entries.get_mut(&self.ticket).filter(|entry| entry.blocker.is_some());
            held.map(|entry| entry.wakers.push(waker())).is_some()
        }
    }

    /// The ticket at the head of the chain of claims that this one waits for.
    pub(crate) fn first_blocker(&self) -> u64 {
        let claims = self.order.lock();
        let chain = std::iter::successors(Some(self.ticket), |ticket| claims.entries.get(ticket)?.blocker);
        chain.last().unwrap_or(self.ticket)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if !self.is_copy {
            let wakers = self.order.lock().end(self.ticket);
            wakers.into_iter().for_each(Waker::wake);
        }
    }
}
