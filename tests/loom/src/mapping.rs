//! A model of a ring's memory, in which loom sees every access.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use loom::cell::UnsafeCell;
use loom::sync::atomic::AtomicU64;

pub const LINE: usize = 64;
pub const PREAMBLE: usize = 6 * LINE;

/// The smallest in which a record can span lines.
pub const CAPACITY: usize = 8 * LINE;

/// A line's first word is a record's word in one lap, and may be payload in the next. So a payload is also written to
/// `word`, where a reader that looks too early finds it.
struct Line {
    word: AtomicU64,
    bytes: UnsafeCell<[u8; LINE]>,
}

#[derive(Clone)]
pub struct RingMemory(Arc<[Line]>);

// SAFETY: loom fails the test if two threads race on a cell.
unsafe impl Send for RingMemory {}

impl RingMemory {
    pub fn new() -> Self {
        let line = |_| Line { word: AtomicU64::new(0), bytes: UnsafeCell::new([0; LINE]) };
        Self((0..(PREAMBLE + CAPACITY) / LINE).map(line).collect())
    }

    pub fn capacity(&self) -> usize {
        CAPACITY
    }

    pub fn word(&self, offset: usize) -> &AtomicU64 {
        assert!(offset.is_multiple_of(LINE));
        &self.0[offset / LINE].word
    }

    pub unsafe fn write(&mut self, offset: usize, parts: [&[u8]; 2]) {
        for (offset, byte) in (offset..).zip(parts.concat()) {
            let line = &self.0[offset / LINE];
            // SAFETY: loom checks it.
            line.bytes.with_mut(|bytes| unsafe { (*bytes)[offset % LINE] = byte });
            if offset.is_multiple_of(LINE) {
                line.word.store(u64::from_ne_bytes([byte; 8]), Relaxed);
            }
        }
    }

    pub unsafe fn read(&self, offset: usize, len: usize, read: impl FnOnce(&[u8])) {
        // SAFETY: loom checks it.
        let byte =
            |offset: usize| self.0[offset / LINE].bytes.with(|bytes| unsafe { (*bytes)[offset % LINE] });
        read(&(offset..offset + len).map(byte).collect::<Vec<_>>());
    }
}
