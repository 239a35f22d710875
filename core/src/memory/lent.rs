//! A buffer while it is lent to the executor.

use std::ops::Range;

use smallvec::SmallVec;

use super::device::DeviceMemory;
use super::region::Region;
use crate::arithmetic::{self, DType, Element};

/// One buffer of a call.
pub struct Memory<'a> {
    pub(crate) dtype: DType,
    /// In elements.
    pub(crate) len: u64,
    /// The fingerprint of the lengths in a list, or 0.
    pub(crate) shape: u64,
    /// Whether it is a slice that another language has lent, and may lend to other calls too.
    pub(crate) is_aliased: bool,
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

impl<'a> Memory<'a> {
    pub(crate) fn new(dtype: DType, len: u64, kind: Kind<'a>) -> Self {
        Self { dtype, len, shape: 0, is_aliased: false, kind }
    }

    /// `len` elements that are reached by copying.
    pub fn copied(dtype: DType, len: u64, memory: &'a mut dyn Copied) -> Self {
        Self::new(dtype, len, Kind::Copied(memory))
    }

    /// Elements on a GPU.
    pub fn device(dtype: DType, memory: &'a DeviceMemory) -> Self {
        Self::new(dtype, memory.bytes() / dtype.size() as u64, Kind::Device(memory))
    }

    /// A slice that is only read.
    pub fn shared<T: Element>(values: &'a [T]) -> Self {
        Self::new(T::DTYPE, values.len() as u64, Kind::Shared(bytemuck::cast_slice(values)))
    }

    /// A slice that can be written.
    pub fn exclusive<T: Element>(values: &'a mut [T]) -> Self {
        Self::new(T::DTYPE, values.len() as u64, Kind::Exclusive(arithmetic::bytes_mut(values)))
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

    /// Whether other buffers can cover its bytes. Rust keeps its own slices apart.
    pub(super) fn may_be_aliased(&self) -> bool {
        self.is_aliased || self.slice().is_none()
    }

    pub(super) fn regions(&mut self) -> Vec<Region> {
        let mut regions = Vec::new();
        if let Some(bytes) = self.slice().filter(|_| self.is_aliased) {
            let Range { start, end } = bytes.as_ptr_range();
            regions.push(Region::new(Region::ADDRESS_SPACE, start.addr() as u64..end.addr() as u64));
        }
        match &mut self.kind {
            Kind::Copied(memory) => memory.regions(&mut regions),
            Kind::Device(memory) => regions.extend(memory.spans.iter().map(|span| span.region.clone())),
            Kind::Shared(_) | Kind::Exclusive(_) => {}
        }
        regions.retain(|region| !region.is_empty());
        regions
    }
}

/// A call's buffers.
pub type Memories<'a> = SmallVec<[Memory<'a>; 2]>;
