//! Packs the executor's GPU work into batches, so that many segments share one wait.
//!
//! A batch copies ranges of the caller's buffers into a work buffer beside the uploads, runs the kernel
//! there, and copies results out. The caller's buffers are never bound, so neither their size nor an
//! offset's alignment matters. The work buffer starts with the table that `reduce.wgsl` describes.

use std::collections::{BTreeSet, VecDeque};
use std::mem::take;
use std::sync::Arc;
use std::task::{Poll, Waker};

use smallvec::SmallVec;

use super::device::Span;
use super::{Batch, Device, DeviceMemory, Spot, Stages, Transfer};
use crate::arithmetic::{DType, Kernel, OpKind, Shader};

/// Four additions and four multiplications, each as operands and results, that tell ties-to-even from
/// other roundings. The kernel repeats them before it trusts the hardware.
const ROUNDING_PROBES: [[f32; 4]; 6] = {
    const ULP: f32 = f32::EPSILON;
    let (a, b) = ([1.0, 1.0 + ULP, -1.0, -1.0 - ULP], [ULP / 2.0, ULP / 2.0, -0.75 * ULP, -ULP / 4.0]);
    let (c, d) = ([1.0 + ULP, 1.0 + 3.0 * ULP, 1.0 + ULP, 1.0 + ULP], [1.5, 1.5, -1.75, -1.25]);
    let sums = [a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]];
    [a, b, sums, c, d, [c[0] * d[0], c[1] * d[1], c[2] * d[2], c[3] * d[3]]]
};
const WORKGROUPS_AT: u32 = 128;
const MAX_WORKGROUPS: u32 = 1024;
const TABLE_BYTES: u32 = WORKGROUPS_AT + 8 * MAX_WORKGROUPS;
/// Bytes of result that one workgroup makes.
const WORKGROUP_BYTES: u32 = 8192;
const ALIGNMENT: u32 = 16;

#[derive(Clone, Copy)]
enum Mode {
    Copy,
    Partial,
    Finish,
}

/// One source of a job.
#[derive(Clone, Copy)]
pub enum Input<'a> {
    /// On this device, from a byte offset.
    Resident(&'a DeviceMemory, u64),
    Raw(&'a [u8]),
    Partial(&'a [u8]),
}

/// A reduction, or without a kernel a copy of one source.
pub struct Job<'a, T> {
    pub kernel: Option<&'a Kernel>,
    pub sources: &'a [Input<'a>],
    /// Elements; for a copy, bytes.
    pub count: usize,
    /// The number of contributions, if the result is final.
    pub finish: Option<u32>,
    pub store: Option<(&'a DeviceMemory, u64)>,
    pub download: bool,
    /// Comes back with the result.
    pub ticket: T,
}

impl<T> Job<'_, T> {
    /// Bytes in an element of a raw source, of a partial one, and of the result.
    fn sizes(&self) -> [u32; 3] {
        let (raw, partial) =
            self.kernel.map_or((1, 1), |kernel| (kernel.dtype.size(), kernel.partial_size()));
        [raw, partial, if self.finish.is_some() { raw } else { partial }].map(|size| size as u32)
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
    in_flight: VecDeque<Vec<Part<T>>>,
    open: Open<T>,
}

struct Open<T> {
    batch: Batch,
    parts: Vec<Part<T>>,
    /// For each workgroup, its job's record and its first word of result.
    workgroups: Vec<[u32; 2]>,
    /// The work buffer is filled from the front by uploads, and from the back, down to here, by the rest.
    back: u32,
    /// Words that a result covers in part. Two results in one batch would undo each other there.
    edges: BTreeSet<(u64, u64)>,
    calls: BTreeSet<u64>,
}

impl<T> Default for Open<T> {
    fn default() -> Self {
        Self {
            batch: Batch { uploaded: TABLE_BYTES, downloaded: ALIGNMENT, ..Batch::default() },
            parts: Vec::new(),
            workgroups: Vec::new(),
            back: Batch::WORK_BYTES,
            edges: BTreeSet::new(),
            calls: BTreeSet::new(),
        }
    }
}

/// Bytes of a caller's buffer, widened to the whole words that copies need.
struct Words<'a> {
    span: &'a Span,
    start: u64,
    /// Bytes between `start` and the first byte wanted.
    shift: u32,
    wanted: u32,
}

impl<'a> Words<'a> {
    fn new(memory: &'a DeviceMemory, offset: u64, wanted: u32) -> Self {
        let (span, at) = memory.locate(offset);
        Self { span, start: at / 4 * 4, shift: (at % 4) as u32, wanted }
    }

