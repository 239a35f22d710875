//! Chunks travel around a ring: reduce-scatter, all-gather, and all-reduce as one after the other.
//!
//! Each half takes n - 1 hops and sends (n - 1) / n of the buffer, the least possible, over one link.
//! Each channel is a ring with its own stride, so that channels use different links:
//!
//! ```text
//! 5 ranks    channel 0: 0 1 2 3 4    channel 1: 0 4 3 2 1    channel 2: 0 2 4 1 3
//! ```

use super::name::Algorithm;
use super::recipe::{Cost, Crowding, Recipe};
use crate::Rank;
use crate::schedule::Source::{Own, Peer};
use crate::schedule::{Chunk, Lane, Place, Schedule};

pub const ALL_REDUCE: Recipe = Recipe { takes_leaves: true, ..recipe(all_reduce, all_reduce_cost) };
pub const REDUCE_SCATTER: Recipe = recipe(reduce_scatter, |place| reducing_cost(place, 1));
pub const ALL_GATHER: Recipe = recipe(all_gather, |place| cost(place, 1));

const fn recipe(schedule: fn(&Place) -> Schedule, cost: fn(&Place) -> Cost) -> Recipe {
    Recipe { crowding: Crowding::OneRank, has_channels: true, ..Recipe::new(Algorithm::Ring, schedule, cost) }
}

fn all_reduce(place: &Place) -> Schedule {
    each_ring(place, |ring, lane| {
        ring.reduce_scatter(lane);
        ring.all_gather(lane);
    })
}

fn reduce_scatter(place: &Place) -> Schedule {
    each_ring(place, |ring, lane| ring.reduce_scatter(lane))
}

fn all_gather(place: &Place) -> Schedule {
    each_ring(place, |ring, lane| {
        ring.all_gather(lane);
        lane.keep(ring.chunk(0));
    })
}

struct Ring<'a> {
    place: &'a Place<'a>,
    channel: usize,
    stride: usize,
}

impl Ring<'_> {
    fn next(&self) -> Rank {
        self.place.ahead(self.stride)
    }

    fn previous(&self) -> Rank {
        self.place.behind(self.stride)
    }

    /// The chunk of the rank `hops` upstream.
    fn chunk(&self, hops: usize) -> Chunk {
        self.place.chunk(self.place.behind(hops * self.stride), self.channel)
    }

    fn reduce_scatter(&self, lane: &mut Lane) {
        let size = self.place.size;
        for hop in 1..size {
            lane.send(self.chunk(hop), self.next());
            lane.reduce(self.chunk(hop + 1), [Peer(self.previous()), Own], hop + 1 == size);
        }
        if size == 1 {
            lane.reduce(self.chunk(0), [Own], true);
        }
    }

    fn all_gather(&self, lane: &mut Lane) {
        for hop in 1..self.place.size {
            lane.send(self.chunk(hop - 1), self.next());
            lane.receive(self.chunk(hop), self.previous());
        }
    }
}

fn each_ring(place: &Place, steps: impl Fn(&Ring, &mut Lane)) -> Schedule {
    // A stride visits every rank if no smaller number of strides comes full circle.
    let size = place.size;
    let visits_all = |stride: &usize| (1..size).all(|hops| !(hops * stride).is_multiple_of(size));
    let strides = (1..=size.div_ceil(2)).filter(visits_all).flat_map(|stride| [stride, size - stride]);
    let rings = strides.cycle().take(place.channels).enumerate();
    rings
        .map(|(channel, stride)| {
            let mut lane = Lane::default();
            steps(&Ring { place, channel, stride }, &mut lane);
            lane
        })
        .collect()
}

fn cost(place: &Place, halves: usize) -> Cost {
    let hops = halves * (place.size - 1);
    let load = hops * place.channels;
    Cost { parts: place.channels, hops, path: load, load, ..Cost::default() }
}

fn reducing_cost(place: &Place, halves: usize) -> Cost {
    let waits = place.size - 1;
    let partials = waits.saturating_sub(1) * place.channels;
    Cost { reduced: waits * place.channels, waits, partials, ..cost(place, halves) }
}

fn all_reduce_cost(place: &Place) -> Cost {
    Cost { parts: place.size * place.channels, ..reducing_cost(place, 2) }
}
