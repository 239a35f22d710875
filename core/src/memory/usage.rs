//! What one call reads and writes, of the memory that Rust's borrows do not keep other calls out of.

use std::ops::Range;

use super::{Memory, Region, RegionSet};

#[derive(Default)]
pub(crate) struct Usage {
    pub read: Vec<Region>,
    pub written: Vec<Region>,
}

impl Usage {
    /// With `may_coincide`, an input that is the very same as an output counts as that output.
    pub fn of(
        memories: &mut [Memory],
        inputs: &Range<usize>,
        outputs: &Range<usize>,
        may_coincide: bool,
    ) -> Self {
        let mut usage = Self::default();
        if !memories.iter().any(Memory::may_be_aliased) {
            return usage;
        }
        if let [only] = memories {
            *(if outputs.is_empty() { &mut usage.read } else { &mut usage.written }) = only.regions();
            return usage;
        }
        let mut written: Vec<_> = memories[outputs.clone()].iter_mut().map(Memory::regions).collect();
        let mut coinciding = Vec::new();
        for input in inputs.clone().filter(|input| !outputs.contains(input)) {
            let regions = memories[input].regions();
            // Equal strided regions may hold their elements in different orders.
            let may_coincide = may_coincide && regions.iter().all(Region::is_contiguous);
            match written.iter().position(|output| may_coincide && *output == regions) {
                Some(same) => coinciding.push(written.swap_remove(same)),
                None => usage.read.extend(regions),
            }
        }
        usage.written = written.into_iter().chain(coinciding).flatten().collect();
        usage
    }

    pub fn is_empty(&self) -> bool {
        self.read.is_empty() && self.written.is_empty()
    }

    /// Whether some byte is written twice, or both read and written.
    pub fn overlaps_itself(&self) -> bool {
        if self.written.is_empty() || self.written.len() + self.read.len() == 1 {
            return false;
        }
        // Mostly the buffers do not even interleave, which sorting shows sooner.
        let extent = |region: &Region| (region.allocation, region.extent().start, region.extent().end);
        let mut extents: Vec<_> = self.written.iter().chain(&self.read).map(extent).collect();
        extents.sort_unstable();
        if extents.is_sorted_by(|low, high| (low.0, low.2) <= (high.0, high.1)) {
            return false;
        }
        let mut written = RegionSet::default();
        let mut is_written_twice = |region: &Region| {
            let is_taken = written.overlaps(region);
            written.insert(region.clone(), 0);
            is_taken
        };
        self.written.iter().any(&mut is_written_twice) || self.read.iter().any(|read| written.overlaps(read))
    }
}

/// Whether an output shares bytes with another memory, or with itself. With `may_coincide`, an input that is
/// the very same as an output does not count.
pub(super) fn overlap(
    memories: &mut [Memory],
    inputs: &Range<usize>,
    outputs: &Range<usize>,
    may_coincide: bool,
) -> bool {
    Usage::of(memories, inputs, outputs, may_coincide).overlaps_itself()
}
