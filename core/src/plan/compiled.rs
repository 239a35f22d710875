//! A finished plan, as the executor uses it.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::layout::Piece;
use super::program::{Program, ValueId};
use super::request::packing;
use crate::algorithms::recipes;
use crate::arithmetic::{DType, Encoding, Kernel};
use crate::memory::{Access, Buffers, Memories, Memory};
use crate::schedule::Place;
use crate::wire::Form;
use crate::{Collective, Rank, Signature};

/// What a plan assumes of each of its call's memories.
pub(super) type MemoryKeys = SmallVec<[(u64, DType, u64, Access); 2]>;

pub(super) fn memory_key(memory: &Memory) -> (u64, DType, u64, Access) {
    (memory.len, memory.dtype, memory.shape, memory.access())
}

/// How one rank carries out one call.
#[derive(Clone)]
pub(crate) struct Plan {
    pub signature: Signature,
    pub program: Arc<Program>,
    /// The chunk of each of the program's values.
    pub(super) chunks: Vec<Piece>,
    pub(super) memories: MemoryKeys,
    /// `None` if the call neither reduces nor packs.
    pub kernel: Option<Kernel>,
    /// Which of the call's memories are read, and which are written.
    pub inputs: Range<usize>,
    pub outputs: Range<usize>,
    /// The memory on whose device the kernels run; `None` for host kernels.
    pub reduces_at: Option<usize>,
    /// The index of its placement.
    pub arrangement: usize,
    pub hops: usize,
    pub segments: u32,
    /// From the segments that it keeps open, to the most that it opens to keep up with a peer.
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
