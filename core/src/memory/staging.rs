//! Packs the executor's GPU work into batches, so that many segments share one wait.
//!
//! A batch copies ranges of the caller's buffers into a work buffer beside the uploads, runs the kernel
//! there, and copies results out. The caller's buffers are never bound, so neither their size nor an
//! offset's alignment matters. The work buffer starts with the table that `reduce.wgsl` describes.
//!
//! A device can end a batch without having run it and report nothing, as Metal does under wgpu. So each batch
//! carries a serial number to its download buffer, which otherwise would pass for this batch's.

use std::collections::BTreeSet;
use std::mem::{swap, take};
use std::ops::Range;
use std::sync::Arc;
use std::task::{Poll, Waker};

use smallvec::SmallVec;

use super::words::Words;
use super::{Batch, Device, DeviceMemory, Spot, Stages, Transfer};
use crate::arithmetic::{DType, Encoding, Kernel, OpKind, Shader, Wire, in_default_mode};

const MAX_WORKGROUPS: u32 = 1024;
const TABLE_BYTES: u32 = 12 * MAX_WORKGROUPS;
const ALIGNMENT: u32 = 16;
/// The invocations in a workgroup.
const INVOCATIONS: u32 = 64;
/// In a record, in place of the result's encoding.
const COPY: u32 = 3;
/// After the table come the batch's serial number, the kernel's copy of it, and the record of that copy.
const SERIAL: u32 = TABLE_BYTES;
const SERIAL_COPY: u32 = SERIAL + ALIGNMENT;
const SERIAL_RECORD: u32 = SERIAL_COPY + ALIGNMENT;
const HEADER_BYTES: u32 = SERIAL_RECORD + 2 * ALIGNMENT;

/// One source of a job.
#[derive(Clone, Copy)]
pub enum Input<'a> {
    /// On this device, from a byte offset.
    Resident(&'a DeviceMemory, u64),
    Uploaded(Encoding, &'a [u8]),
}

/// A reduction, or without a kernel a copy of one source.
pub struct Job<'a, T> {
    pub kernel: Option<&'a Kernel>,
    pub sources: &'a [Input<'a>],
    /// Elements; for a copy, bytes.
    pub count: usize,
    pub result: Encoding,
    /// The number of contributions, if the job completes them.
    pub finish: Option<u32>,
    pub store: Option<(&'a DeviceMemory, u64)>,
    pub download: bool,
    /// Comes back with the result.
    pub ticket: T,
}

impl<'a, T> Job<'a, T> {
    /// A copy of one source, which has yet to be given somewhere to go.
    pub fn copy(source: &'a [Input<'a>; 1], bytes: usize, ticket: T) -> Self {
        Self {
            kernel: None,
            sources: source,
            count: bytes,
            result: Encoding::Raw,
            finish: None,
            store: None,
            download: false,
            ticket,
        }
    }

    fn bytes(&self, encoding: Encoding, count: usize) -> usize {
        self.kernel.map_or(count, |kernel| kernel.bytes(encoding, count))
    }

    fn wire(&self) -> Wire {
        self.kernel.map_or(Wire::Exact, |kernel| kernel.wire)
    }

    /// The words that hold some of the job's elements, in a memory in which those start at `offset`.
    fn words<'m>(&self, (memory, offset): (&'m DeviceMemory, u64), elements: &Range<usize>) -> Words<'m> {
        let [skipped, wanted] =
            [elements.start, elements.len()].map(|count| self.bytes(Encoding::Raw, count));
        Words::new(memory, offset + skipped as u64, wanted as u32)
    }
}

/// A finished part of a job. A job's parts come in order.
pub struct Part<T> {
    pub ticket: T,
    pub is_last: bool,
    /// Whether this is the first of its batch's parts that ran a kernel for the ticket's call.
    pub launched: bool,
    offset: u32,
    /// Bytes downloaded.
    pub len: u32,
}

/// Appends a part's bytes to a vector.
pub type Download<'a> = &'a mut dyn FnMut(&mut Vec<u8>) -> Result<(), String>;

/// The staging buffers of one device, and the batches in them.
pub struct Staging<T> {
    pub device: Arc<dyn Device>,
    stages: Box<dyn Stages>,
    /// The stage of the oldest batch in flight. The stages after it hold the others, then the open one.
    oldest: usize,
    in_flight: usize,
    /// Each stage's, while its batch is in flight.
    parts: [Vec<Part<T>>; Batch::STAGES],
    /// What each stage's download buffer starts with, once its batch has run.
    receipts: [Vec<u8>; Batch::STAGES],
    /// That of the last batch submitted. The first is 1, as new buffers hold zeros.
    serial: u64,
    open: Open<T>,
}