    fn len(&self) -> u32 {
        (self.shift + self.wanted).next_multiple_of(4)
    }

    fn spot(&self, offset: u32) -> Spot {
        Spot::Caller(self.span.buffer.clone(), self.start + u64::from(offset))
    }

    /// The offsets of the words that hold other bytes too.
    fn edges(&self) -> impl Iterator<Item = u32> + use<> {
        let first = (self.shift != 0).then_some(0);
        first.into_iter().chain((self.shift + self.wanted != self.len()).then_some(self.len() - 4))
    }

    fn edge_names(&self) -> impl Iterator<Item = (u64, u64)> {
        self.edges().map(|edge| (self.span.region.allocation, self.start + u64::from(edge)))
    }
}

impl<T: Copy> Staging<T> {
    pub fn new(device: &Arc<dyn Device>) -> Result<Self, String> {
        let stages = device.stages()?;
        Ok(Self {
            device: device.clone(),
            stages,
            oldest: 0,
            in_flight: VecDeque::new(),
            open: Open::default(),
        })
    }

    pub fn is_busy(&self) -> bool {
        !self.in_flight.is_empty() || !self.open.parts.is_empty()
    }

    /// Takes as much of the job after `done` elements as there is room for, and says whether that was
    /// all. `call` tells calls apart when launches are counted.
    pub fn take(&mut self, job: &Job<T>, call: u64, done: &mut usize, waker: &Waker) -> Result<bool, String> {
        let shader = job.kernel.and_then(Kernel::shader);
        let [raw, ..] = job.sizes();
        while *done < job.count {
            if self.in_flight.len() == Batch::STAGES {
                return Ok(false);
            }
            let count = self.room_for(job, *done);
            let store = job
                .store
                .map(|(to, offset)| Words::new(to, offset + *done as u64 * u64::from(raw), count * raw));
            let Open { batch, edges, .. } = &self.open;
            if count == 0
                || shader.as_ref().zip(batch.shader.as_ref()).is_some_and(|(ours, theirs)| ours != theirs)
                || store.iter().flat_map(Words::edge_names).any(|edge| edges.contains(&edge))
            {
                self.submit(waker)?;
                continue;
            }
            let workgroups = self.open.workgroups.len();
            let (offset, len) = self.add(job, *done, count, store)?;
            *done += count as usize;
            let open = &mut self.open;
            open.batch.shader = open.batch.shader.take().or_else(|| shader.clone());
            let launched = open.workgroups.len() > workgroups && open.calls.insert(call);
            open.parts.push(Part { ticket: job.ticket, is_last: *done == job.count, launched, offset, len });
        }
        Ok(true)
    }

    /// How many elements after `done` lie in one span of each buffer, and fit the open batch.
    fn room_for(&self, job: &Job<T>, done: usize) -> u32 {
        let [raw, partial, result] = job.sizes();
        let (mut count, mut uploads, mut work) = ((job.count - done) as u32, 0, result);
        let mut clip = |memory: &DeviceMemory, offset: u64| {
            let offset = offset + done as u64 * u64::from(raw);
            count = u64::from(count).min((memory.locate(offset).0.end - offset) / u64::from(raw)) as u32;
        };
        for source in job.sources {
            match *source {
                Input::Resident(memory, offset) => {
                    clip(memory, offset);
                    work += raw;
                }
                Input::Raw(_) => uploads += raw,
                Input::Partial(_) => uploads += partial,
            }
        }
        job.store.inspect(|&(memory, offset)| clip(memory, offset));

        // Enough for the record, and for each range to be aligned and widened.
        let slack = (job.sources.len() as u32 + 3) * 2 * ALIGNMENT;
        let fitting = |free: u32, size: u32| {
            free.checked_sub(slack).map_or(0, |free| free.checked_div(size).unwrap_or(u32::MAX))
        };
        let Open { batch, workgroups, back, .. } = &self.open;
        let room = fitting(Batch::TRANSFER_BYTES - batch.uploaded, uploads)
            .min(fitting(back - batch.uploaded, uploads + work))
            .min(fitting(Batch::TRANSFER_BYTES - batch.downloaded, result * u32::from(job.download)))
            .min(fitting((MAX_WORKGROUPS - workgroups.len() as u32) * WORKGROUP_BYTES, result));
        // A multiple of 4 elements leaves the rest as well aligned as the start was.
        if room < count { room / 4 * 4 } else { count }
    }

