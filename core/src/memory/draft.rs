//! Keeps a call's result apart from its input, until the group has agreed on it.

use super::{Access, Buffers, Kind, Memories, Memory, overlap};

/// The buffers of an all-or-nothing call. In place, the call writes to a copy on the host.
pub struct Draft<'a> {
    buffers: &'a mut dyn Buffers,
    copy: Option<&'a mut [u8]>,
    is_published: bool,
}

impl<'a> Draft<'a> {
    /// Sizes `spare` to be the copy, if one is needed.
    pub fn new(buffers: &'a mut dyn Buffers, spare: &'a mut Vec<u8>) -> Result<Self, String> {
        let len = bytes_in_place(buffers);
        if let Some(len) = len.filter(|&len| len != spare.len() as u64) {
            *spare = Vec::new();
            let len = usize::try_from(len).ok().filter(|&len| spare.try_reserve_exact(len).is_ok());
            spare.resize(len.ok_or("there is no memory for a copy of its buffer")?, 0);
        }
        Ok(Self { buffers, copy: len.map(|_| &mut spare[..]), is_published: false })
    }

    /// For buffers that the call only reads.
    pub fn direct(buffers: &'a mut dyn Buffers) -> Self {
        Self { buffers, copy: None, is_published: false }
    }

    /// The buffers for one attempt, which leaves the input as it is.
    pub fn attempt(&mut self) -> Draft<'_> {
        Draft { buffers: self.buffers, copy: self.copy.as_deref_mut(), is_published: false }
    }

    /// The buffers for a local broadcast that puts the result in its place, unless it is there.
    pub fn publish(self) -> Option<Self> {
        self.copy.is_some().then_some(Self { is_published: true, ..self })
    }
}

/// Buffers that the planner would refuse get no copy, so that it does.
fn bytes_in_place(buffers: &mut dyn Buffers) -> Option<u64> {
    let mut memories = Memories::new();
    let first = buffers.lend_all(&mut memories).ok()?;
    let (inputs, outputs) = (0..first, first..memories.len());
    let &Memory { dtype, len, .. } = memories.get(first)?;
    let is_sound = memories.iter().all(|memory| (memory.dtype, memory.len) == (dtype, len))
        && memories[first..].iter().all(|memory| memory.access() != Access::Read)
        && !overlap(&mut memories, &inputs, &outputs, true);
    (is_sound && (first == 0 || overlap(&mut memories, &inputs, &outputs, false)))
        .then_some(len * dtype.size() as u64)
}

impl Buffers for Draft<'_> {
    fn lend_all<'a>(&'a mut self, into: &mut Memories<'a>) -> Result<usize, String> {
        let first = self.buffers.lend_all(into)?;
        let (Some(copy), Some(&Memory { dtype, len, shape, .. })) = (&mut self.copy, into.first()) else {
            return Ok(first);
        };
        let copy = Memory { dtype, len, shape, kind: Kind::Exclusive(copy) };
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
}
