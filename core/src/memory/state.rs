//! An elastic group's state, as one run of bytes.

use std::mem::take;
use std::ops::Range;
use std::sync::Arc;

use super::draft::{resize, single_type};
use super::{Access, Buffer, Claim, Copied, DeviceMemory, Draft, Memories, Memory, Order, Region, Usage};
use crate::arithmetic::{DType, View};

/// Buffers of any types and on any devices, end to end. Each starts at a multiple of [`State::GRAIN`].
pub struct State<'a> {
    parts: Vec<Part<'a>>,
    claim: Option<Claim>,
}

/// One buffer of a state. As a [`Buffer`] it is only its window.
struct Part<'a> {
    buffer: &'a mut dyn Buffer,
    dtype: DType,
    is_writable: bool,
    /// Where it lies in the state.
    place: Range<u64>,
    /// The bytes that are being copied, counted from its own start.
    window: Range<u64>,
    /// Those bytes, if they are on a device.
    on_device: Option<DeviceMemory>,
}

impl<'a> State<'a> {
    /// A state can be cut at multiples of this many bytes, without cutting an element.
    pub const GRAIN: u64 = 8;

    /// Takes a list apart, or says why a buffer cannot be used.
    pub fn new(buffer: &'a mut dyn Buffer) -> Result<Self, String> {
        let mut state = Self { parts: Vec::new(), claim: None };
        match state.add(buffer) {
            Ok(()) => Ok(state),
            Err(cause) => Err(format!("buffer {} of the state: {cause}", state.parts.len())),
        }
    }

    fn add(&mut self, buffer: &'a mut dyn Buffer) -> Result<(), String> {
        if buffer.parts().is_some() {
            return buffer.parts().into_iter().flatten().try_for_each(|part| self.add(part));
        }
        let mut memories = Memories::new();
        buffer.lend(&mut memories)?;
        let (dtype, len) = single_type(&memories).ok_or("its replicas differ in type or length")?;
        let is_writable = memories.iter().all(|memory| memory.access() != Access::Read);
        let replicas = 0..memories.len();
        if super::usage::overlap(&mut memories, &(0..0), &replicas, false) {
            return Err("it overlaps itself".into());
        }
        drop(memories);
        let place = self.bytes()..self.bytes() + len * dtype.size() as u64;
        self.parts.push(Part { buffer, dtype, is_writable, place, window: 0..0, on_device: None });
        Ok(())
    }

    /// Claims the buffers for as long as it lives, so that no other call comes between two of its copies.
    pub fn claim(&mut self, order: &Arc<Order>, may_be_replaced: bool) {
        let mut usage = Usage::default();
        let regions = if may_be_replaced { &mut usage.written } else { &mut usage.read };
        for part in &mut self.parts {
            let mut memories = Memories::new();
            if part.buffer.lend(&mut memories).is_ok() {
                regions.extend(memories.iter_mut().flat_map(Memory::regions));
            }
        }
        self.claim = order.claim(usage, false);
    }

    /// Its length, with the gaps.
    pub fn bytes(&self) -> u64 {
        self.parts.last().map_or(0, |part| part.place.end.next_multiple_of(Self::GRAIN))
    }

    /// Each buffer's type, view and number of elements.
    pub fn layout(&self) -> impl Iterator<Item = (DType, View, u64)> {
        self.parts
            .iter()
            .map(|part| (part.dtype, part.buffer.view(), part.bytes() / part.dtype.size() as u64))
    }

    /// Says why it cannot be replaced, if so.
    pub fn check_writable(&self) -> Result<(), String> {
        let index = self.parts.iter().position(|part| !part.is_writable);
        index.map_or(Ok(()), |index| Err(format!("buffer {index} of the state is read-only")))
    }

    /// Sizes `copy` to take another rank's state.
    pub fn size_copy(&self, copy: &mut Vec<u8>) -> Result<(), String> {
        resize(copy, self.bytes())
    }

    /// The buffers of local broadcasts that fill `copy` with the state from `offset` on.
    pub fn read<'b>(&'b mut self, offset: u64, copy: &'b mut [u8]) -> Result<Vec<Draft<'b>>, String> {
        let range = offset..offset + copy.len() as u64;
        let first = self.parts.partition_point(|part| part.place.end <= range.start);
        let (mut rest, mut drafts) = (copy, Vec::new());
        for part in self.parts[first..].iter_mut().take_while(|part| part.place.start < range.end) {
            let Range { start, end } = part.place;
            let len = end.min(range.end) - start.max(range.start);
            part.set_window(range.start.saturating_sub(start), len)?;
            let (own, others) = take(&mut rest).split_at_mut(len.next_multiple_of(Self::GRAIN) as usize);
            let (own, gap) = own.split_at_mut(len as usize);
            gap.fill(0);
            rest = others;
            drafts.push(Draft::with_copy(part, own, self.claim.as_ref()));
        }
        Ok(drafts)
    }

    /// The buffers of local broadcasts that replace the whole state with `copy`.
    pub fn write<'b>(&'b mut self, copy: &'b mut [u8]) -> Result<Vec<Draft<'b>>, String> {
        // A published draft copies the other way.
        Ok(self.read(0, copy)?.into_iter().filter_map(Draft::publish).collect())
    }
}

impl Part<'_> {
    fn bytes(&self) -> u64 {
        self.place.end - self.place.start
    }

    fn set_window(&mut self, start: u64, len: u64) -> Result<(), String> {
        let window = start..start + len;
        let on_device = self.first_replica()?.on_device().map(|memory| memory.slice(window.clone()));
        (self.window, self.on_device) = (window, on_device);
        Ok(())
    }

    fn first_replica(&mut self) -> Result<Memory<'_>, String> {
        let mut memories = Memories::new();
        self.buffer.lend(&mut memories)?;
        memories.into_iter().next().ok_or_else(|| "a buffer changed during its call".into())
    }
}

impl Buffer for Part<'_> {
    fn lend<'a>(&'a mut self, into: &mut Memories<'a>) -> Result<(), String> {
        let (dtype, bytes) = (self.dtype, self.window.end - self.window.start);
        if bytes == self.bytes() {
            return self.buffer.lend(into);
        }
        into.push(match self {
            Self { on_device: Some(memory), .. } => Memory::device(dtype, memory),
            _ => Memory::copied(dtype, bytes / dtype.size() as u64, self),
        });
        Ok(())
    }
}

impl Copied for Part<'_> {
    fn read(&mut self, offset: u64, len: usize, into: &mut Vec<u8>) -> Result<(), String> {
        let offset = self.window.start + offset;
        self.first_replica()?.read(offset, len, into)
    }

    fn write(&mut self, _: u64, _: &[u8]) -> Result<(), String> {
        Err("a state is only ever replaced whole".into())
    }

    fn regions(&mut self, into: &mut Vec<Region>) {
        into.extend(self.first_replica().into_iter().flat_map(|mut memory| memory.regions()));
    }
}
