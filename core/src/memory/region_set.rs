//! Finds, among many regions, those that overlap another.
//!
//! Each allocation has a treap in order of address. A subtree knows the outline of its regions and the range of
//! their owners, so that a search passes over most of it.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::region::{Outline, Region};

/// Regions, each with a number for its owner. An operation takes about log n steps.
#[derive(Default)]
pub struct RegionSet {
    trees: BTreeMap<u64, Box<Node>>,
    insertions: u64,
}

type Tree = Option<Box<Node>>;

struct Node {
    region: Region,
    owner: u64,
    priority: u64,
    children: [Tree; 2],
    /// These two are of the whole subtree.
    outline: Outline,
    owners: RangeInclusive<u64>,
}

impl RegionSet {
    /// Adds a region.
    pub fn insert(&mut self, region: Region, owner: u64) {
        if region.is_empty() {
            return;
        }
        self.insertions += 1;
        let (allocation, key) = (region.allocation, (region.bytes.start, owner));
        let (outline, priority) = (region.outline(), scramble(self.insertions));
        let node = Node { region, owner, priority, children: [None, None], outline, owners: owner..=owner };
        let [before, after] = split(self.trees.remove(&allocation), &|other| other < key);
        self.plant(allocation, join(join(before, Some(Box::new(node))), after));
    }

    /// Removes the owner's regions that start where this one does.
    pub fn remove(&mut self, region: &Region, owner: u64) {
        let key = (region.bytes.start, owner);
        let [before, rest] = split(self.trees.remove(&region.allocation), &|other| other < key);
        let [_, after] = split(rest, &|other| other == key);
        self.plant(region.allocation, join(before, after));
    }

    fn plant(&mut self, allocation: u64, tree: Tree) {
        self.trees.extend(tree.map(|root| (allocation, root)));
    }

    /// Whether any of its regions shares a byte with this one.
    pub fn overlaps(&self, region: &Region) -> bool {
        self.latest(region, u64::MAX).is_some()
    }

    /// The highest owner below `limit` whose region shares a byte with this one.
    pub fn latest(&self, region: &Region, limit: u64) -> Option<u64> {
        let mut found = None;
        self.trees.get(&region.allocation)?.search(region, &region.outline(), limit, &mut found);
        found
    }
}

/// The finaliser of SplitMix64. A treap stays balanced if its priorities look random.
fn scramble(mut bits: u64) -> u64 {
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

impl Node {
    fn search(&self, region: &Region, outline: &Outline, limit: u64, found: &mut Option<u64>) {
        let has_candidates = *self.owners.start() < limit && Some(*self.owners.end()) > *found;
        if !has_candidates || !self.outline.may_overlap(outline) {
            return;
        }
        if self.owner < limit && Some(self.owner) > *found && self.region.overlaps(region) {
            *found = Some(self.owner);
        }
        // A find on the side with the later owners spares most of the other.
        let [left, right] = self.children.each_ref().map(Option::as_deref);
        let latest = |child: Option<&Self>| child.map(|child| *child.owners.end());
        let sides = if latest(left) > latest(right) { [left, right] } else { [right, left] };
        sides.into_iter().flatten().for_each(|child| child.search(region, outline, limit, found));
    }

    fn with_child(mut self: Box<Self>, side: usize, child: Tree) -> Tree {
        self.children[side] = child;
        (self.outline, self.owners) = (self.region.outline(), self.owner..=self.owner);
        for child in self.children.iter().flatten() {
            self.outline = self.outline.union(&child.outline);
            self.owners =
                *self.owners.start().min(child.owners.start())..=*self.owners.end().max(child.owners.end());
        }
        Some(self)
    }
}

/// The leading nodes whose start and owner pass the test, and the others.
fn split(tree: Tree, leads: &dyn Fn((u64, u64)) -> bool) -> [Tree; 2] {
    let Some(mut node) = tree else { return [None, None] };
    if leads((node.region.bytes.start, node.owner)) {
        let [before, after] = split(node.children[1].take(), leads);
        [node.with_child(1, before), after]
    } else {
        let [before, after] = split(node.children[0].take(), leads);
        [before, node.with_child(0, after)]
    }
}

fn join(before: Tree, after: Tree) -> Tree {
    match (before, after) {
        (None, tree) | (tree, None) => tree,
        (Some(mut before), Some(after)) if before.priority > after.priority => {
            let child = join(before.children[1].take(), Some(after));
            before.with_child(1, child)
        }
        (before, Some(mut after)) => {
            let child = join(before, after.children[0].take());
            after.with_child(0, child)
        }
    }
}
