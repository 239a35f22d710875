//! The cost model, which picks the algorithm, the channels and the segment size.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{MAX_SEGMENT, WINDOW_BYTES};
use crate::Collective;
use crate::algorithms::{Algorithm, Cost, Recipe, recipes};
use crate::arithmetic::Wire;
use crate::schedule::Place;

/// A list's segments are copied in and out, which is cheap only while they fit the core's own cache.
const LIST_SEGMENT: u32 = 256 << 10;

/// How fast a rank and its links are. A group plans with the worst of its ranks' figures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Figures {
    /// From a message's last byte leaving to its arrival.
    pub latency: Duration,
    /// What each message adds to its sender's time.
    pub overhead: Duration,
    /// Bytes a second that a rank can send, while receiving as many.
    pub bandwidth: u64,
    /// Bytes a second that the host kernels take from one source.
    pub kernel_rate: u64,
    /// One wait for the GPU, for a rank that keeps its buffers there.
    pub gpu_wait: Duration,
}

impl Figures {
    /// Native ranks on one machine.
    pub const LOOPBACK: Self = Self {
        latency: Duration::from_micros(5),
        overhead: Duration::from_micros(5),
        bandwidth: 3_000_000_000,
        kernel_rate: 10_000_000_000,
        gpu_wait: Duration::ZERO,
    };

    /// A browser tab.
    pub const BROWSER: Self = Self {
        latency: Duration::from_micros(500),
        overhead: Duration::from_micros(50),
        bandwidth: 300_000_000,
        kernel_rate: 4_000_000_000,
        gpu_wait: Duration::from_micros(400),
    };
}

/// What a rank wants of the planner. What one rank sets holds for the whole group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Preferences {
    /// Forces an algorithm, for every collective that has one of this name.
    pub algorithm: Option<Algorithm>,
    /// Forces the number of rings that `ring` uses.
    pub channels: Option<u8>,
    /// Makes the schedule, and so the result's bits, depend on the call and the group's size alone.
    pub reproducible: bool,
    /// The largest segment, in bytes. At most 512 KiB is used.
    pub max_segment: u32,
    /// The speeds to plan for.
    pub figures: Figures,
}

impl Default for Preferences {
    fn default() -> Self {
        Self {
            algorithm: None,
            channels: None,
            reproducible: false,
            max_segment: MAX_SEGMENT,
            figures: Figures::LOOPBACK,
        }
    }
}

impl Preferences {
    /// What suits both ranks, or why nothing does.
    pub(crate) fn merge(self, other: Self) -> Result<Self, String> {
        fn either<T: PartialEq + std::fmt::Display>(
            what: &str,
            one: Option<T>,
            other: Option<T>,
        ) -> Result<Option<T>, String> {
            match (one, other) {
                (Some(one), Some(other)) if one != other => {
                    Err(format!("ranks force different {what}: {one} and {other}"))
                }
                (one, other) => Ok(one.or(other)),
            }
        }
        let (ours, theirs) = (self.figures, other.figures);
        Ok(Self {
            algorithm: either("algorithms", self.algorithm, other.algorithm)?,
            channels: either("numbers of channels", self.channels, other.channels)?,
            reproducible: self.reproducible || other.reproducible,
            max_segment: self.max_segment.min(other.max_segment),
            figures: Figures {
                latency: ours.latency.max(theirs.latency),
                overhead: ours.overhead.max(theirs.overhead),
                bandwidth: ours.bandwidth.min(theirs.bandwidth),
                kernel_rate: ours.kernel_rate.min(theirs.kernel_rate),
                gpu_wait: ours.gpu_wait.max(theirs.gpu_wait),
            },
        })
    }
}

/// All of a call that the choice depends on.
pub(super) struct Question {
    pub collective: Collective,
    /// Whether every rank's buffer is a list.
    pub is_list: bool,
    /// Elements in the longest share, if every rank knows that.
    pub share: Option<u64>,
    /// Bytes in an element, and in an element of a partial result.
    pub sizes: [usize; 2],
    pub wire: Wire,
    pub algorithm: Option<Algorithm>,
    pub channels: Option<u8>,
}

#[derive(Clone, Copy)]
pub(super) struct Choice {
    pub recipe: Recipe,
    pub channels: u8,
    pub cost: Cost,
    pub segment_len: u32,
    /// Open segments that keep the links busy.
    pub window: u32,
}

