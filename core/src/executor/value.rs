//! Where a program's values lie, while one segment goes through it.

use std::mem::replace;

use super::pool::Pool;
use crate::arithmetic::Encoding;
use crate::memory::staging::Input;
use crate::memory::{DeviceMemory, Memory};
use crate::plan::program::ValueId;
use crate::plan::{Piece, Plan, Side};
use crate::wire::Form;

/// Where a value's bytes are. A `memory` is an index into the call's memories.
pub enum Location {
    /// It has not arrived, or has not been computed.
    Awaited,
    /// In the frame that is being received. It is copied only if it cannot be used up before the frame is gone.
    Frame,
    /// In one of the caller's memories.
    Caller { memory: usize },
    /// In a buffer of the pool. It may be in a caller's memory too, if that is no slice.
    Copy { bytes: Vec<u8>, memory: Option<usize> },
    /// Its first `placed` bytes were read straight into the first output, and the `rest` came while that was not lent.
    /// Its lane's next instruction is the store that completes it.
    PartlyStored { placed: usize, rest: Vec<u8> },
    /// A device has taken all of the job that will make a copy.
    Downloading { memory: Option<usize> },
    /// It has no bytes, or they are not needed again.
    Nowhere,
}

impl Location {
    /// The caller's memory that holds the value.
    pub fn memory(&self) -> Option<usize> {
        match *self {
            Self::Caller { memory } => Some(memory),
            Self::Copy { memory, .. } | Self::Downloading { memory, .. } => memory,
            Self::Awaited | Self::Frame | Self::PartlyStored { .. } | Self::Nowhere => None,
        }
    }

    /// Whether an instruction can use the value now.
    pub fn is_ready(&self) -> bool {
        !matches!(self, Self::Awaited | Self::Downloading { .. })
    }

    /// Gives up the value's copy, if it has one.
    pub fn take_copy(&mut self) -> Option<Vec<u8>> {
        let Self::Copy { bytes, memory } = self else { return None };
        let (bytes, memory) = (std::mem::take(bytes), *memory);
        *self = memory.map_or(Self::Nowhere, |memory| Self::Caller { memory });
        Some(bytes)
    }

    /// Moves the value, and returns the copy that it had to the pool.
    pub fn move_to(&mut self, location: Self, pool: &mut Pool) {
        if let Self::Copy { bytes, .. } | Self::PartlyStored { rest: bytes, .. } = replace(self, location) {
            pool.recycle(bytes);
        }
    }
}

/// A value in one segment.
pub struct Cell {
    pub location: Location,
    pub form: Form,
    /// The buffers that have been reduced into it.
    pub contributions: u32,
    /// The parts of a download that have come. The first can come before the device has taken the last.
    pub download: Vec<u8>,
    /// The instructions that have yet to use it.
    pub uses: u32,
}

/// The payload of the frame that is being received.
pub type Arrival<'a> = Option<&'a [u8]>;

/// A segment's values and the call's memories, for one instruction.
pub struct Values<'s, 'm> {
    pub plan: &'s Plan,
    /// The part of a chunk that the instruction works on.
    pub piece: Piece,
    pub cells: &'s mut [Cell],
    pub arrival: Arrival<'s>,
    pub memories: &'s mut [Memory<'m>],
}

impl<'m> Values<'_, 'm> {
    pub fn read(&self) -> Reader<'_, 'm> {
        let Self { plan, piece, arrival, .. } = *self;
        Reader { plan, piece, cells: self.cells, arrival, before: self.memories, after: &[] }
    }

    /// One of the caller's memories to write, and the values that lie elsewhere.
    pub fn write(&mut self, memory: usize) -> (&mut Memory<'m>, Reader<'_, 'm>) {
        let Self { plan, piece, arrival, .. } = *self;
        let (before, rest) = self.memories.split_at_mut(memory);
        let (written, after) = rest.split_at_mut(1);
        (&mut written[0], Reader { plan, piece, cells: self.cells, arrival, before, after })
    }

    pub fn location(&mut self, value: ValueId) -> &mut Location {
        &mut self.cells[value].location
    }

    /// Counts one use of a value, and frees its copy after the last.
    pub fn count_use(&mut self, value: ValueId, pool: &mut Pool) {
        let cell = &mut self.cells[value];
        cell.uses -= 1;
        if cell.uses == 0
            && let Some(bytes) = cell.location.take_copy()
        {
            pool.recycle(bytes);
        }
    }
}

/// Finds the bytes of values.
#[derive(Clone, Copy)]
pub struct Reader<'s, 'm> {
    plan: &'s Plan,
    piece: Piece,
    cells: &'s [Cell],
    arrival: Arrival<'s>,
    /// The call's memories on either side of one that is being written.
    before: &'s [Memory<'m>],
    after: &'s [Memory<'m>],
}

impl<'s, 'm> Reader<'s, 'm> {
    fn memory(self, index: usize) -> Option<&'s Memory<'m>> {
        self.before.get(index).or_else(|| self.after.get(index.checked_sub(self.before.len() + 1)?))
    }

    /// Where the piece lies, in bytes, in the input or the output.
    #[inline]
    pub fn offset(self, side: Side) -> u64 {
        self.piece.starts[side as usize] * self.plan.signature.dtype.size() as u64
    }

    /// Where the value lies in the caller's memory that holds it.
    #[inline]
    pub fn offset_of(self, value: ValueId) -> u64 {
        self.offset(if self.plan.program.values[value].input.is_some() { Side::Input } else { Side::Output })
    }

    /// The piece's bytes, as the caller has them.
    #[inline]
    pub fn raw_len(self) -> usize {
        self.plan.bytes(self.piece, Encoding::Raw)
    }

    #[inline]
    pub fn encoding(self, value: ValueId) -> Encoding {
        self.plan.encoding(value, self.cells[value].form)
    }

    /// The value's bytes, if they are on the host in one piece.
    #[inline]
    pub fn bytes(self, value: ValueId) -> Option<&'s [u8]> {
        match &self.cells[value].location {
            Location::Awaited | Location::PartlyStored { .. } | Location::Downloading { .. } => None,
            _ if self.piece.len == 0 => Some(&[]),
            Location::Frame => self.arrival,
            Location::Copy { bytes, .. } => Some(bytes),
            Location::Caller { memory } => {
                Some(&self.memory(*memory)?.slice()?[self.offset_of(value) as usize..][..self.raw_len()])
            }
            Location::Nowhere => None,
        }
    }

    /// The device memory that holds the value.
    pub fn device(self, value: ValueId) -> Option<&'m DeviceMemory> {
        self.memory(self.cells[value].location.memory()?)?.on_device()
    }

    /// The value as a job's source, if it is an input on the same device as `beside`.
    pub fn resident(self, value: ValueId, beside: Option<&DeviceMemory>) -> Option<Input<'m>> {
        self.plan.program.values[value].input?;
        let memory = self.device(value)?;
        memory.shares_device(beside?).then(|| Input::Resident(memory, self.offset_of(value)))
    }

    /// The value as a source for a job on the device of `beside`, once it is there or on the host.
    pub fn input(self, value: ValueId, beside: &DeviceMemory) -> Input<'s> {
        let uploaded = || Input::Uploaded(self.encoding(value), self.bytes(value).unwrap_or_default());
        self.resident(value, Some(beside)).unwrap_or_else(uploaded)
    }
}
