//! The cost model: how long a call takes with one schedule, and which segment size is best for it.
//!
//! A call is a pipeline. Each chunk is split into `s` segments, and the schedule is replayed once for each.
//!
//! **One step.** For a segment of `b` bytes, of which `expansion · b` travel:
//!
//! ```text
//! send   = overhead + (expansion · b + header) · crowding / bandwidth
//! reduce = b · (partial size / element size) / kernel rate
//! ```
//!
//! **One pass** through the schedule, from its first step on any rank to its last, pays for everything on
//! the longest chain of steps. The algorithm's [`Cost`] counts them:
//!
//! ```text
//! pass = hops · latency + path · send + waits · GPU wait + reductions · reduce + time to and from leaves
//! ```
//!
//! **The busiest rank** is occupied for only part of a pass, and spends the rest waiting:
//!
//! ```text
//! busy = load · send + reductions · reduce + time that it serves its leaves
//! ```
//!
//! **The pipeline.** Other segments fill that wait, so a window of about `pass / busy` open segments keeps
//! the rank occupied. The first segment ends after one pass, and then one ends every `busy`. If memory
//! allows only a shorter window, a whole window ends with every pass instead:
//!
//! ```text
//! time = pass + (s - 1) · max(busy, pass / window)
//! ```
//!
//! Small segments shorten the first pass, but each pays the overhead. [`Model::best`] finds the balance.

use super::placement::Placement;
use crate::algorithms::{Cost, Recipe};
use crate::arithmetic::Wire;
use crate::preferences::{Figures, MAX_SEGMENT};
use crate::{Collective, Rank};

/// The most that one call holds for its open segments.
pub(super) const WINDOW_BYTES: usize = 16 << 20;

/// A list's segments are copied in and out, which is cheap only while they fit the CPU's nearest caches.
const LIST_SEGMENT: u32 = 256 << 10;

/// The fewest elements to which a segment is shortened for the sake of speed.
const SHORTEST_SEGMENT: u32 = 1024;

/// The elements in a share whose length not all ranks know. It is planned for as a long one.
const UNKNOWN_SHARE: u64 = 1 << 30;

/// The bandwidth that a window allows for, whatever was measured. A short probe underrates a distant link,
/// and too long a window costs little.
const FAR_BANDWIDTH: f64 = 250e6;

/// A frame's header, with those of the protocols below it.
const HEADER_BYTES: f64 = 200.0;

/// The model cannot tell closer times apart, so a time counts as better only below this fraction of another.
pub(super) const MARGIN: f64 = 0.99;

/// All of a call that its time depends on.
pub(super) struct Workload {
    pub collective: Collective,
    pub root: Rank,
    /// Whether every rank's buffer is a list.
    pub is_list: bool,
    /// Elements in the longest share, if every rank knows that.
    pub share: Option<u64>,
    /// Bytes in an element.
    pub element_size: usize,
    /// Bytes in an element of a partial result, which may be wider.
    pub partial_size: usize,
    pub wire: Wire,
}

/// What the model predicts for one segment size.
#[derive(Clone, Copy)]
pub(super) struct Estimate {
    /// Elements in a segment.
    pub segment_len: u32,
    /// Open segments that keep the links busy.
    pub window: u32,
    pub seconds: f64,
}

/// One schedule for one call in one placement.
pub(super) struct Model<'a> {
    workload: &'a Workload,
    placement: &'a Placement,
    /// That of the core.
    pub cost: Cost,
    /// The load on the core's busiest port, as a multiple of one rank's load.
    crowding: f64,
    /// Chunks that the busiest parent takes from its leaves, or gives them.
    leaf_load: usize,
}

/// The seconds that one segment takes.
struct SegmentTimes {
    /// From the first step on any rank to the last.
    pass: f64,
    /// The part of that for which the busiest rank is occupied.
    busy: f64,
}

impl<'a> Model<'a> {
    pub fn new(workload: &'a Workload, placement: &'a Placement, recipe: &Recipe, channels: u8) -> Self {
        let (arrangement, root) = (&placement.arrangement, workload.root);
        let cost = arrangement.cost(recipe, root, channels.into());
        let crowding = placement.crowding(recipe, &arrangement.place(root, root, channels.into()), &cost);
        Self { workload, placement, cost, crowding, leaf_load: arrangement.most_leaves() * cost.parts }
    }

    /// The longest chain of messages, with those to and from leaves.
    pub fn hops(&self) -> usize {
        self.cost.hops + self.leaf_hops()
    }

    /// Starts with the longest segment, and halves it while that saves time or it still holds a whole chunk.
    /// Lengths are powers of two, and so multiples of the wire's grain.
    pub fn best(&self) -> Estimate {
        let mut best = self.estimate(1 << self.longest_segment().ilog2());
        while best.segment_len > SHORTEST_SEGMENT {
            let shorter = self.estimate(best.segment_len / 2);
            if shorter.seconds >= MARGIN * best.seconds && u64::from(shorter.segment_len) < self.chunk_len() {
                break;
            }
            best = shorter;
        }
        best
    }