impl Question {
    pub fn answer(&self, place: &Place, preferences: &Preferences) -> Result<Choice, String> {
        let Self { collective, .. } = *self;
        let all = recipes(collective);
        let exists = |algorithm: &Algorithm| all.iter().any(|recipe| recipe.algorithm == *algorithm);
        if let Some(algorithm) = self.algorithm.filter(|algorithm| !exists(algorithm)) {
            let names: Vec<_> = all.iter().map(|recipe| recipe.algorithm.to_string()).collect();
            return Err(format!("{collective} has no algorithm {algorithm}; it has {}", names.join(", ")));
        }
        let forced = self.algorithm.or(preferences.algorithm.filter(exists));
        let channels = self.channels.or(preferences.channels);
        if channels.is_some_and(|channels| !(1..=16).contains(&channels)) {
            return Err("the number of channels must be from 1 to 16".into());
        }

        // A reproducible group picks its schedule by fixed figures. Segments never change a result.
        let fixed = Preferences::default();
        let judged_by = if preferences.reproducible { &fixed } else { preferences };
        let mut best: Option<(f64, Recipe, u8)> = None;
        for &recipe in all.iter().filter(|recipe| forced.is_none_or(|forced| forced == recipe.algorithm)) {
            let counts = match (recipe.algorithm, channels) {
                (Algorithm::Ring, Some(channels)) => channels..=channels,
                (Algorithm::Ring, None) if place.size > 2 => 1..=2,
                _ => 1..=1,
            };
            for channels in counts.rev() {
                let (time, _) = self.cut(place, recipe, channels, judged_by);
                // Differences this small are beyond the model, and the order of candidates decides.
                if best.is_none_or(|(least, ..)| time < 0.99 * least) {
                    best = Some((time, recipe, channels));
                }
            }
        }
        let (_, recipe, channels) = best.ok_or("no algorithm applies")?;
        Ok(self.cut(place, recipe, channels, preferences).1)
    }

    /// The best segment size for one schedule, and the seconds that the call then takes.
    fn cut(&self, place: &Place, recipe: Recipe, channels: u8, preferences: &Preferences) -> (f64, Choice) {
        let cost = (recipe.cost)(&Place { channels: channels.into(), ..*place });
        let [size, widest] = self.sizes;
        let chunk = self.share.unwrap_or(1 << 30).div_ceil(cost.parts as u64).max(1);
        let shares = match self.collective {
            Collective::AllToAll => 2 * place.size,
            collective if collective.has_shares() => place.size,
            _ => 1,
        };
        let held_bytes = (shares * cost.parts + cost.reduced + 1) * widest;
        let longest = (preferences.max_segment.min(if self.is_list { LIST_SEGMENT } else { MAX_SEGMENT })
            as usize
            / widest)
            .min(WINDOW_BYTES / 2 / held_bytes);

        let Figures { latency, overhead, bandwidth, kernel_rate, gpu_wait } = preferences.figures;
        // Bytes sent for each byte of the buffer, and chunks that pass through the busiest rank's kernel.
        let grain = self.wire.grain();
        let (widening, reduced) = match self.wire {
            Wire::Exact => (
                1.0 + (widest / size - 1) as f64 * cost.partials as f64 / cost.load.max(1) as f64,
                cost.reduced,
            ),
            wire => (wire.bytes(grain) as f64 / (grain * size) as f64, cost.reduced + cost.load),
        };
        let estimate = |segment_len: u32| {
            let segments = chunk.div_ceil(segment_len.into()) as f64;
            let bytes = (chunk * size as u64) as f64 / segments;
            let send = overhead.as_secs_f64() + bytes * widening / bandwidth.max(1) as f64;
            let reduce = bytes * (widest / size) as f64 / kernel_rate.max(1) as f64;
            // One segment from end to end, and the part of that for which the busiest rank is occupied.
            let pass = cost.hops as f64 * latency.as_secs_f64()
                + cost.path as f64 * send
                + cost.waits as f64 * gpu_wait.as_secs_f64()
                + reduced.max(cost.waits) as f64 * reduce;
            let busy = cost.load.max(1) as f64 * send + reduced as f64 * reduce;
            let window = ((pass / busy).round() + 1.0)
                .min((WINDOW_BYTES / (held_bytes * segment_len as usize)).max(1) as f64);
            let choice = Choice { recipe, channels, cost, segment_len, window: window as u32 };
            (pass + (segments - 1.0) * busy.max(pass / window), choice)
        };

        // Powers of two, and so multiples of the grain.
        let mut best = estimate(1 << longest.max(grain).ilog2());
        while best.1.segment_len >= 2048 {
            let shorter = estimate(best.1.segment_len / 2);
            if shorter.0 >= 0.99 * best.0 && u64::from(shorter.1.segment_len) < chunk {
                break;
            }
            best = shorter;
        }
        best
    }
}