struct Open<T> {
    batch: Batch,
    parts: Vec<Part<T>>,
    /// For each workgroup, its job's record and the words of result that it makes.
    workgroups: Vec<[u32; 3]>,
    /// The work buffer is filled from the front by uploads, and from the back, down to here, by the rest.
    back: u32,
    /// Words that a result covers in part. Two results in one batch would undo each other there.
    edges: BTreeSet<(u64, u64)>,
    /// Those that the dispatch works for.
    calls: Vec<u64>,
}

impl<T> Default for Open<T> {
    fn default() -> Self {
        Self {
            batch: Batch { uploaded: HEADER_BYTES, downloaded: ALIGNMENT, ..Batch::default() },
            parts: Vec::new(),
            workgroups: Vec::new(),
            back: Batch::WORK_BYTES,
            edges: BTreeSet::new(),
            calls: Vec::new(),
        }
    }
}

impl<T: Copy> Staging<T> {
    pub fn new(device: &Arc<dyn Device>) -> Result<Self, String> {
        let stages = device.stages()?;
        Ok(Self {
            device: device.clone(),
            stages,
            oldest: 0,
            in_flight: 0,
            parts: Default::default(),
            receipts: Default::default(),
            serial: 0,
            open: Open::default(),
        })
    }

    pub fn is_busy(&self) -> bool {
        self.in_flight > 0 || !self.open.parts.is_empty()
    }

    /// Takes as much of the job after `done` elements as there is room for, and says whether that was
    /// all. `call` tells calls apart when launches are counted.
    pub fn take(&mut self, job: &Job<T>, call: u64, done: &mut usize, waker: &Waker) -> Result<bool, String> {
        let shader = job.kernel.and_then(Kernel::shader);
        while *done < job.count {
            if self.is_full() {
                return Ok(false);
            }
            let elements = *done..*done + self.room_for(job, *done);
            let store = job.store.map(|store| job.words(store, &elements));
            let Open { batch, edges, .. } = &self.open;
            if elements.is_empty()
                || shader.as_ref().zip(batch.shader.as_ref()).is_some_and(|(ours, theirs)| ours != theirs)
                || store.iter().flat_map(Words::edge_names).any(|edge| edges.contains(&edge))
            {
                self.submit(waker)?;
                continue;
            }
            let workgroups = self.open.workgroups.len();
            let (offset, len) = self.add(job, &elements, store)?;
            *done = elements.end;
            let open = &mut self.open;
            open.batch.shader = open.batch.shader.take().or_else(|| shader.clone());
            let launched = open.workgroups.len() > workgroups && !open.calls.contains(&call);
            open.calls.extend(launched.then_some(call));
            open.parts.push(Part { ticket: job.ticket, is_last: *done == job.count, launched, offset, len });
        }
        Ok(true)
    }

    /// How many elements after `done` can be copied end to end, and fit the open batch.
    fn room_for(&self, job: &Job<T>, done: usize) -> usize {
        // Cutting at a multiple of the grain leaves the rest as well aligned as the start was.
        let grain = job.wire().grain();
        let size = |encoding| job.bytes(encoding, grain) as u32;
        let (raw, result) = (job.bytes(Encoding::Raw, 1) as u64, size(job.result));
        let (mut count, mut uploads, mut work) = (job.count - done, 0, result);
        let mut clip = |memory: &DeviceMemory, offset: u64| {
            count = (count as u64).min(memory.run_len(offset + done as u64 * raw) / raw) as usize;
        };
        for source in job.sources {
            match *source {
                Input::Resident(memory, offset) => {
                    clip(memory, offset);
                    work += size(Encoding::Raw);
                }
                Input::Uploaded(encoding, _) => uploads += size(encoding),
            }
        }
        job.store.inspect(|&(memory, offset)| clip(memory, offset));

        // Enough for the record, and for each range to be aligned and widened.
        let slack = (job.sources.len() as u32 + 3) * 2 * ALIGNMENT;
        let fitting = |free: u32, size: u32| {
            free.checked_sub(slack).map_or(0, |free| free.checked_div(size).unwrap_or(u32::MAX))
        };
        let Open { batch, workgroups, back, .. } = &self.open;
        // The last is for the serial number.
        let free_workgroups = MAX_WORKGROUPS - 1 - workgroups.len() as u32;
        let grains = fitting(Batch::TRANSFER_BYTES - batch.uploaded, uploads)
            .min(fitting(back - batch.uploaded, uploads + work))
            .min(fitting(Batch::TRANSFER_BYTES - batch.downloaded, result * u32::from(job.download)))
            .min(fitting(free_workgroups * self.share(job), result));
        count.min(grains as usize * grain)
    }

