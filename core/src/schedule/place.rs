//! A rank's place in its group, and the numbering of ranks and chunks from there.

use super::step::{Chunk, Source};
use crate::{Collective, Rank};

/// All that an algorithm is told.
#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    /// The rank whose schedule is wanted.
    pub rank: Rank,
    /// The ranks in the group.
    pub size: usize,
    /// The root; 0 for a collective that has none.
    pub root: Rank,
    /// The number of rings that a ring algorithm uses.
    pub channels: usize,
    /// The ranks on each machine.
    pub machines: &'a [Vec<Rank>],
}

impl Place<'_> {
    /// Where each rank has a share, chunks are the channels' parts of the shares.
    pub(crate) fn chunk(&self, share: Rank, channel: usize) -> Chunk {
        share * self.channels + channel
    }

    /// In all-to-all, a chunk is what one rank has for another.
    pub(crate) fn parcel(&self, from: Rank, to: Rank) -> Chunk {
        from * self.size + to
    }

    /// The rank `distance` after this one, around the group.
    pub(crate) fn ahead(&self, distance: usize) -> Rank {
        (self.rank + distance) % self.size
    }

    /// The rank `distance` before this one, around the group.
    pub(crate) fn behind(&self, distance: usize) -> Rank {
        self.ahead(self.size - distance % self.size)
    }

    /// All other ranks, starting after this one so that they are not all served in the same order.
    pub(crate) fn others(&self) -> impl Iterator<Item = Rank> + Clone {
        (1..self.size).map(|distance| self.ahead(distance))
    }

    /// This rank's distance after the root, for algorithms written as if the root were 0.
    pub(crate) fn position(&self) -> usize {
        self.behind(self.root)
    }

    /// A rank's version of a chunk, as this one names it.
    pub(crate) fn source(&self, rank: Rank) -> Source {
        if rank == self.rank { Source::Own } else { Source::Peer(rank) }
    }

    /// The rank at a position.
    pub(crate) fn at(&self, position: usize) -> Rank {
        (self.root + position) % self.size
    }

    /// The most ranks that are on one machine.
    pub(crate) fn most_per_machine(&self) -> usize {
        self.machines.iter().map(Vec::len).max().unwrap_or(1)
    }

    /// The share of the input and the share of the output that a chunk lies in.
    pub(crate) fn shares_of(collective: Collective, size: usize, parts: usize, chunk: Chunk) -> [usize; 2] {
        if collective == Collective::AllToAll { [chunk % size, chunk / size] } else { [chunk / parts; 2] }
    }
}
