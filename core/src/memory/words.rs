//! The copies that move a range of a caller's GPU memory to and from a stage.

use super::{DeviceMemory, Spot, Transfer};

/// Bytes of a caller's memory, widened to the whole words that copies need.
pub struct Words<'a> {
    memory: &'a DeviceMemory,
    offset: u64,
    wanted: u32,
    /// Bytes between the start of the first word and the first byte wanted.
    pub shift: u32,
}

impl<'a> Words<'a> {
    /// `wanted` is at most [`DeviceMemory::run_len`].
    pub fn new(memory: &'a DeviceMemory, offset: u64, wanted: u32) -> Self {
        Self { memory, offset, wanted, shift: (memory.locate(offset).1 % 4) as u32 }
    }

    pub fn len(&self) -> u32 {
        (self.shift + self.wanted).next_multiple_of(4)
    }

    /// For the word at `at`: its allocation and offset there, its spot, and the bytes to its span's last word.
    fn locate(&self, at: u32) -> ((u64, u64), Spot, u32) {
        let offset = self.offset + u64::from(at.saturating_sub(self.shift));
        let (span, byte) = self.memory.locate(offset);
        let start = byte / 4 * 4;
        let len = (span.region.bytes.end.next_multiple_of(4) - start).min((self.len() - at).into());
        ((span.region.allocation, start), Spot::Caller(span.buffer.clone(), start), len as u32)
    }

    /// The part in each span: its offset in the words, its spot and its length.
    fn parts(&self) -> impl Iterator<Item = (u32, Spot, u32)> {
        let mut at = 0;
        std::iter::from_fn(move || {
            let (_, spot, len) = (at < self.len()).then(|| self.locate(at))?;
            at += len;
            Some((at - len, spot, len))
        })
    }

    pub fn read(&self, to: impl Fn(u32) -> Spot) -> impl Iterator<Item = Transfer> {
        self.parts().map(move |(at, from, len)| Transfer { from, to: to(at), len })
    }

    /// Copies from an offset of the work buffer.
    pub fn write(&self, work: u32) -> impl Iterator<Item = Transfer> {
        self.parts().map(move |(at, to, len)| Transfer { from: Spot::Work(work + at), to, len })
    }

    /// The offsets of the words that hold other bytes too.
    fn edges(&self) -> impl Iterator<Item = u32> + use<> {
        let first = (self.shift != 0).then_some(0);
        first.into_iter().chain((self.shift + self.wanted != self.len()).then(|| self.len() - 4))
    }

    pub fn edge_names(&self) -> impl Iterator<Item = (u64, u64)> {
        self.edges().map(|edge| self.locate(edge).0)
    }

    /// Copies those words to the work buffer, so that writing them back keeps the other bytes.
    pub fn read_edges(&self, work: u32) -> impl Iterator<Item = Transfer> {
        self.edges().map(move |edge| Transfer {
            from: self.locate(edge).1,
            to: Spot::Work(work + edge),
            len: 4,
        })
    }
}