    /// The bytes of a job's result that one workgroup makes.
    fn share(&self, job: &Job<T>) -> u32 {
        match (job.result, job.wire()) {
            // A block for each invocation.
            (Encoding::Packed, wire @ Wire::Int8) => wire.bytes(INVOCATIONS as usize * wire.grain()) as u32,
            _ => (self.stages.workgroup_bytes() / job.sources.len() as u32)
                .next_multiple_of(16 * INVOCATIONS)
                .max(16 * INVOCATIONS),
        }
    }

    /// Adds elements of a job to the open batch. Returns where their download will be, and its length.
    fn add(
        &mut self,
        job: &Job<T>,
        elements: &Range<usize>,
        store: Option<Words>,
    ) -> Result<(u32, u32), String> {
        let (count, bytes) = (elements.len() as u32, job.bytes(job.result, elements.len()) as u32);
        let mut sources = SmallVec::<[u32; 12]>::new();
        for source in job.sources {
            sources.push(match *source {
                Input::Uploaded(encoding, bytes) => {
                    let range = job.bytes(encoding, elements.start)..job.bytes(encoding, elements.end);
                    self.upload(&bytes[range])? << 2 | encoding as u32
                }
                Input::Resident(memory, offset) => {
                    let words = job.words((memory, offset), elements);
                    if job.kernel.is_none() && store.is_none() {
                        // A caller's buffer is read before any result of this batch is written to it.
                        let at = self.open.allocate_download(words.len());
                        self.open.batch.before.extend(words.read(|offset| Spot::Download(at + offset)));
                        return Ok((at + words.shift, bytes));
                    }
                    let at = self.open.allocate(words.len());
                    self.open.batch.before.extend(words.read(|offset| Spot::Work(at + offset)));
                    (at + words.shift) << 2
                }
            });
        }

        let shift = store.as_ref().map_or(0, |store| store.shift);
        let len = (shift + bytes).next_multiple_of(4);
        let mut target = sources[0] >> 2;
        if job.kernel.is_some() || !target.is_multiple_of(4) || shift != 0 || len != bytes {
            target = self.open.allocate(len);
            let mode = job.kernel.map_or(COPY, |_| job.result as u32);
            let factor = job.finish.and(job.kernel).map_or(1.0, |kernel| kernel.factor);
            let factor = in_default_mode(|| factor as f32).to_bits();
            let head = [mode, count, target + shift, job.finish.unwrap_or(1), factor, sources.len() as u32];
            sources.insert_from_slice(0, &head);
            let record = self.upload(bytemuck::cast_slice(&sources))?;
            let (share, words) = (self.share(job) / 4, len / 4);
            let firsts = (0..words).step_by(share as usize);
            self.open.workgroups.extend(firsts.map(|first| [record / 4, first, words.min(first + share)]));
        }
        if let Some(store) = store {
            let Open { batch, edges, .. } = &mut self.open;
            edges.extend(store.edge_names());
            batch.before.extend(store.read_edges(target));
            batch.after.extend(store.write(target));
        }
        if !job.download {
            return Ok((0, 0));
        }
        let at = self.open.allocate_download(len);
        self.open.batch.after.push(Transfer { from: Spot::Work(target), to: Spot::Download(at), len });
        Ok((at + shift, bytes))
    }

    fn open_stage(&self) -> usize {
        (self.oldest + self.in_flight) % Batch::STAGES
    }

    fn upload(&mut self, bytes: &[u8]) -> Result<u32, String> {
        let (stage, at) = (self.open_stage(), self.open.batch.uploaded);
        let (body, tail) = bytes.split_at(bytes.len() / 8 * 8);
        if !body.is_empty() {
            self.stages.upload(stage, at, body)?;
        }
        if !tail.is_empty() {
            let mut padded = [0; 8];
            padded[..tail.len()].copy_from_slice(tail);
            self.stages.upload(stage, at + body.len() as u32, &padded)?;
        }
        self.open.batch.uploaded += (bytes.len() as u32).next_multiple_of(ALIGNMENT);
        Ok(at)
    }

    /// Submits the open batch, unless it would be the last in the ring: that one fills up while the
    /// others run.
    pub fn flush(&mut self, waker: &Waker) -> Result<(), String> {
        if !self.open.parts.is_empty() && self.in_flight + 1 < Batch::STAGES {
            self.submit(waker)?;
        }
        Ok(())
    }

