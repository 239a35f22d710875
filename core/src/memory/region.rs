//! Which bytes a buffer covers, for finding buffers that share some.

use std::cmp::Reverse;
use std::ops::Range;

use smallvec::SmallVec;

use crate::arithmetic::DType;

/// Bytes of one allocation: a run of adjacent ones, which a strided view repeats.
#[derive(Clone, Debug, PartialEq)]
pub struct Region {
    pub(crate) allocation: u64,
    /// The lowest run.
    pub(crate) bytes: Range<u64>,
    /// The longest stride first.
    axes: Vec<Axis>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Axis {
    stride: u64,
    /// The highest index.
    last: u64,
}

/// How far the last run along these axes lies from the first.
fn reach(axes: &[Axis]) -> u64 {
    axes.iter().map(|axis| axis.stride * axis.last).sum()
}

impl Region {
    /// The allocation of all memory that is known by its address, on the host or in CUDA.
    pub const ADDRESS_SPACE: u64 = u64::MAX;

    /// Adjacent bytes. `allocation` is the same for all regions of one allocation.
    pub fn new(allocation: u64, bytes: Range<u64>) -> Self {
        Self { allocation, bytes, axes: Vec::new() }
    }

    /// `run`, repeated along axes that each have a length and a stride in bytes.
    pub fn strided(allocation: u64, run: Range<u64>, axes: impl IntoIterator<Item = (u64, i64)>) -> Self {
        let mut region = Self::new(allocation, run);
        for (len, stride) in axes {
            let Some(last) = len.checked_sub(1) else { return Self::new(allocation, 0..0) };
            if last > 0 && stride != 0 {
                let axis = Axis { stride: stride.unsigned_abs(), last };
                let back = if stride < 0 { reach(&[axis]) } else { 0 };
                region.bytes = region.bytes.start - back..region.bytes.end - back;
                region.axes.push(axis);
            }
        }
        region.axes.sort_unstable_by_key(|axis| Reverse(axis.stride));
        region
    }

    /// Elements from `start` to `end`, or to the last, of a GPU buffer of `size` bytes.
    pub fn of_elements(
        allocation: u64,
        size: u64,
        dtype: DType,
        (start, end): (u64, Option<u64>),
    ) -> Result<Self, String> {
        let element = dtype.size() as u64;
        let (len, end) = (size / element, end.unwrap_or(size / element));
        if start > end || end > len {
            return Err(format!("elements {start}..{end} are not in a GPU buffer of {len} {dtype}"));
        }
        // Copies move whole words.
        if (end * element).next_multiple_of(4) > size {
            return Err(format!("a GPU buffer's size must be a multiple of 4 bytes, not {size}"));
        }
        Ok(Self::new(allocation, start * element..end * element))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub(crate) fn is_contiguous(&self) -> bool {
        self.axes.is_empty()
    }

    fn run_len(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    /// From its lowest byte to its highest.
    pub(crate) fn extent(&self) -> Range<u64> {
        self.bytes.start..self.bytes.end + reach(&self.axes)
    }

    /// Whether some byte is in both. The answer is exact, so two columns of a matrix do not overlap.
    pub fn overlaps(&self, other: &Self) -> bool {
        if self.allocation != other.allocation
            || self.is_empty()
            || other.is_empty()
            || !self.outline().may_overlap(&other.outline())
        {
            return false;
        }
        // They share a byte if steps forward from this region's first byte, and steps back from the other's last,
        // can meet. Axes of one stride then act as one longer axis.
        let mut axes: SmallVec<[Axis; 8]> = self.axes.iter().chain(&other.axes).copied().collect();
        axes.sort_unstable_by_key(|axis| Reverse(axis.stride));
        axes.dedup_by(|next, kept| {
            let is_same = next.stride == kept.stride;
            kept.last += if is_same { next.last } else { 0 };
            is_same
        });
        let distance = other.extent().end - 1 - self.bytes.start;
        can_cover(distance, &axes, self.run_len() - 1 + other.run_len() - 1)
    }

    /// The tightest of the outlines that take some of its longest strides for the period.
    pub(crate) fn outline(&self) -> Outline {
        let extent = self.extent();
        let mut best = Outline { period: 0, width: extent.end - extent.start, extent };
        let mut period = 0;
        for (index, axis) in self.axes.iter().enumerate() {
            period = gcd(period, axis.stride);
            let width = self.run_len() + reach(&self.axes[index + 1..]);
            let product = |a: u64, b: u64| u128::from(a) * u128::from(b);
            if index == 0 || product(width, best.period) < product(best.width, period) {
                (best.period, best.width) = (period, width);
            }
        }
        best
    }
}

/// Whether `distance` is a sum of steps along the axes, and of up to `slack` single bytes.
fn can_cover(distance: u64, axes: &[Axis], slack: u64) -> bool {
    let Some((&Axis { stride, last }, rest)) = axes.split_first() else { return distance <= slack };
    let fewest = distance.saturating_sub(reach(rest) + slack).div_ceil(stride);
    (fewest..=last.min(distance / stride)).any(|steps| can_cover(distance - steps * stride, rest, slack))
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// A cheap bound on some regions: their bytes lie in `extent`, and there in the first `width` of each `period`.
/// The period is what tells a matrix's columns apart. It is 0 where nothing repeats.
#[derive(Clone)]
pub(crate) struct Outline {
    extent: Range<u64>,
    period: u64,
    width: u64,
}

impl Outline {
    /// The two in order of their start, their common period, and how far into it the second starts.
    fn align<'a>(&'a self, other: &'a Self) -> (&'a Self, &'a Self, u64, u64) {
        let (low, high) = if self.extent.start <= other.extent.start { (self, other) } else { (other, self) };
        let (period, distance) = (gcd(low.period, high.period), high.extent.start - low.extent.start);
        (low, high, period, distance.checked_rem(period).unwrap_or(distance))
    }

    pub fn may_overlap(&self, other: &Self) -> bool {
        self.extent.start < other.extent.end && other.extent.start < self.extent.end && {
            let (low, high, period, offset) = self.align(other);
            offset < low.width || offset + high.width > period
        }
    }

    pub fn union(&self, other: &Self) -> Self {
        let (low, high, period, offset) = self.align(other);
        let extent = low.extent.start..low.extent.end.max(high.extent.end);
        Self { extent, period, width: low.width.max(offset + high.width) }
    }
}
