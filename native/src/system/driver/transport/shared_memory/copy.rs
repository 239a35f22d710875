//! Copies into shared memory, through the cache or past it.
//!
//! If the reader's core shares a cache with the writer's, through is faster. If not, each line has first to
//! be taken from the reader, and going past is twice as fast. The system moves threads, so both are timed.

use std::time::Instant;

/// Shorter copies are not worth timing.
const LEAST: usize = 8 << 10;

/// The way that lost is tried once in so many copies.
const RETRY: u32 = 64;

#[derive(Default)]
pub struct Copier {
    /// Seconds a byte, through the cache and past it.
    paces: [f32; 2],
    copies: u32,
}

impl Copier {
    pub fn copy(&mut self, source: &[u8], target: &mut [u8]) {
        if source.len() < LEAST || !cfg!(target_arch = "x86_64") {
            return target.copy_from_slice(source);
        }
        // A near tie goes to the cache, which also serves the reader better.
        let past_wins = 1.3 * self.paces[1] < self.paces[0];
        self.copies = self.copies.wrapping_add(1);
        let (goes_past, start) = (past_wins != self.copies.is_multiple_of(RETRY), Instant::now());
        if goes_past {
            stream(source, target)
        } else {
            target.copy_from_slice(source)
        }
        let (pace, latest) =
            (&mut self.paces[usize::from(goes_past)], start.elapsed().as_secs_f32() / source.len() as f32);
        // A copy that was interrupted says little.
        *pace = if *pace > 0.0 { latest.min(1.25 * *pace) } else { latest };
    }
}

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
fn stream(source: &[u8], target: &mut [u8]) {
    use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};

    let head = target.as_ptr().align_offset(64).min(source.len());
    target[..head].copy_from_slice(&source[..head]);
    let ((from, from_rest), (to, to_rest)) =
        (source[head..].as_chunks::<64>(), target[head..].as_chunks_mut::<64>());
    to_rest.copy_from_slice(from_rest);
    // SAFETY: every x86-64 processor has SSE2, each line of the target is aligned, and the fence makes the
    // stores ordinary before anything else touches them.
    unsafe {
        for (from, to) in from.iter().zip(to) {
            let (from, to) = (from.as_ptr().cast::<__m128i>(), to.as_mut_ptr().cast::<__m128i>());
            (0..4).for_each(|quarter| _mm_stream_si128(to.add(quarter), _mm_loadu_si128(from.add(quarter))));
        }
        _mm_sfence();
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn stream(source: &[u8], target: &mut [u8]) {
    target.copy_from_slice(source);
}
