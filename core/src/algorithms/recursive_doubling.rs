//! All-reduce by swapping the whole buffer with partners 1, 2, 4... ranks away.
//!
//! log n hops, the fewest with one partner at a time, but log n buffers sent: for small buffers, and
//! for two ranks. Ranks beyond a power of two cost one or two more hops.

use super::name::Algorithm;
use super::recipe::{Cost, Recipe, ceil_log2};
use crate::schedule::Source::{Own, Peer};
use crate::schedule::{Lane, Place, Schedule};

pub const ALL_REDUCE: Recipe =
    Recipe { takes_leaves: true, ..Recipe::new(Algorithm::RecursiveDoubling, schedule, cost) };

fn schedule(place: &Place) -> Schedule {
    among_power_of_two(place, 1, |lane, power| {
        for distance in (0..power.ilog2()).map(|level| 1 << level) {
            let partner = place.rank ^ distance;
            // Both partners put the lower rank first, and so get the same bits.
            let sources = if partner < place.rank { [Peer(partner), Own] } else { [Own, Peer(partner)] };
            lane.send(0, partner);
            lane.reduce(0, sources, 2 * distance == power);
        }
    })
}

/// The largest power of two that is at most `size`.
pub(super) fn floor_power(size: usize) -> usize {
    1 << size.ilog2()
}

/// Runs `all_reduce` on the first [`floor_power`] ranks. Each extra rank hands its chunks to a proxy among
/// those beforehand, and gets the result back.
pub(super) fn among_power_of_two(
    place: &Place,
    chunks: usize,
    all_reduce: impl Fn(&mut Lane, usize),
) -> Schedule {
    let power = floor_power(place.size);
    let mut lane = Lane::default();
    if place.size == 1 {
        lane.reduce(0, [Own], true);
    } else if let Some(proxy) = place.rank.checked_sub(power) {
        (0..chunks).for_each(|chunk| lane.send(chunk, proxy));
        (0..chunks).for_each(|chunk| lane.receive(chunk, proxy));
    } else {
        let extra = place.rank + power;
        let extra_chunks = 0..if extra < place.size { chunks } else { 0 };
        extra_chunks.clone().for_each(|chunk| lane.reduce(chunk, [Own, Peer(extra)], false));
        all_reduce(&mut lane, power);
        extra_chunks.for_each(|chunk| lane.send(chunk, extra));
    }
    vec![lane]
}

fn cost(place: &Place) -> Cost {
    let levels = place.size.ilog2() as usize;
    let extras = place.size - floor_power(place.size);
    let load = levels + extras.min(1);
    // From one extra rank to another, through their proxies.
    let hops = if extras == 0 { levels } else { load.max(2 + ceil_log2(extras)) };
    Cost { parts: 1, hops, path: hops, load, reduced: load, waits: load, partials: load.saturating_sub(1) }
}
