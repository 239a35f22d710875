//! The cost model, which picks the arrangement, the algorithm, the channels and the segment size.

use super::network::Setting;
use super::{Figures, MAX_SEGMENT, Preferences, WINDOW_BYTES};
use crate::algorithms::{Algorithm, Cost, Recipe, recipes};
use crate::arithmetic::{Wire, in_default_mode};
use crate::{Collective, Rank};

/// A list's segments are copied in and out, which is cheap only while they fit the core's own cache.
const LIST_SEGMENT: u32 = 256 << 10;

/// A short probe underrates a distant link, and too long a window costs little, so the window allows for this.
const FAR_BANDWIDTH: f64 = 250e6;

/// A frame's header, with those of the protocols below it.
const FRAME_BYTES: f64 = 200.0;

/// More links for each rank cost more, in memory and to open, than their fewer hops save.
const MOST_LINKS: usize = 63;

/// All of a call that the choice depends on.
pub(super) struct Question {
    pub collective: Collective,
    pub root: Rank,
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
    /// The index of its setting.
    pub arrangement: usize,
    pub recipe: Recipe,
    pub channels: u8,
    pub cost: Cost,
    pub segment_len: u32,
    /// Open segments that keep the links busy.
    pub window: u32,
    pub seconds: f64,
}

impl Question {
    /// All choices in the settings, of which the first has all ranks alike, and the index of the best.
    pub fn weigh(
        &self,
        settings: &[Setting],
        preferences: &Preferences,
    ) -> Result<(Vec<Choice>, usize), String> {
        // Ranks that rounded the costs differently could pick different plans.
        in_default_mode(|| self.cost_choices(settings, preferences))
    }

    fn cost_choices(
        &self,
        settings: &[Setting],
        preferences: &Preferences,
    ) -> Result<(Vec<Choice>, usize), String> {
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

        let (mut choices, mut best) = (Vec::new(), None::<(f64, usize)>);
        for (arrangement, setting) in settings.iter().enumerate() {
            // A reproducible group picks its schedule by fixed figures. Segments never change a result.
            let fixed = preferences.reproducible.then(|| setting.with_fixed_figures());
            let applies = |recipe: &&Recipe| {
                let is_lavish = all.len() > 1 && setting.arrangement.links(recipe) > MOST_LINKS;
                forced.map_or(!is_lavish, |forced| forced == recipe.algorithm)
                    && setting.arrangement.suits(recipe)
            };
            for &recipe in all.iter().filter(applies) {
                let counts = match (recipe.algorithm, channels) {
                    (Algorithm::Ring, Some(channels)) => channels..=channels,
                    (Algorithm::Ring, None) if setting.arrangement.core.len() > 2 => 1..=2,
                    _ => 1..=1,
                };
                for channels in counts.rev() {
                    let choice = self.cut(setting, recipe, channels);
                    let seconds = fixed
                        .as_ref()
                        .map_or(choice.seconds, |fixed| self.cut(fixed, recipe, channels).seconds);
                    // Differences this small are beyond the model, and the order of candidates decides.
                    let margin = if setting.arrangement.owners.is_empty() { 0.99 } else { 0.9 };
                    if best.is_none_or(|(least, _)| seconds < margin * least) {
                        best = Some((seconds, choices.len()));
                    }
                    choices.push(Choice { arrangement, ..choice });
                }
            }
        }
        best.map(|(_, index)| (choices, index)).ok_or_else(|| "no algorithm applies".into())
    }

    /// The best segment size for one schedule.
    fn cut(&self, setting: &Setting, recipe: Recipe, channels: u8) -> Choice {
        let arrangement = &setting.arrangement;
        let cost = arrangement.cost(&recipe, self.root, channels.into());
        let [size, widest] = self.sizes;
        let chunk = self.share.unwrap_or(1 << 30).div_ceil(cost.parts as u64).max(1);
        let shares = match self.collective {
            Collective::AllToAll => 2 * arrangement.core.len(),
            collective if collective.has_shares() => arrangement.core.len(),
            _ => 1,
        };
        // Chunks that the busiest host takes from its leaves, or gives them.
        let hosted = arrangement.most_leaves() * cost.parts;
        let held_bytes = (shares * cost.parts + cost.reduced + hosted + 1) * widest;
        let longest = setting.max_segment.min(if self.is_list { LIST_SEGMENT } else { MAX_SEGMENT });
        let longest = (longest as usize / widest).min(WINDOW_BYTES / 2 / held_bytes);

        let Figures { latency, kernel_rate, gpu_wait, .. } = setting.core;
        // Bytes sent for each byte of the buffer, and chunks that pass through the busiest rank's kernel.
        let grain = self.wire.grain();
        let (widening, reduced) = match self.wire {
            Wire::Exact => (
                1.0 + (widest / size - 1) as f64 * cost.partials as f64 / cost.load.max(1) as f64,
                cost.reduced,
            ),
            wire => (wire.bytes(grain) as f64 / (grain * size) as f64, cost.reduced + cost.load),
        };
        let crowding = setting.crowding(recipe.algorithm, &cost);
        let leaf_hops = f64::from(u8::from(hosted > 0) * if self.collective.has_root() { 1 } else { 2 });
        let estimate = |segment_len: u32| {
            let segments = chunk.div_ceil(segment_len.into()) as f64;
            let bytes = (chunk * size as u64) as f64 / segments;
            let sending = |figures: Figures, crowding: f64| {
                figures.overhead.as_secs_f64()
                    + (bytes * widening + FRAME_BYTES) * crowding / figures.bandwidth.max(1) as f64
            };
            let (send, leaf_send) =
                (sending(setting.core, crowding), sending(setting.leaves, setting.leaves_per_port));
            let reduce = bytes * (widest / size) as f64 / kernel_rate.max(1) as f64;
            let leaf_busy = if hosted > 0 { cost.parts as f64 * leaf_send } else { 0.0 };
            let host_busy = hosted as f64 * (sending(setting.hosts, setting.hosts_per_port) + reduce);
            // One segment from end to end, and the part of that for which the busiest rank is occupied.
            let pass = cost.hops as f64 * latency.as_secs_f64()
                + cost.path as f64 * send
                + cost.waits as f64 * gpu_wait.as_secs_f64()
                + reduced.max(cost.waits) as f64 * reduce
                + leaf_hops * (setting.leaves.latency.as_secs_f64() + leaf_busy.max(host_busy));
            let busy = leaf_busy.max(cost.load.max(1) as f64 * send + reduced as f64 * reduce + host_busy);
            let in_flight = (cost.hops as f64 * latency.as_secs_f64()
                + leaf_hops * setting.leaves.latency.as_secs_f64())
                * FAR_BANDWIDTH;
            let window = ((pass / busy).max(in_flight / (bytes * cost.load.max(1) as f64)).round() + 1.0)
                .min((WINDOW_BYTES / (held_bytes * segment_len as usize)).max(1) as f64);
            let seconds = pass + (segments - 1.0) * busy.max(pass / window);
            let cost = Cost { hops: cost.hops + leaf_hops as usize, ..cost };
            Choice { arrangement: 0, recipe, channels, cost, segment_len, window: window as u32, seconds }
        };

        // Powers of two, and so multiples of the grain.
        let mut best = estimate(1 << longest.max(grain).ilog2());
        while best.segment_len >= 2048 {
            let shorter = estimate(best.segment_len / 2);
            if shorter.seconds >= 0.99 * best.seconds && u64::from(shorter.segment_len) < chunk {
                break;
            }
            best = shorter;
        }
        best
    }
}
