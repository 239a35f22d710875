//! Algorithms as data: the steps that one rank takes in one collective.
//!
//! A schedule knows no bytes, types, segments or sockets. A rank holds at most one version of each
//! chunk: its raw input, then a partial result, then the final one. Steps act on that version.

mod arrangement;
mod check;

use smallvec::SmallVec;

pub use arrangement::Arrangement;
pub use check::{Flaw, Measured, check};

use crate::{Collective, Rank};

/// The number of a chunk. See `Place::chunk` and `Place::parcel`.
pub type Chunk = usize;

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

    /// The share of the input and the share of the output that a chunk lies in.
    pub(crate) fn shares_of(collective: Collective, size: usize, parts: usize, chunk: Chunk) -> [usize; 2] {
        if collective == Collective::AllToAll { [chunk % size, chunk / size] } else { [chunk / parts; 2] }
    }
}

/// One source of a reduction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// This rank's version of the chunk.
    Own,
    /// The raw or partial version that another rank sends.
    Peer(Rank),
}

/// One step of a lane.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Step {
    /// Sends this rank's version of the chunk, without waiting for the receiver's step.
    Send { chunk: Chunk, to: Rank },
    /// Waits for the final chunk and writes it to the output.
    Receive { chunk: Chunk, from: Rank },
    /// Copies the chunk from this rank's input to its output.
    Keep { chunk: Chunk },
    /// Waits for the sources and folds them from left to right. The result is partial, or with
    /// `finish` it is final and is written to the output.
    Reduce { chunk: Chunk, sources: SmallVec<[Source; 3]>, finish: bool },
}

impl Step {
    /// The chunk that the step acts on.
    pub(crate) fn chunk(&self) -> Chunk {
        let (Self::Send { chunk, .. }
        | Self::Receive { chunk, .. }
        | Self::Keep { chunk }
        | Self::Reduce { chunk, .. }) = *self;
        chunk
    }
}

/// Steps taken in order. A schedule's lanes run side by side, on different chunks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lane(pub Vec<Step>);

/// Each adds the step of the same name.
impl Lane {
    pub(crate) fn send(&mut self, chunk: Chunk, to: Rank) {
        self.0.push(Step::Send { chunk, to });
    }

    pub(crate) fn receive(&mut self, chunk: Chunk, from: Rank) {
        self.0.push(Step::Receive { chunk, from });
    }

    pub(crate) fn keep(&mut self, chunk: Chunk) {
        self.0.push(Step::Keep { chunk });
    }

    /// A partial reduction of this rank's version alone would change nothing, and is left out.
    pub(crate) fn reduce(&mut self, chunk: Chunk, sources: impl IntoIterator<Item = Source>, finish: bool) {
        let sources: SmallVec<_> = sources.into_iter().collect();
        if finish || sources[..] != [Source::Own] {
            self.0.push(Step::Reduce { chunk, sources, finish });
        }
    }
}

/// One rank's part in one collective.
pub type Schedule = Vec<Lane>;
