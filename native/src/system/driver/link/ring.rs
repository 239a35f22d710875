//! A queue of records in memory that two processes share, with one writer and one reader.
//!
//! A record starts on a cache line, with a word that holds its length and is written last. The writer
//! clears the next record's word first, so the reader polls one line, and a small frame costs it no other.

#![allow(unsafe_code, reason = "the memory is shared with another process")]

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU64, fence};

use super::copy::Copier;

const LINE: usize = 64;
const WORD: usize = size_of::<u64>();

/// Before the records: how far the reader has come, and for each end whether it sleeps. Each has two
/// lines, which processors fetch in pairs.
pub const PREAMBLE: usize = 4096;
const TAKEN: usize = 0;
const READER_SLEEPS: usize = 2 * LINE;
const WRITER_SLEEPS: usize = 4 * LINE;

/// In a record's word, above its length.
const PRESENT: u64 = 1 << 32;
const CONTINUED: u64 = 1 << 33;
/// Nothing more fits before the end, so the next record is at the start.
const SKIP: u64 = 1 << 34;

/// One end of a ring.
pub struct Ring {
    base: *mut u8,
    capacity: usize,
    /// Bytes that this end has written, or taken.
    position: u64,
    /// The writer's last look at the reader's position.
    taken: u64,
    copier: Copier,
}

// SAFETY: the pointer is to a mapping that belongs to no thread.
unsafe impl Send for Ring {}

fn footprint(len: usize) -> usize {
    (WORD + len).next_multiple_of(LINE)
}

impl Ring {
    /// # Safety
    /// `base` is page-aligned, and stays mapped for `PREAMBLE + capacity` bytes while the ring lives.
    /// `capacity` is a power of two of at least a page.
    pub unsafe fn new(base: *mut u8, capacity: usize) -> Self {
        Self { base, capacity, position: 0, taken: 0, copier: Copier::default() }
    }

    fn word(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: offsets are multiples of a line within the mapping, and both ends use these words atomically.
        unsafe { AtomicU64::from_ptr(self.base.add(offset).cast()) }
    }

    fn offset(&self, position: u64) -> usize {
        position as usize & (self.capacity - 1)
    }

    /// The longest record. One that long fits an empty ring wherever that starts.
    pub fn longest(&self) -> usize {
        self.capacity / 2 - 2 * LINE
    }

    /// The bytes to skip before a record of `len`, if there is room for it.
    pub fn room(&mut self, len: usize) -> Option<usize> {
        let left = self.capacity - self.offset(self.position);
        let skipped = if footprint(len) > left { left } else { 0 };
        let end = self.position + (skipped + footprint(len) + LINE) as u64;
        if end.wrapping_sub(self.taken) > self.capacity as u64 {
            self.taken = self.word(TAKEN).load(Acquire);
        }
        (len <= self.longest() && end.wrapping_sub(self.taken) <= self.capacity as u64).then_some(skipped)
    }

    /// Writes both parts as one record, if there is room.
    pub fn push(&mut self, parts: [&[u8]; 2], is_continued: bool) -> bool {
        let len = parts[0].len() + parts[1].len();
        let Some(skipped) = self.room(len) else { return false };
        let (before, start) = (self.offset(self.position), self.offset(self.position + skipped as u64));
        self.position += (skipped + footprint(len)) as u64;
        self.word(PREAMBLE + self.offset(self.position)).store(0, Relaxed);
        // SAFETY: the record ends within the ring, in lines that the reader has given back.
        let record = unsafe { std::slice::from_raw_parts_mut(self.base.add(PREAMBLE + start + WORD), len) };
        let (first, second) = record.split_at_mut(parts[0].len());
        self.copier.copy(parts[1], second);
        first.copy_from_slice(parts[0]);
        self.word(PREAMBLE + start)
            .store(len as u64 | PRESENT | if is_continued { CONTINUED } else { 0 }, Release);
        if skipped > 0 {
            self.word(PREAMBLE + before).store(SKIP, Release);
        }
        true
    }

    pub fn has_record(&self) -> bool {
        self.word(PREAMBLE + self.offset(self.position)).load(Relaxed) != 0
    }

    /// Shows `read` the next record where it lies, with whether it is continued, and then gives its room back.
    pub fn pop(&mut self, read: impl FnOnce(&[u8], bool)) -> Result<bool, String> {
        let mut word = self.word(PREAMBLE + self.offset(self.position)).load(Acquire);
        if word == SKIP {
            self.position += (self.capacity - self.offset(self.position)) as u64;
            word = self.word(PREAMBLE).load(Acquire);
        }
        let (start, len) = (self.offset(self.position), word as u32 as usize);
        if word == 0 {
            return Ok(false);
        }
        if word & PRESENT == 0 || len > self.longest() || start + footprint(len) > self.capacity {
            return Err("it wrote nonsense into shared memory".into());
        }
        // SAFETY: the record lies within the ring, and its writer leaves it alone until it is given back.
        read(
            unsafe { std::slice::from_raw_parts(self.base.add(PREAMBLE + start + WORD), len) },
            word & CONTINUED != 0,
        );
        self.position += footprint(len) as u64;
        self.word(TAKEN).store(self.position, Release);
        Ok(true)
    }

    /// Asks to be woken by the other end's next move. Look at the ring once more after this.
    pub fn sleep(&self, is_reader: bool) {
        self.word(if is_reader { READER_SLEEPS } else { WRITER_SLEEPS }).store(1, Relaxed);
        fence(SeqCst);
    }

    /// After a move: whether the other end has to be woken.
    pub fn takes_sleeper(&self, is_reader: bool) -> bool {
        fence(SeqCst);
        let flag = self.word(if is_reader { READER_SLEEPS } else { WRITER_SLEEPS });
        flag.load(Relaxed) != 0 && flag.swap(0, Relaxed) != 0
    }
}
