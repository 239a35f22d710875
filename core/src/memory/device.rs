//! The seam between the staging logic and a GPU interface.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;
use std::task::{Poll, Waker};

use super::Region;
use crate::arithmetic::Shader;

/// A GPU.
pub trait Device: Send + Sync {
    /// Allocates the staging buffers that a rank uses for as long as it uses the device.
    fn stages(&self) -> Result<Box<dyn Stages>, String>;

    /// Whether a range's buffer can stand for the next range of the same allocation too.
    fn joins_ranges(&self) -> bool {
        true
    }
}

/// A ring of [`Batch::STAGES`] stages on one queue. Each stage has a work buffer, which is the
/// kernel's one binding, and a download buffer. It goes through these calls in order, over and over.
pub trait Stages: Send {
    /// Puts bytes into the work buffer before the stage's batch runs. `offset` is a multiple of 8, and
    /// the length a multiple of 4.
    fn upload(&mut self, stage: usize, offset: u32, bytes: &[u8]) -> Result<(), String>;
    /// Starts a batch, after all that was submitted to the queue before.
    fn submit(&mut self, stage: usize, batch: &Batch) -> Result<(), String>;
    /// Whether the batch has ended. Where polling is not what moves it on, its end wakes `waker`.
    fn poll(&mut self, stage: usize, waker: &Waker) -> Poll<Result<(), String>>;
    /// Appends bytes of the download buffer to `into`.
    fn download(&mut self, stage: usize, offset: u32, len: u32, into: &mut Vec<u8>) -> Result<(), String>;
    /// Readies the stage for new uploads.
    fn release(&mut self, stage: usize);

    /// About how many bytes of sources one workgroup should take on.
    fn workgroup_bytes(&self) -> u32 {
        Batch::WORKGROUP_BYTES
    }
}

/// The work of one submission: copies, at most one dispatch, and more copies.
#[derive(Default)]
pub struct Batch {
    /// Uploads lie below this offset of the work buffer.
    pub uploaded: u32,
    /// Copies before the dispatch.
    pub before: Vec<Transfer>,
    /// The kernel to dispatch, if `workgroups` is not 0.
    pub shader: Option<Shader>,
    /// The size of the dispatch.
    pub workgroups: u32,
    /// Copies after the dispatch.
    pub after: Vec<Transfer>,
    /// Downloads lie below this offset of the download buffer. A multiple of 16, and never 0.
    pub downloaded: u32,
}

impl Batch {
    /// Stages in the ring.
    pub const STAGES: usize = 4;
    /// The most that one batch uploads, and the size of a download buffer.
    pub const TRANSFER_BYTES: u32 = (1 << 20) + (32 << 10);
    /// The size of a work buffer.
    pub const WORK_BYTES: u32 = 2 * Self::TRANSFER_BYTES;
    /// A workgroup's sources on a GPU, which needs many workgroups to hide its memory's latency.
    pub const WORKGROUP_BYTES: u32 = 16 << 10;
    /// The same on a CPU that emulates one, where a workgroup's set-up is what costs.
    pub const EMULATED_WORKGROUP_BYTES: u32 = 128 << 10;
}

/// A copy between two different buffers. Offsets and length are multiples of 4.
#[allow(missing_docs)]
pub struct Transfer {
    pub from: Spot,
    pub to: Spot,
    pub len: u32,
}

/// An offset into a buffer.
pub enum Spot {
    /// In a buffer that was given to [`DeviceMemory::new`].
    Caller(Arc<dyn Any + Send + Sync>, u64),
    /// In the stage's work buffer.
    Work(u32),
    /// In the stage's download buffer.
    Download(u32),
}

/// Ranges of GPU buffers, end to end.
#[derive(Clone)]
pub struct DeviceMemory {
    pub(crate) device: Arc<dyn Device>,
    pub(super) spans: Vec<Span>,
    /// Whether two spans meet inside a word, so that copies cannot put them end to end.
    pub(super) is_ragged: bool,
}

#[derive(Clone)]
pub(super) struct Span {
    pub buffer: Arc<dyn Any + Send + Sync>,
    pub region: Region,
    /// Where it ends in the whole.
    pub end: u64,
}

impl DeviceMemory {
    /// A region of one of the device's buffers. The whole words that it touches must be in the buffer.
    pub fn new(device: Arc<dyn Device>, buffer: Arc<dyn Any + Send + Sync>, region: Region) -> Self {
        let span = Span { buffer, end: region.bytes.end - region.bytes.start, region };
        Self { device, spans: vec![span], is_ragged: false }
    }

    pub(super) fn bytes(&self) -> u64 {
        self.spans.last().map_or(0, |span| span.end)
    }

    pub(crate) fn shares_device(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.device, &other.device)
    }

    pub(super) fn emptied(&self) -> Self {
        Self { device: self.device.clone(), spans: Vec::new(), is_ragged: false }
    }

    pub(super) fn append(&mut self, other: &Self) {
        let before = self.bytes();
        for span in &other.spans {
            let Region { allocation, ref bytes, .. } = span.region;
            match self.spans.last_mut() {
                Some(last)
                    if self.device.joins_ranges()
                        && last.region.allocation == allocation
                        && last.region.bytes.end == bytes.start =>
                {
                    (last.region.bytes.end, last.end) = (bytes.end, before + span.end);
                }
                last => {
                    self.is_ragged |= last.is_some_and(|last| (last.region.bytes.end | bytes.start) % 4 != 0);
                    self.spans.push(Span { end: before + span.end, ..span.clone() });
                }
            }
        }
    }

    /// Some of its bytes.
    pub(super) fn slice(&self, bytes: Range<u64>) -> Self {
        let (mut slice, mut offset) = (self.emptied(), bytes.start);
        while offset < bytes.end {
            let (span, start) = self.locate(offset);
            let (len, mut region) = (span.end.min(bytes.end) - offset, span.region.clone());
            region.bytes = start..start + len;
            slice.append(&Self::new(self.device.clone(), span.buffer.clone(), region));
            offset += len;
        }
        slice
    }

    /// The span that holds the byte at `offset`, and that byte's offset in the span's buffer.
    pub(super) fn locate(&self, offset: u64) -> (&Span, u64) {
        let span = &self.spans[self.spans.partition_point(|span| span.end <= offset)];
        (span, span.region.bytes.end - (span.end - offset))
    }

    /// How many bytes from `offset` on can be copied end to end.
    pub(super) fn run_len(&self, offset: u64) -> u64 {
        (if self.is_ragged { self.locate(offset).0.end } else { self.bytes() }) - offset
    }
}
