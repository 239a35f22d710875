//! Turns a request and its buffers into a plan. Whatever ranks must agree on follows from the call's
//! signature and from what they agreed when the group formed, never from where a buffer is.

mod figures;
mod layout;
mod model;
mod network;
mod planner;
pub(crate) mod program;
mod request;
mod routes;
mod sketch;

use std::ops::Range;
use std::sync::Arc;

pub use figures::{Figures, Preferences};
pub(crate) use layout::{Piece, Side};
pub(crate) use network::Network;
pub use network::{Measurement, shared_ring_bytes, spokesmen};
pub(crate) use planner::Planner;
pub use routes::{Choices, Routes};
pub use sketch::{Forecast, Sketch};

use smallvec::SmallVec;

use self::program::{Program, ValueId};
use self::request::packing;
use crate::algorithms::recipes;
use crate::arithmetic::{DType, Encoding, Kernel};
use crate::memory::{Access, Buffers, Memories, Memory};
use crate::schedule::Place;
use crate::wire::Form;
use crate::{Collective, Rank, Signature};

/// The most that one call holds for its open segments.
pub(crate) const WINDOW_BYTES: usize = 16 << 20;

/// The largest segment, in bytes on the wire.
pub(crate) const MAX_SEGMENT: u32 = 512 << 10;

type MemoryKeys = SmallVec<[(u64, DType, u64, Access); 2]>;

fn memory_key(memory: &Memory) -> (u64, DType, u64, Access) {
    (memory.len, memory.dtype, memory.shape, memory.access())
}

/// How one rank carries out one call.
#[derive(Clone)]
pub(crate) struct Plan {
    pub signature: Signature,
    pub program: Arc<Program>,
    /// The chunk of each of the program's values.
    chunks: Vec<Piece>,
    memories: MemoryKeys,
    /// It has one if it reduces or packs.
    pub kernel: Option<Kernel>,
    /// Which of the call's memories are read, and which are written.
    pub inputs: Range<usize>,
    pub outputs: Range<usize>,
    /// The memory on whose device the kernels run; `None` for host kernels.
    pub reduces_at: Option<usize>,
    /// The index of its setting.
    pub arrangement: usize,
    pub hops: usize,
    pub segments: u32,
    /// Segments to keep open, and the most that peers can talk this rank into.
    pub window: Range<u32>,
    /// The most bytes that it holds.
    pub footprint: usize,
}

impl Plan {
    /// Borrows the call's buffers for a turn. Were a `bool` buffer to stand in for another, writing it
    /// would be unsound.
    pub fn lend<'a>(&self, buffers: &'a mut dyn Buffers, into: &mut Memories<'a>) -> Result<(), String> {
        buffers.lend_all(into)?;
        if into.iter().map(memory_key).eq(self.memories.iter().copied()) {
            Ok(())
        } else {
            Err("a buffer changed during its call".into())
        }
    }

    pub fn piece(&self, value: ValueId, segment: u32) -> Piece {
        self.chunks[value].segment(segment, self.signature.segment_len)
    }

    pub fn encoding(&self, value: ValueId, form: Form) -> Encoding {
        match form {
            _ if self.program.values[value].is_packed => Encoding::Packed,
            Form::Partial => Encoding::Partial,
            Form::Raw | Form::Final => Encoding::Raw,
        }
    }

    /// The bytes in a piece.
    pub fn bytes(&self, piece: Piece, encoding: Encoding) -> usize {
        let count = piece.len as usize;
        self.kernel
            .as_ref()
            .map_or(count * self.signature.dtype.size(), |kernel| kernel.bytes(encoding, count))
    }

    /// The bytes in a send's buffer.
    pub fn message_bytes(&self) -> u64 {
        self.signature.count * self.signature.dtype.size() as u64
    }

    /// A receive's plan, for the rank that turned out to be the sender.
    pub fn with_sender(&self, sender: Rank) -> Self {
        let schedule = (recipes(Collective::Receive)[0].schedule)(&Place {
            rank: 1,
            size: 2,
            root: 0,
            channels: 1,
            machines: &[],
        });
        let packing = packing(Collective::Receive, self.signature.wire);
        let program = Program::compile(&schedule, &[sender; 2], [0, self.outputs.len()], false, packing);
        Self { program: Arc::new(program), ..self.clone() }
    }
}