    /// Has the open batch copy its serial number out last. A dispatch and the copies on either side of it
    /// can be command buffers that fail singly, so then the number passes through each of the three.
    fn add_serial(&mut self, stage: usize) -> Result<(), String> {
        self.serial += 1;
        let [low, high]: [u32; 2] = bytemuck::cast(self.serial);
        let header = [[low, high, 0, 0], [0; 4], [COPY, 8, SERIAL_COPY, 1], [0, 1, SERIAL << 2, 0]];
        self.stages.upload(stage, SERIAL, bytemuck::cast_slice(&header))?;

        let (Open { batch, workgroups, .. }, receipt) = (&mut self.open, &mut self.receipts[stage]);
        receipt.clear();
        let mut copy_out = |from| {
            let to = Spot::Download(receipt.len() as u32);
            receipt.extend(self.serial.to_ne_bytes());
            Transfer { from: Spot::Work(from), to, len: 8 }
        };
        if workgroups.is_empty() {
            batch.after.push(copy_out(SERIAL));
        } else {
            batch.before.push(copy_out(SERIAL));
            workgroups.push([SERIAL_RECORD / 4, 0, 2]);
            batch.after.push(copy_out(SERIAL_COPY));
        }
        Ok(())
    }

    fn check_serial(&mut self, stage: usize) -> Result<(), String> {
        let (receipt, mut found) = (&self.receipts[stage], Vec::new());
        self.stages.download(stage, 0, receipt.len() as u32, &mut found)?;
        if found == *receipt {
            Ok(())
        } else {
            Err("the GPU did not finish its work, and gave no reason".into())
        }
    }

    /// Submits the open batch, however full the ring then is.
    pub fn submit_now(&mut self) -> Result<(), String> {
        if self.open.parts.is_empty() { Ok(()) } else { self.submit(Waker::noop()) }
    }

    pub fn is_full(&self) -> bool {
        self.in_flight == Batch::STAGES
    }

    fn submit(&mut self, waker: &Waker) -> Result<(), String> {
        let stage = self.open_stage();
        self.add_serial(stage)?;
        let Open { batch, parts, workgroups, .. } = &mut self.open;
        if !workgroups.is_empty() {
            self.stages.upload(stage, 0, bytemuck::cast_slice(workgroups))?;
            batch.workgroups = workgroups.len() as u32;
            // Any variant can copy.
            batch.shader.get_or_insert(Shader {
                dtype: DType::U8,
                op: OpKind::Or,
                wire: Wire::Exact,
                custom: None,
            });
        }
        // It may compile the kernel, and so evaluate its constants on this thread.
        in_default_mode(|| self.stages.submit(stage, batch))?;
        swap(parts, &mut self.parts[stage]);
        self.in_flight += 1;
        self.open.clear();
        // The batch's end wakes only a waker that has polled it.
        waker.wake_by_ref();
        Ok(())
    }

    /// Hands over the parts of every finished batch, and says whether there were any.
    pub fn collect(
        &mut self,
        waker: &Waker,
        mut deliver: impl FnMut(&Part<T>, Download) -> Result<(), String>,
    ) -> Result<bool, String> {
        let mut any = false;
        while self.in_flight > 0
            && let Poll::Ready(()) = self.stages.poll(self.oldest, waker)?
        {
            self.check_serial(self.oldest)?;
            for part in &self.parts[self.oldest] {
                deliver(part, &mut |into| self.stages.download(self.oldest, part.offset, part.len, into))?;
            }
            self.stages.release(self.oldest);
            self.in_flight -= 1;
            (self.oldest, any) = ((self.oldest + 1) % Batch::STAGES, true);
        }
        Ok(any)
    }
}

impl<T> Open<T> {
    /// Empties it, but keeps its vectors' room for the next batch.
    fn clear(&mut self) {
        fn emptied<T>(vector: &mut Vec<T>) -> Vec<T> {
            vector.clear();
            take(vector)
        }
        let (empty, Batch { before, after, .. }) = (Self::default(), &mut self.batch);
        *self = Self {
            batch: Batch { before: emptied(before), after: emptied(after), ..empty.batch },
            parts: emptied(&mut self.parts),
            workgroups: emptied(&mut self.workgroups),
            ..empty
        };
    }

    fn allocate(&mut self, len: u32) -> u32 {
        self.back -= len.next_multiple_of(ALIGNMENT);
        self.back
    }

    fn allocate_download(&mut self, len: u32) -> u32 {
        let at = self.batch.downloaded;
        self.batch.downloaded += len.next_multiple_of(ALIGNMENT);
        at
    }
}
