//! Steps, the lanes that they form, and schedules.

use smallvec::SmallVec;

use crate::Rank;

/// The number of a chunk. See `Place::chunk` and `Place::parcel`.
pub type Chunk = usize;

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
