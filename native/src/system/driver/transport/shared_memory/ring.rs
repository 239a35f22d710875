//! A queue of records in memory that two processes share, with one writer and one reader.
//!
//! A record starts on a cache line, with a word that holds its length and is written last. The writer
//! clears the next record's word first, so the reader polls one line, and a small frame costs it no other.
//!
//! Either end may sleep, and the other must then wake it. The sleeper sets its flag and then looks at the ring once
//! more. The other end changes the ring and then looks at the flag. Each has a fence between its two steps, so at
//! least one of them sees what the other did.
//!
//! `tests/loom` compiles this file against a model of [`RingMemory`], and checks the orderings.

#![allow(unsafe_code, reason = "the memory is shared with another process")]

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
#[cfg(not(loom))]
use std::sync::atomic::{AtomicU64, fence};

#[cfg(loom)]
use loom::sync::atomic::{AtomicU64, fence};

use super::mapping::{LINE, PREAMBLE, RingMemory};

const WORD: usize = size_of::<u64>();

/// In the preamble: how far the reader has come, and for each end whether it wants to be woken. Each has two
/// lines, which processors fetch in pairs.
const TAKEN: usize = 0;
const READER_SLEEPS: usize = 2 * LINE;
const WRITER_SLEEPS: usize = 4 * LINE;

/// In a record's word, above its length.
const PRESENT: u64 = 1 << 32;
const CONTINUED: u64 = 1 << 33;
/// Nothing more fits before the end, so the next record is at the start.
const SKIP: u64 = 1 << 34;

/// The bytes that a record of `len` takes.
fn footprint(len: usize) -> usize {
    (WORD + len).next_multiple_of(LINE)
}

/// What both ends do alike. A position counts bytes from the ring's first use, and so never wraps.
struct Ring(RingMemory);

impl Ring {
    fn capacity(&self) -> usize {
        self.0.capacity()
    }

    fn offset(&self, position: u64) -> usize {
        position as usize & (self.capacity() - 1)
    }

    /// The bytes from a position to the end of the memory.
    fn left(&self, position: u64) -> usize {
        self.capacity() - self.offset(position)
    }

    /// The word of the record at a position.
    fn word_at(&self, position: u64) -> &AtomicU64 {
        self.0.word(PREAMBLE + self.offset(position))
    }

    /// A record this long fits an empty ring wherever that starts.
    fn longest(&self) -> usize {
        self.capacity() / 2 - 2 * LINE
    }

    fn set_flag(&self, flag: usize) {
        self.0.word(flag).store(1, Relaxed);
        fence(SeqCst);
    }

    fn take_flag(&self, flag: usize) -> bool {
        fence(SeqCst);
        let flag = self.0.word(flag);
        flag.load(Relaxed) != 0 && flag.swap(0, Relaxed) != 0
    }
}

pub struct Writer {
    ring: Ring,
    position: u64,
    /// The reader's position, when the writer last looked.
    taken: u64,
}

impl Writer {
    pub fn new(memory: RingMemory) -> Self {
        Self { ring: Ring(memory), position: 0, taken: 0 }
    }

    /// The longest record.
    pub fn longest(&self) -> usize {
        self.ring.longest()
    }

    pub fn has_room(&mut self, len: usize) -> bool {
        self.find_room(len).is_some()
    }

    /// The position for a record of `len`, if there is room for it and for the next record's word.
    fn find_room(&mut self, len: usize) -> Option<u64> {
        let left = self.ring.left(self.position);
        let start = self.position + if footprint(len) > left { left as u64 } else { 0 };
        let (end, capacity) = (start + (footprint(len) + LINE) as u64, self.ring.capacity() as u64);
        if end.wrapping_sub(self.taken) > capacity {
            self.taken = self.ring.0.word(TAKEN).load(Acquire);
        }
        (len <= self.longest() && end.wrapping_sub(self.taken) <= capacity).then_some(start)
    }

    /// Writes both parts as one record, if there is room.
    pub fn push(&mut self, parts: [&[u8]; 2], is_continued: bool) -> bool {
        let len = parts[0].len() + parts[1].len();
        let Some(start) = self.find_room(len) else { return false };
        let end = start + footprint(len) as u64;
        self.ring.word_at(end).store(0, Relaxed);
        let offset = PREAMBLE + self.ring.offset(start) + WORD;
        // SAFETY: `find_room` found these lines within the ring, and the reader has given them back.
        unsafe { self.ring.0.write(offset, parts) };
        let continued = if is_continued { CONTINUED } else { 0 };
        self.ring.word_at(start).store(len as u64 | PRESENT | continued, Release);
        if start != self.position {
            self.ring.word_at(self.position).store(SKIP, Release);
        }
        self.position = end;
        true
    }

    /// Asks to be woken when the reader next takes a record. Look for room once more before sleeping.
    pub fn request_wakeup(&self) {
        self.ring.set_flag(WRITER_SLEEPS);
    }

    /// After a push: whether the reader has to be woken.
    pub fn take_wakeup_request(&self) -> bool {
        self.ring.take_flag(READER_SLEEPS)
    }
}

pub struct Reader {
    ring: Ring,
    position: u64,
}

impl Reader {
    pub fn new(memory: RingMemory) -> Self {
        Self { ring: Ring(memory), position: 0 }
    }

    pub fn has_record(&self) -> bool {
        self.ring.word_at(self.position).load(Relaxed) != 0
    }

    /// Shows `read` the next record where it lies, with whether it is continued, and then gives its room back.
    /// Says whether there was one.
    pub fn pop(&mut self, read: impl FnOnce(&[u8], bool)) -> Result<bool, String> {
        let mut word = self.ring.word_at(self.position).load(Acquire);
        if word == SKIP {
            self.position += self.ring.left(self.position) as u64;
            word = self.ring.word_at(self.position).load(Acquire);
        }
        if word == 0 {
            return Ok(false);
        }
        let len = word as u32 as usize;
        if word & PRESENT == 0 || len > self.ring.longest() || footprint(len) > self.ring.left(self.position)
        {
            return Err("it wrote nonsense into shared memory".into());
        }
        let offset = PREAMBLE + self.ring.offset(self.position) + WORD;
        // SAFETY: the record lies within the ring, and its writer leaves it alone until it is given back.
        unsafe { self.ring.0.read(offset, len, |record| read(record, word & CONTINUED != 0)) };
        self.position += footprint(len) as u64;
        self.ring.0.word(TAKEN).store(self.position, Release);
        Ok(true)
    }

    /// Asks to be woken when the writer next adds a record. Look for one once more before sleeping.
    pub fn request_wakeup(&self) {
        self.ring.set_flag(READER_SLEEPS);
    }

    /// After a pop: whether the writer has to be woken.
    pub fn take_wakeup_request(&self) -> bool {
        self.ring.take_flag(WRITER_SLEEPS)
    }
}
