//! The staging ring on a CUDA device.
//!
//! A batch passes through three streams, so that one batch uploads while the one before it computes and
//! the one before that downloads. Only the middle stream touches the caller's buffers, which keeps
//! batches in order there. Each crosses the bus in one copy each way.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;
use std::task::{Poll, Waker};

use webccl_core::memory::{Batch, Spot, Stages, Transfer};

use crate::Cuda;
use crate::buffer::{Extent, Owner};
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
    /// The callers' memory that the running batch uses.
    owners: Vec<Owner>,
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
                owners: Vec::new(),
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

fn extent(spot: &Spot) -> Option<&Extent> {
    if let Spot::Caller(buffer, _) = spot { buffer.downcast_ref() } else { None }
}

impl Stage {
    /// Keeps the callers' buffers allocated, and holds the stream until their own work on them has ended.
    fn acquire(&mut self, current: &Current, stream: &Stream, batch: &Batch) -> Result<(), String> {
        let transfers = batch.before.iter().chain(&batch.after);
        let mut extents: Vec<_> =
            transfers.flat_map(|copy| [&copy.from, &copy.to]).filter_map(extent).collect();
        extents.sort_unstable_by_key(|&extent| std::ptr::from_ref(extent));
        extents.dedup_by_key(|extent| std::ptr::from_ref(*extent));
        for Extent { owner, ready, .. } in extents {
            self.owners.push(owner.upgrade().ok_or("a CUDA buffer was dropped during its call")?);
            ready.iter().map(Arc::as_ref).try_for_each(|ready| stream.wait(current, ready))?;
        }
        Ok(())
    }

    /// A spot's address, and the addresses of the buffer that it is in.
    fn locate(&self, spot: &Spot) -> Result<(u64, Range<u64>), String> {
        let within = |bytes: &DeviceBytes, offset: u32| {
            (bytes.addresses().start + u64::from(offset), bytes.addresses())
        };
        Ok(match *spot {
            Spot::Caller(_, address) => {
                (address, extent(spot).ok_or("the buffer is not CUDA's")?.addresses.clone())
            }
            Spot::Work(offset) => within(&self.work, offset),
            Spot::Download(offset) => within(&self.outgoing, offset),
        })
    }

    fn copy(&self, current: &Current, stream: &Stream, transfers: &[Transfer]) -> Result<(), String> {
        for Transfer { from, to, len } in transfers {
            // A transfer is widened to whole words. The bytes that this adds beside a caller's buffer may
            // be unallocated, or in use on another stream, so they are left out again.
            let ((from, source), (to, target)) = (self.locate(from)?, self.locate(to)?);
            let start = source.start.saturating_sub(from).max(target.start.saturating_sub(to));
            let end = u64::from(*len).min(source.end.saturating_sub(from)).min(target.end.saturating_sub(to));
            if start < end {
                // SAFETY: both ranges are in device memory that this stage holds until its batch has ended.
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

        stage.acquire(current, kernels, batch)?;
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
        stage.owners.clear();
    }
}
