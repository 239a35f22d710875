//! Reuses segment buffers, which the allocator would return to the system and fault in again.

/// Smaller buffers are cheap to allocate.
const LEAST: usize = 16 << 10;
const KEPT_BYTES: usize = 8 << 20;
const KEPT: usize = 64;

#[derive(Default)]
pub struct Pool(Vec<Vec<u8>>);

impl Pool {
    /// A buffer with room for `len` bytes, still holding old ones. The latest fit is likeliest in cache.
    fn reuse(&mut self, len: usize) -> Vec<u8> {
        match self.0.iter().rposition(|spare| (len..=len + len / 8).contains(&spare.capacity())) {
            Some(index) => self.0.remove(index),
            None => Vec::with_capacity(len),
        }
    }

    /// An empty buffer with room for `len` bytes.
    pub fn empty(&mut self, len: usize) -> Vec<u8> {
        let mut buffer = self.reuse(len);
        buffer.clear();
        buffer
    }

    /// `len` bytes to be overwritten.
    pub fn scratch(&mut self, len: usize) -> Vec<u8> {
        let mut buffer = self.reuse(len);
        buffer.resize(len, 0);
        buffer
    }

    pub fn copy(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut buffer = self.empty(bytes.len());
        buffer.extend_from_slice(bytes);
        buffer
    }

    pub fn recycle(&mut self, buffer: Vec<u8>) {
        if buffer.capacity() >= LEAST {
            self.0.push(buffer);
            while self.0.len() > KEPT || self.0.iter().map(Vec::capacity).sum::<usize>() > KEPT_BYTES {
                self.0.remove(0);
            }
        }
    }
}