    /// Adds `count` elements of a job to the open batch. Returns where its download will be.
    fn add(
        &mut self,
        job: &Job<T>,
        done: usize,
        count: u32,
        store: Option<Words>,
    ) -> Result<(u32, u32), String> {
        let [raw, partial, result] = job.sizes();
        let slice = |size: u32| done * size as usize..(done + count as usize) * size as usize;
        let mut addresses = SmallVec::<[u32; 4]>::new();
        for source in job.sources {
            addresses.push(match *source {
                Input::Raw(bytes) => self.upload(&bytes[slice(raw)])? << 1,
                Input::Partial(bytes) => self.upload(&bytes[slice(partial)])? << 1 | 1,
                Input::Resident(memory, offset) => {
                    let words = Words::new(memory, offset + slice(raw).start as u64, count * raw);
                    if job.kernel.is_none() && store.is_none() {
                        return Ok((self.open.download(words.spot(0), words.len()) + words.shift, count));
                    }
                    let at = self.open.allocate(words.len());
                    self.open.batch.before.push(Transfer {
                        from: words.spot(0),
                        to: Spot::Work(at),
                        len: words.len(),
                    });
                    (at + words.shift) << 1
                }
            });
        }

        let shift = store.as_ref().map_or(0, |store| store.shift);
        let len = (shift + count * result).next_multiple_of(4);
        let mut target = addresses[0] >> 1;
        if job.kernel.is_some() || !target.is_multiple_of(4) || shift != 0 || len != count {
            target = self.open.allocate(len);
            let mode = job.kernel.map_or(Mode::Copy, |_| job.finish.map_or(Mode::Partial, |_| Mode::Finish));
            let factor = job.kernel.map_or(1.0, |kernel| kernel.factor as f32).to_bits();
            let head =
                [mode as u32, count, target + shift, job.finish.unwrap_or(1), factor, addresses.len() as u32];
            addresses.insert_from_slice(0, &head);
            let record = self.upload(bytemuck::cast_slice(&addresses))?;
            let firsts = (0..len).step_by(WORKGROUP_BYTES as usize);
            self.open.workgroups.extend(firsts.map(|first| [record / 4, first / 4]));
        }
        if let Some(store) = store {
            let Open { batch, edges, .. } = &mut self.open;
            edges.extend(store.edge_names());
            let keep_neighbours =
                |edge| Transfer { from: store.spot(edge), to: Spot::Work(target + edge), len: 4 };
            batch.before.extend(store.edges().map(keep_neighbours));
            batch.after.push(Transfer { from: Spot::Work(target), to: store.spot(0), len });
        }
        Ok(if job.download {
            (self.open.download(Spot::Work(target), len) + shift, count * result)
        } else {
            (0, 0)
        })
    }

    fn open_stage(&self) -> usize {
        (self.oldest + self.in_flight.len()) % Batch::STAGES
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
        if !self.open.parts.is_empty() && self.in_flight.len() + 1 < Batch::STAGES {
            self.submit(waker)?;
        }
        Ok(())
    }

    fn submit(&mut self, waker: &Waker) -> Result<(), String> {
        let stage = self.open_stage();
        let Open { mut batch, parts, workgroups, .. } = take(&mut self.open);
        if !workgroups.is_empty() {
            self.stages.upload(stage, 0, bytemuck::cast_slice(&ROUNDING_PROBES))?;
            self.stages.upload(stage, WORKGROUPS_AT, bytemuck::cast_slice(&workgroups))?;
            batch.workgroups = workgroups.len() as u32;
            // Any variant can copy.
            batch.shader.get_or_insert(Shader { dtype: DType::U8, op: OpKind::Or, custom: None });
        }
        self.stages.submit(stage, &batch)?;
        self.in_flight.push_back(parts);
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
        while let Some(parts) = self.in_flight.front()
            && let Poll::Ready(()) = self.stages.poll(self.oldest, waker)?
        {
            for part in parts {
                deliver(part, &mut |into| self.stages.download(self.oldest, part.offset, part.len, into))?;
            }
            self.stages.release(self.oldest);
            self.in_flight.pop_front();
            (self.oldest, any) = ((self.oldest + 1) % Batch::STAGES, true);
        }
        Ok(any)
    }
}

impl<T> Open<T> {
    fn allocate(&mut self, len: u32) -> u32 {
        self.back -= len.next_multiple_of(ALIGNMENT);
        self.back
    }

    fn download(&mut self, from: Spot, len: u32) -> u32 {
        let at = self.batch.downloaded;
        // A caller's buffer is read before any result of this batch is written to it.
        let phase =
            if matches!(from, Spot::Work(_)) { &mut self.batch.after } else { &mut self.batch.before };
        phase.push(Transfer { from, to: Spot::Download(at), len });
        self.batch.downloaded += len.next_multiple_of(ALIGNMENT);
        at
    }
}
