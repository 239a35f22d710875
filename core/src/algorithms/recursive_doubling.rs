//! All-reduce by swapping the whole buffer with partners 1, 2, 4... ranks away.
//!
//! log n hops, the fewest with one partner at a time, but log n buffers sent: for small buffers, and
//! for two ranks. Ranks beyond a power of two cost one or two more hops.

use super::{Algorithm, Cost, Recipe, ceil_log2};
use crate::schedule::Source::{Own, Peer};
use crate::schedule::{Lane, Place, Schedule};

pub const ALL_REDUCE: Recipe = Recipe { algorithm: Algorithm::RecursiveDoubling, schedule, cost };

fn schedule(place: &Place) -> Schedule {
    among_power_of_two(place, 1, |lane, core| {
        for distance in (0..core.ilog2()).map(|level| 1 << level) {
            let partner = place.rank ^ distance;
            // Both partners put the lower rank first, and so get the same bits.
            let sources = if partner < place.rank { [Peer(partner), Own] } else { [Own, Peer(partner)] };
            lane.send(0, partner);
            lane.reduce(0, sources, 2 * distance == core);
        }
    })
}

/// The largest power of two that is at most `size`.
pub(super) fn core(size: usize) -> usize {
    1 << size.ilog2()
}

/// Runs `all_reduce` on the first [`core`] ranks. Each other rank hands its chunks to one of those
/// beforehand, and gets the result back.
pub(super) fn among_power_of_two(
    place: &Place,
    chunks: usize,
    all_reduce: impl Fn(&mut Lane, usize),
) -> Schedule {
    let core = core(place.size);
    let mut lane = Lane::default();
    if place.size == 1 {
        lane.reduce(0, [Own], true);
    } else if let Some(host) = place.rank.checked_sub(core) {
        (0..chunks).for_each(|chunk| lane.send(chunk, host));
        (0..chunks).for_each(|chunk| lane.receive(chunk, host));
    } else {
        let guest = place.rank + core;
        let guest_chunks = 0..if guest < place.size { chunks } else { 0 };
        guest_chunks.clone().for_each(|chunk| lane.reduce(chunk, [Own, Peer(guest)], false));
        all_reduce(&mut lane, core);
        guest_chunks.for_each(|chunk| lane.send(chunk, guest));
    }
    vec![lane]
}

fn cost(place: &Place) -> Cost {
    let levels = place.size.ilog2() as usize;
    let guests = place.size - core(place.size);
    let load = levels + guests.min(1);
    // From one guest to another, through their hosts.
    let hops = if guests == 0 { levels } else { load.max(2 + ceil_log2(guests)) };
    Cost { parts: 1, hops, path: hops, load, reduced: load, waits: load, partials: load.saturating_sub(1) }
}