    fn estimate(&self, segment_len: u32) -> Estimate {
        let segments = self.chunk_len().div_ceil(segment_len.into()) as f64;
        let bytes = (self.chunk_len() * self.workload.element_size as u64) as f64 / segments;
        let SegmentTimes { pass, busy } = self.segment_times(bytes);

        let wanted = (pass / busy).max(self.segments_in_flight(bytes)).round() + 1.0;
        let affordable = (WINDOW_BYTES / (self.held_bytes() * segment_len as usize)).max(1);
        let window = wanted.min(affordable as f64);

        let seconds = pass + (segments - 1.0) * busy.max(pass / window);
        Estimate { segment_len, window: window as u32, seconds }
    }

    fn segment_times(&self, bytes: f64) -> SegmentTimes {
        let Placement { core, parents, leaves, .. } = *self.placement;
        let Cost { parts, hops, path, load, waits, .. } = self.cost;
        let send = self.send_time(bytes, core, self.crowding);
        let reduce = self.reduce_time(bytes);

        let leaf_send = self.send_time(bytes, leaves.figures, leaves.crowding);
        let parent_send = self.send_time(bytes, parents.figures, parents.crowding);
        let leaf_busy = if self.leaf_load > 0 { parts as f64 * leaf_send } else { 0.0 };
        let parent_busy = self.leaf_load as f64 * (parent_send + reduce);
        let leaf_hop = leaves.figures.latency.as_secs_f64() + leaf_busy.max(parent_busy);

        let pass = hops as f64 * core.latency.as_secs_f64()
            + path as f64 * send
            + waits as f64 * core.gpu_wait.as_secs_f64()
            + self.reductions().max(waits) as f64 * reduce
            + self.leaf_hops() as f64 * leaf_hop;
        let core_busy = load.max(1) as f64 * send + self.reductions() as f64 * reduce + parent_busy;
        SegmentTimes { pass, busy: leaf_busy.max(core_busy) }
    }

    /// The seconds for which one segment occupies its sender.
    fn send_time(&self, bytes: f64, link: Figures, crowding: f64) -> f64 {
        let frame_bytes = bytes * self.expansion() + HEADER_BYTES;
        link.overhead.as_secs_f64() + frame_bytes * crowding / link.bandwidth.max(1) as f64
    }

    /// The seconds that a kernel takes over one segment of one source.
    fn reduce_time(&self, bytes: f64) -> f64 {
        bytes * self.widening() as f64 / self.placement.core.kernel_rate.max(1) as f64
    }

    /// How many times wider a partial result is than an element.
    fn widening(&self) -> usize {
        self.workload.partial_size / self.workload.element_size
    }

    /// The bytes that travel for each byte of the buffer: more where some chunks travel as wide partial
    /// results, and fewer where all are compressed.
    fn expansion(&self) -> f64 {
        let Cost { partials, load, .. } = self.cost;
        match self.workload.wire {
            Wire::Exact => 1.0 + (self.widening() - 1) as f64 * partials as f64 / load.max(1) as f64,
            wire => wire.bytes(wire.grain()) as f64 / (wire.grain() * self.workload.element_size) as f64,
        }
    }

    /// Chunks that pass through the busiest rank's kernel. In a compressed call, all that it sends do too.
    fn reductions(&self) -> usize {
        self.cost.reduced + if self.workload.wire == Wire::Exact { 0 } else { self.cost.load }
    }

    /// Data goes from leaves or to them in a call with a root, and both ways in the others.
    fn leaf_hops(&self) -> usize {
        match self.leaf_load {
            0 => 0,
            _ if self.workload.collective.has_root() => 1,
            _ => 2,
        }
    }

    /// The segments that fill the bandwidth-delay product of a pass, on links of [`FAR_BANDWIDTH`].
    fn segments_in_flight(&self, bytes: f64) -> f64 {
        let delay = self.cost.hops as f64 * self.placement.core.latency.as_secs_f64()
            + self.leaf_hops() as f64 * self.placement.leaves.figures.latency.as_secs_f64();
        delay * FAR_BANDWIDTH / (bytes * self.cost.load.max(1) as f64)
    }

    /// Elements in the longest chunk.
    fn chunk_len(&self) -> u64 {
        self.workload.share.unwrap_or(UNKNOWN_SHARE).div_ceil(self.cost.parts as u64).max(1)
    }

    /// The most bytes that a rank holds for each element of an open segment: a version of each chunk, all
    /// that arrives to be reduced, and one result.
    fn held_bytes(&self) -> usize {
        let ranks = self.placement.arrangement.core.len();
        let shares = match self.workload.collective {
            Collective::AllToAll => 2 * ranks,
            collective if collective.has_shares() => ranks,
            _ => 1,
        };
        (shares * self.cost.parts + self.cost.reduced + self.leaf_load + 1) * self.workload.partial_size
    }

    /// The most elements in a segment: it fits a frame, and two open ones fit the window's memory.
    fn longest_segment(&self) -> usize {
        let Workload { is_list, partial_size, wire, .. } = *self.workload;
        let frame_bytes = self.placement.max_segment.min(if is_list { LIST_SEGMENT } else { MAX_SEGMENT });
        (frame_bytes as usize / partial_size).min(WINDOW_BYTES / 2 / self.held_bytes()).max(wire.grain())
    }
}
