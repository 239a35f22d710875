//! The staging ring on a CUDA device.
//!
//! A batch passes through three streams, so that one batch uploads while the one before it computes and
//! the one before that downloads. Only the middle stream touches the caller's buffers, which keeps
//! batches in order there. Each crosses the bus in one copy each way.

#![allow(unsafe_code)]

use std::ops::Range;
use std::task::{Poll, Waker};

use webccl_core::memory::{Batch, Spot, Stages, Transfer};

use crate::Cuda;
use crate::buffer::Extent;
use crate::claim::Use;
use crate::driver::{Current, DeviceBytes, Event, PinnedBytes, Stream};

pub struct CudaStages {
    cuda: Cuda,
    // The streams come first: dropping them waits for the work that uses the stages' memory.
    uploads: Stream,
    kernels: Stream,
    downloads: Stream,
    stages: Vec<Stage>,
}

struct Stage {
    upload: PinnedBytes,
    work: DeviceBytes,
    /// The download buffer is put together here.
    outgoing: DeviceBytes,
    download: PinnedBytes,
    /// Recorded at the end of each stream's part. A wait holds on to the record that it was queued after.
    progress: Event,
    has_uploads: bool,
    /// Of the callers' memory, by the running batch.
    uses: Vec<Use>,
}

impl CudaStages {
    pub fn new(cuda: Cuda) -> Result<Self, String> {
        let current = &cuda.context().enter()?;
        let stage = |_| {
            Ok(Stage {
                upload: PinnedBytes::new(current, Batch::TRANSFER_BYTES as usize)?,
                work: DeviceBytes::new(current, Batch::WORK_BYTES as usize)?,
                outgoing: DeviceBytes::new(current, Batch::TRANSFER_BYTES as usize)?,
                download: PinnedBytes::new(current, Batch::TRANSFER_BYTES as usize)?,
                progress: Event::new(current)?,
                has_uploads: false,
                uses: Vec::new(),
            })
        };
        Ok(Self {
            cuda,
            uploads: Stream::new(current)?,
            kernels: Stream::new(current)?,
            downloads: Stream::new(current)?,
            stages: (0..Batch::STAGES).map(stage).collect::<Result<_, String>>()?,
        })
    }
}

impl Stage {
    /// A spot's address, and the addresses around it that the batch may use. The stream is held until the
    /// caller's own work on them has ended.
    fn acquire(
        &mut self,
        current: &Current,
        stream: &Stream,
        spot: &Spot,
    ) -> Result<(u64, Range<u64>), String> {
        let (bytes, offset) = match spot {
            Spot::Work(offset) => (&self.work, offset),
            Spot::Download(offset) => (&self.outgoing, offset),
            Spot::Caller(buffer, address) => {
                let Extent { addresses, ready, permit } =
                    buffer.downcast_ref().ok_or("the buffer is not CUDA's")?;
                // A buffer is gone only if its call is, so nothing will miss the copy.
                let Some(in_use) = permit.begin() else { return Ok((*address, 0..0)) };
                if self.uses.last().is_none_or(|last| !Use::ptr_eq(last, &in_use)) {
                    self.uses.push(in_use);
                    ready.iter().try_for_each(|ready| stream.wait(current, ready))?;
                }
                return Ok((*address, addresses.clone()));
            }
        };
        Ok((bytes.addresses().start + u64::from(*offset), bytes.addresses()))
    }

    fn copy(&mut self, current: &Current, stream: &Stream, transfers: &[Transfer]) -> Result<(), String> {
        for Transfer { from, to, len } in transfers {
            // A transfer is widened to whole words. The bytes that this adds beside a caller's buffer may
            // be unallocated, or in use on another stream, so they are left out again.
            let ((from, source), (to, target)) =
                (self.acquire(current, stream, from)?, self.acquire(current, stream, to)?);
            let start = source.start.saturating_sub(from).max(target.start.saturating_sub(to));
            let end = u64::from(*len).min(source.end.saturating_sub(from)).min(target.end.saturating_sub(to));
            if start < end {
                // SAFETY: both ranges are in device memory that this stage owns or holds a use of.
                unsafe { stream.copy(current, from + start, to + start, end - start) }?;
            }
        }
        Ok(())
    }
}

impl Stages for CudaStages {
    fn upload(&mut self, stage: usize, offset: u32, bytes: &[u8]) -> Result<(), String> {
        let stage = &mut self.stages[stage];
        stage.upload.bytes()[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        stage.has_uploads = true;
        Ok(())
    }

    fn submit(&mut self, stage: usize, batch: &Batch) -> Result<(), String> {
        let Self { cuda, uploads, kernels, downloads, stages } = self;
        let (stage, current) = (&mut stages[stage], &cuda.context().enter()?);
        let shader = batch.shader.as_ref().filter(|_| batch.workgroups > 0);
        let kernel = shader.map(|shader| cuda.kernel(current, shader)).transpose()?;
        assert!(batch.uploaded.max(batch.downloaded) <= Batch::TRANSFER_BYTES);

        if stage.has_uploads {
            let (from, to) = (stage.upload.address(), stage.work.addresses().start);
            // SAFETY: the length fits both, and the stage is not used again before its batch has ended.
            unsafe { uploads.copy(current, from, to, batch.uploaded.into()) }?;
            uploads.record(current, &stage.progress)?;
            kernels.wait(current, &stage.progress)?;
        }

        let _submitting = cuda.submitting();
        stage.copy(current, kernels, &batch.before)?;
        if let Some(kernel) = kernel {
            // SAFETY: the work buffer outlives the streams.
            unsafe { kernels.launch(current, kernel, batch.workgroups, &stage.work) }?;
        }
        stage.copy(current, kernels, &batch.after)?;
        kernels.record(current, &stage.progress)?;

        if batch.before.iter().chain(&batch.after).any(|copy| matches!(copy.to, Spot::Download(_))) {
            downloads.wait(current, &stage.progress)?;
            let (from, to) = (stage.outgoing.addresses().start, stage.download.address());
            // SAFETY: as for the upload.
            unsafe { downloads.copy(current, from, to, batch.downloaded.into()) }?;
            downloads.record(current, &stage.progress)?;
        }
        Ok(())
    }

    fn poll(&mut self, stage: usize, _: &Waker) -> Poll<Result<(), String>> {
        let is_complete = self.stages[stage].progress.is_complete(&self.cuda.context().enter()?)?;
        if is_complete { Poll::Ready(Ok(())) } else { Poll::Pending }
    }

    fn download(&mut self, stage: usize, offset: u32, len: u32, into: &mut Vec<u8>) -> Result<(), String> {
        into.extend_from_slice(&self.stages[stage].download.bytes()[offset as usize..][..len as usize]);
        Ok(())
    }

    fn release(&mut self, stage: usize) {
        let stage = &mut self.stages[stage];
        stage.has_uploads = false;
        stage.uses.clear();
    }
}
