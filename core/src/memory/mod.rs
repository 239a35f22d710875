//! The caller's buffers, as the executor sees them.

mod buffer;
mod device;
mod draft;
mod fused;
pub(crate) mod staging;
mod state;
mod words;

use std::ops::Range;

use smallvec::SmallVec;

pub use buffer::{Buffer, Buffers, OwnedBuffers, Replicas, Untyped};
pub use device::{Batch, Device, DeviceMemory, Spot, Stages, Transfer};
pub use draft::Draft;
pub use fused::Fused;
pub use state::State;

use crate::arithmetic::{self, DType, Element};

/// One buffer of a call.
pub struct Memory<'a> {
    pub(crate) dtype: DType,
    /// In elements.
    pub(crate) len: u64,
    /// The fingerprint of the lengths in a list, or 0.
    pub(crate) shape: u64,
    pub(crate) kind: Kind<'a>,
}

pub(crate) enum Kind<'a> {
    Shared(&'a [u8]),
    Exclusive(&'a mut [u8]),
    Copied(&'a mut dyn Copied),
    Device(&'a DeviceMemory),
}

/// A [`Kind`] without its bytes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Access {
    Read,
    Write,
    Copy,
    Stage,
    /// Staged, and a list whose ranges do not all meet between words.
    Ragged,
}

/// Host memory that is not one slice, such as a list or a JavaScript array. Offsets are in bytes.
pub trait Copied {
    /// Appends `len` bytes to `into`.
    fn read(&mut self, offset: u64, len: usize, into: &mut Vec<u8>) -> Result<(), String>;
    /// Writes `bytes`.
    fn write(&mut self, offset: u64, bytes: &[u8]) -> Result<(), String>;
    /// Appends the bytes that it covers, if Rust's borrows do not keep other buffers out of them.
    fn regions(&mut self, into: &mut Vec<Region>);
}

/// Bytes of an allocation, for finding buffers that overlap.
#[derive(Clone, Debug, PartialEq)]
pub struct Region {
    /// The same for all regions of one allocation.
    pub allocation: u64,
    /// The bytes covered.
    pub bytes: Range<u64>,
}

impl Region {
    /// Elements from `start` to `end`, or to the last, of a GPU buffer of `size` bytes.
    pub fn of_elements(
        allocation: u64,
        size: u64,
        dtype: DType,
        (start, end): (u64, Option<u64>),
    ) -> Result<Self, String> {
        let element = dtype.size() as u64;
        let (len, end) = (size / element, end.unwrap_or(size / element));
        if start > end || end > len {
            return Err(format!("elements {start}..{end} are not in a GPU buffer of {len} {dtype}"));
        }
        // Copies move whole words.
        if (end * element).next_multiple_of(4) > size {
            return Err(format!("a GPU buffer's size must be a multiple of 4 bytes, not {size}"));
        }
        Ok(Self { allocation, bytes: start * element..end * element })
    }
}

impl<'a> Memory<'a> {
    /// `len` elements that are reached by copying.
    pub fn copied(dtype: DType, len: u64, memory: &'a mut dyn Copied) -> Self {
        Self { dtype, len, shape: 0, kind: Kind::Copied(memory) }
    }

    /// Elements on a GPU.
    pub fn device(dtype: DType, memory: &'a DeviceMemory) -> Self {
        Self { dtype, len: memory.bytes() / dtype.size() as u64, shape: 0, kind: Kind::Device(memory) }
    }

    fn shared<T: Element>(values: &'a [T]) -> Self {
        Self {
            dtype: T::DTYPE,
            len: values.len() as u64,
            shape: 0,
            kind: Kind::Shared(bytemuck::cast_slice(values)),
        }
    }

    fn exclusive<T: Element>(values: &'a mut [T]) -> Self {
        Self {
            dtype: T::DTYPE,
            len: values.len() as u64,
            shape: 0,
            kind: Kind::Exclusive(arithmetic::bytes_mut(values)),
        }
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub(crate) fn access(&self) -> Access {
        match self.kind {
            Kind::Shared(_) => Access::Read,
            Kind::Exclusive(_) => Access::Write,
            Kind::Copied(_) => Access::Copy,
            Kind::Device(memory) if memory.is_ragged => Access::Ragged,
            Kind::Device(_) => Access::Stage,
        }
    }

    /// The bytes, if they are one slice.
    pub(crate) fn slice(&self) -> Option<&[u8]> {
        match &self.kind {
            Kind::Shared(bytes) => Some(bytes),
            Kind::Exclusive(bytes) => Some(bytes),
            Kind::Copied(_) | Kind::Device(_) => None,
        }
    }

    pub(crate) fn on_device(&self) -> Option<&'a DeviceMemory> {
        if let Kind::Device(memory) = self.kind { Some(memory) } else { None }
    }

    /// Appends bytes of host memory to `into`.
    pub(crate) fn read(&mut self, offset: u64, len: usize, into: &mut Vec<u8>) -> Result<(), String> {
        if let Kind::Copied(memory) = &mut self.kind {
            return memory.read(offset, len, into);
        }
        into.extend_from_slice(
            &self.slice().ok_or("the buffer is not on the host")?[offset as usize..][..len],
        );
        Ok(())
    }

    /// Writes bytes of host memory.
    pub(crate) fn write(&mut self, offset: u64, bytes: &[u8]) -> Result<(), String> {
        match &mut self.kind {
            Kind::Exclusive(slice) => {
                arithmetic::copy(self.dtype, bytes, &mut slice[offset as usize..][..bytes.len()])
            }
            Kind::Copied(memory) => memory.write(offset, bytes)?,
            Kind::Shared(_) | Kind::Device(_) => return Err("the buffer is not writable on the host".into()),
        }
        Ok(())
    }

    fn regions(&mut self) -> Vec<Region> {
        let mut regions = Vec::new();
        match &mut self.kind {
            Kind::Copied(memory) => memory.regions(&mut regions),
            Kind::Device(memory) => regions.extend(memory.spans.iter().map(|span| span.region.clone())),
            Kind::Shared(_) | Kind::Exclusive(_) => {}
        }
        regions
    }
}

/// A call's buffers.
pub type Memories<'a> = SmallVec<[Memory<'a>; 2]>;

/// Whether two of the memories, or two parts of one, share bytes. With `may_coincide`, an input that is
/// the very same as an output does not count.
pub(crate) fn overlap(
    memories: &mut [Memory],
    inputs: &Range<usize>,
    outputs: &Range<usize>,
    may_coincide: bool,
) -> bool {
    // Rust keeps slices apart.
    if memories.iter().all(|memory| memory.slice().is_some()) {
        return false;
    }
    let mut written: SmallVec<[_; 2]> = memories[outputs.clone()].iter_mut().map(Memory::regions).collect();
    let mut regions = written.concat();
    for input in memories[inputs.start..inputs.end.min(outputs.start)].iter_mut().map(Memory::regions) {
        match written.iter().position(|output| may_coincide && *output == input) {
            Some(same) => drop(written.remove(same)),
            None => regions.extend(input),
        }
    }
    regions.retain(|region| !region.bytes.is_empty());
    regions.sort_unstable_by_key(|region| (region.allocation, region.bytes.start));
    regions
        .windows(2)
        .any(|pair| pair[0].allocation == pair[1].allocation && pair[0].bytes.end > pair[1].bytes.start)
}
