//! Keeps a call's result apart from its input, until the group has agreed on it.

use std::sync::Arc;

use super::usage::overlap;
use super::{Access, Buffers, Claim, Kind, Memories, Memory, Order, Usage};
use crate::arithmetic::DType;

/// The buffers of an all-or-nothing call. In place, the call writes to a copy on the host.
pub struct Draft<'a> {
    buffers: &'a mut dyn Buffers,
    copy: Option<&'a mut [u8]>,
    is_published: bool,
    claim: Option<&'a Claim>,
}

impl<'a> Draft<'a> {
    /// Claims the buffers for all attempts and the copy after them, so that no other call comes in between.
    pub fn claim_for(order: &Arc<Order>, buffers: &mut dyn Buffers) -> Option<Claim> {
        let mut memories = Memories::new();
        let outputs = buffers.lend_all(&mut memories).ok()?..memories.len();
        let mut usage = Usage::of(&mut memories, &(0..outputs.start), &outputs, true);
        drop(memories);
        buffers.originals(&mut usage.read);
        order.claim(usage, false)
    }

    /// Sizes `spare` to be the copy, if one is needed.
    pub fn new(
        buffers: &'a mut dyn Buffers,
        spare: &'a mut Vec<u8>,
        claim: Option<&'a Claim>,
    ) -> Result<Self, String> {
        let len = bytes_in_place(buffers);
        len.map_or(Ok(()), |len| resize(spare, len))?;
        Ok(Self { buffers, copy: len.map(|_| &mut spare[..]), is_published: false, claim })
    }

    /// The buffers for a local broadcast from `buffers` to `copy`.
    pub(super) fn with_copy(
        buffers: &'a mut dyn Buffers,
        copy: &'a mut [u8],
        claim: Option<&'a Claim>,
    ) -> Self {
        Self { buffers, copy: Some(copy), is_published: false, claim }
    }

    /// The buffers for one attempt, which leaves the input as it is.
    pub fn attempt(&mut self) -> Draft<'_> {
        Draft {
            buffers: self.buffers,
            copy: self.copy.as_deref_mut(),
            is_published: false,
            claim: self.claim,
        }
    }

    /// The buffers for a local broadcast that puts the result in its place, unless it is there.
    pub fn publish(self) -> Option<Self> {
        self.copy.is_some().then_some(Self { is_published: true, ..self })
    }
}

pub(super) fn resize(copy: &mut Vec<u8>, len: u64) -> Result<(), String> {
    if len != copy.len() as u64 {
        *copy = Vec::new();
        let len = usize::try_from(len).ok().filter(|&len| copy.try_reserve_exact(len).is_ok());
        copy.resize(len.ok_or("there is no memory for a copy of its buffer")?, 0);
    }
    Ok(())
}

/// The type and length of the memories, if they all have the same.
pub(super) fn single_type(memories: &[Memory]) -> Option<(DType, u64)> {
    let &Memory { dtype, len, .. } = memories.first()?;
    memories.iter().all(|memory| (memory.dtype, memory.len) == (dtype, len)).then_some((dtype, len))
}

/// Buffers that the planner would refuse get no copy, so that it does.
fn bytes_in_place(buffers: &mut dyn Buffers) -> Option<u64> {
    // A snapshot stands in for an input that the call would overwrite.
    let mut originals = Vec::new();
    buffers.originals(&mut originals);
    let mut memories = Memories::new();
    let first = buffers.lend_all(&mut memories).ok()?;
    let (inputs, outputs) = (0..first, first..memories.len());
    let (dtype, len) = single_type(&memories)?;
    let is_sound = !outputs.is_empty()
        && memories[first..].iter().all(|memory| memory.access() != Access::Read)
        && !overlap(&mut memories, &inputs, &outputs, true);
    (is_sound && (first == 0 || !originals.is_empty() || overlap(&mut memories, &inputs, &outputs, false)))
        .then_some(len * dtype.size() as u64)
}

impl Buffers for Draft<'_> {
    fn lend_all<'a>(&'a mut self, into: &mut Memories<'a>) -> Result<usize, String> {
        let first = self.buffers.lend_all(into)?;
        let (Some(copy), Some(&Memory { dtype, len, shape, .. })) = (&mut self.copy, into.first()) else {
            return Ok(first);
        };
        let copy = Memory { shape, ..Memory::new(dtype, len, Kind::Exclusive(copy)) };
        if self.is_published {
            into.drain(..first);
            into.insert(0, copy);
            return Ok(1);
        }
        if first > 0 {
            into.truncate(first);
        }
        into.push(copy);
        Ok(into.len() - 1)
    }

    fn prepare(&mut self) -> Result<(), String> {
        self.buffers.prepare()
    }

    fn claim(&self) -> Option<&Claim> {
        self.claim
    }
}
