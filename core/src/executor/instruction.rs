//! The instructions of a program, for each kind of memory.

use std::task::Waker;

use smallvec::SmallVec;

use super::fault::Fault;
use super::progress::{Need, Progress};
use super::resources::{Resources, Ticket, Work};
use super::value::{Cell, Location, Reader, Values};
use crate::arithmetic::{Encoding, MAX_CONTRIBUTIONS, Operand};
use crate::memory::staging::{Input, Job};
use crate::memory::{DeviceMemory, Kind as MemoryKind};
use crate::plan::Side;
use crate::plan::program::{Instruction, ValueId};
use crate::wire::{Activity, Form, Kind};
use crate::{Links, Rank};

/// What an instruction acts on, other than values: its call, the links and the devices.
pub struct Context<'a> {
    pub progress: &'a mut Progress,
    pub resources: &'a mut Resources,
    pub links: &'a mut dyn Links,
    pub waker: &'a Waker,
}

impl Context<'_> {
    /// Hands a job to the staging of the device that holds `memory`, and says whether it took all of it.
    fn submit(&mut self, job: &Job<Ticket>, memory: &DeviceMemory, done: &mut usize) -> Result<bool, Fault> {
        Ok(self.resources.submit(job, memory, done, self.progress, self.waker)?)
    }
}

/// One instruction at work. Its methods return `false` where it must be tried again later.
pub struct Execution<'s, 'a, 'm> {
    pub segment: u32,
    pub values: Values<'s, 'm>,
    /// Elements of its device job that were taken so far.
    pub done: &'s mut usize,
    pub context: &'s mut Context<'a>,
}

impl<'m> Execution<'_, '_, 'm> {
    pub fn run(&mut self, instruction: &Instruction) -> Result<bool, Fault> {
        match *instruction {
            Instruction::Prefetch { value } => self.prefetch(value),
            Instruction::Send { value, to } => self.send(value, to),
            Instruction::Store { value, output } => {
                self.store(value, self.values.plan.outputs.start + output)
            }
            Instruction::Reduce { value, ref sources, finish } => self.reduce(value, sources, finish),
        }
    }

    fn kernel_device(&self) -> Option<&'m DeviceMemory> {
        self.values.memories[self.values.plan.reduces_at?].on_device()
    }

    fn ticket(&self, value: ValueId, work: Work) -> Ticket {
        let (bytes, start) = (self.values.read().raw_len(), self.context.resources.flow.meter.start());
        Ticket { key: self.context.progress.key, segment: self.segment, value, bytes, start, work }
    }

    /// The instruction is done with a value. Returns `true`, for the instruction to return.
    fn used(&mut self, value: ValueId) -> bool {
        self.values.count_use(value, &mut self.context.resources.pool);
        true
    }

    /// Starts to download an input that the host will need.
    fn prefetch(&mut self, value: ValueId) -> Result<bool, Fault> {
        let (facts, values) = (&self.values.plan.program.values[value], self.values.read());
        let is_reduced_elsewhere =
            || facts.is_reduced && values.resident(value, self.kernel_device()).is_none();
        if values.device(value).is_some() && (facts.is_sent || is_reduced_elsewhere()) {
            return Ok(
                self.fetch(value)? || matches!(self.values.location(value), Location::Downloading { .. })
            );
        }
        Ok(true)
    }

    /// Brings a value to the host, and says whether it is there.
    fn fetch(&mut self, value: ValueId) -> Result<bool, Fault> {
        let values = self.values.read();
        if values.bytes(value).is_some() {
            return Ok(true);
        }
        let Location::Caller { memory } = self.values.cells[value].location else { return Ok(false) };
        let (offset, len) = (values.offset_of(value), values.raw_len());
        let Some(device) = values.device(value) else {
            let mut bytes = self.context.resources.pool.empty(len);
            self.values.memories[memory].read(offset, len, &mut bytes)?;
            *self.values.location(value) = Location::Copy { bytes, memory: Some(memory) };
            return Ok(true);
        };
        let sources = [Input::Resident(device, offset)];
        let job = Job { download: true, ..Job::copy(&sources, len, self.ticket(value, Work::Download)) };
        if self.context.submit(&job, device, self.done)? {
            *self.values.location(value) = Location::Downloading { memory: Some(memory) };
        }
        Ok(false)
    }

    /// Whether a job on the device of `beside` can use the value, or with no device, the host.
    fn is_at_hand(&mut self, value: ValueId, beside: Option<&DeviceMemory>) -> Result<bool, Fault> {
        let is_resident =
            self.values.location(value).is_ready() && self.values.read().resident(value, beside).is_some();
        Ok(is_resident || self.fetch(value)?)
    }

    fn send(&mut self, value: ValueId, to: Rank) -> Result<bool, Fault> {
        let plan = self.values.plan;
        let len = plan.bytes(self.values.piece, self.values.read().encoding(value));
        if !self.context.links.has_room(to, len) {
            self.context.progress.stall(Need::Room(to), len);
            return Ok(false);
        }
        if !self.fetch(value)? {
            return Ok(false);
        }
        let Context { progress, resources, links, .. } = self.context;
        let kind = if progress.peer(plan, to).is_some_and(|peer| peer.opened > self.segment) {
            Kind::Granted
        } else if resources.flow.spend(to, len) {
            Kind::Eager
        } else {
            progress.ask(plan, to, &mut resources.flow, *links);
            progress.stall(Need::Credit(to), len);
            return Ok(false);
        };
        let Cell { form, contributions, .. } = self.values.cells[value];
        let mut header = progress.header(plan, to, kind);
        header.form = form as u8;
        header.contributions = contributions as u16;
        header.segment = self.segment;
        header.chunk = plan.program.values[value].chunk as u32;
        header.share_len = self.values.piece.share_len;
        resources.flow.send(*links, to, header, self.values.read().bytes(value).unwrap_or_default());
        resources.flow.peers[to].tally.data_frames_sent += 1;
        progress.stats.bytes_sent += len as u64;
        Ok(self.used(value))
    }

    fn store(&mut self, value: ValueId, output: usize) -> Result<bool, Fault> {
        if let Location::PartlyStored { placed, rest } = &self.values.cells[value].location {
            let offset = self.values.read().offset(Side::Output) + *placed as u64;
            self.values.memories[output].write(offset, rest)?;
            let pool = &mut self.context.resources.pool;
            self.values.location(value).move_to(Location::Caller { memory: output }, pool);
        }
        if self.values.location(value).memory() == Some(output) {
            return Ok(self.used(value));
        }
        let device = self.values.memories[output].on_device();
        if !self.is_at_hand(value, device)? {
            return Ok(false);
        }
        let values = self.values.read();
        let offset = values.offset(Side::Output);
        if let Some(device) = device {
            let sources = [values.input(value, device)];
            let job = Job::copy(&sources, values.raw_len(), self.ticket(value, Work::Upload));
            let job = Job { store: Some((device, offset)), ..job };
            return Ok(self.context.submit(&job, device, self.done)? && self.used(value));
        }
        let (memory, values) = self.values.write(output);
        memory.write(offset, values.bytes(value).unwrap_or_default())?;
        if memory.slice().is_some() && self.values.location(value).memory().is_none() {
            // From here on it is read from the output.
            let pool = &mut self.context.resources.pool;
            self.values.location(value).move_to(Location::Caller { memory: output }, pool);
        }
        Ok(self.used(value))
    }

    fn reduce(&mut self, value: ValueId, sources: &[ValueId], finish: bool) -> Result<bool, Fault> {
        // The last source tends to be the last to come, which keeps a wide reduction from being scanned
        // anew at each arrival.
        if !sources.iter().rev().all(|&source| self.values.location(source).is_ready()) {
            return Ok(false);
        }
        let device = self.kernel_device().filter(|_| self.values.piece.len > 0);
        for &source in sources {
            if !self.is_at_hand(source, device)? {
                return Ok(false);
            }
        }
        let cells = &mut *self.values.cells;
        let contributions =
            sources.iter().fold(0_u32, |sum, &source| sum.saturating_add(cells[source].contributions));
        if contributions > MAX_CONTRIBUTIONS {
            return Err(format!("more than {MAX_CONTRIBUTIONS} buffers contribute to one result").into());
        }
        cells[value].form = if finish { Form::Final } else { Form::Partial };
        cells[value].contributions = contributions;

        // A final source is only being unpacked, and must not be divided again.
        let finish = (finish && cells[sources[0]].form != Form::Final).then_some(contributions);
        let location = match device {
            Some(device) => self.reduce_on_device(value, sources, finish, device)?,
            None => {
                let (bytes, start) =
                    (self.values.read().raw_len(), self.context.resources.flow.meter.start());
                let location = self.reduce_on_host(value, sources, finish)?;
                let Context { resources, progress, .. } = self.context;
                resources.flow.meter.end(Activity::HostKernel, progress.stats.call, bytes, start);
                location
            }
        };
        let is_done = !matches!(location, Location::Awaited);
        *self.values.location(value) = location;
        Ok(is_done && sources.iter().all(|&source| self.used(source)))
    }

    /// Returns where the result lies.
    fn reduce_on_host(
        &mut self,
        value: ValueId,
        sources: &[ValueId],
        finish: Option<u32>,
    ) -> Result<Location, Fault> {
        let plan = self.values.plan;
        let Some(kernel) = plan.kernel.as_ref().filter(|_| self.values.piece.len > 0) else {
            return Ok(Location::Nowhere);
        };
        self.context.progress.stats.kernel_launches += 1;
        let encoding = self.values.read().encoding(value);
        let reduce = |values: Reader, target: &mut [u8], overwritten: Option<ValueId>| {
            let operand = |&source: &ValueId| match overwritten {
                Some(overwritten) if overwritten == source => Operand::Target,
                _ => Operand::Bytes(values.encoding(source), values.bytes(source).unwrap_or_default()),
            };
            let operands: SmallVec<[_; 4]> = sources.iter().map(operand).collect();
            kernel.reduce(&operands, target, encoding, finish)
        };

        let output = plan.outputs.start;
        if encoding == Encoding::Raw && self.values.memories[output].slice().is_some() {
            let in_place =
                sources.iter().copied().find(|&source| self.values.location(source).memory() == Some(output));
            let (memory, values) = self.values.write(output);
            let MemoryKind::Exclusive(bytes) = &mut memory.kind else {
                return Err(Fault::Local("the output is read-only".into()));
            };
            reduce(values, &mut bytes[values.offset(Side::Output) as usize..][..values.raw_len()], in_place)?;
            return Ok(Location::Caller { memory: output });
        }
        // A raw copy that is not needed again is in cache already, so it takes the result.
        let len = plan.bytes(self.values.piece, encoding);
        let spare = sources.iter().copied().find(|&source| {
            let cell = &self.values.cells[source];
            cell.uses == 1
                && encoding != Encoding::Packed
                && plan.encoding(source, cell.form) == Encoding::Raw
                && matches!(&cell.location, Location::Copy { bytes, .. } if bytes.len() == len)
        });
        let bytes = spare.and_then(|source| self.values.location(source).take_copy());
        let mut bytes = bytes.unwrap_or_else(|| self.context.resources.pool.scratch(len));
        reduce(self.values.read(), &mut bytes, spare)?;
        Ok(Location::Copy { bytes, memory: None })
    }

    /// Returns where the result will lie, or `Awaited` if the device has not taken all of the job.
    fn reduce_on_device(
        &mut self,
        value: ValueId,
        sources: &[ValueId],
        finish: Option<u32>,
        device: &DeviceMemory,
    ) -> Result<Location, Fault> {
        let (plan, values) = (self.values.plan, self.values.read());
        let result = values.encoding(value);
        let memory = plan.reduces_at.filter(|at| result == Encoding::Raw && plan.outputs.contains(at));
        let sources: SmallVec<[_; 4]> = sources.iter().map(|&source| values.input(source, device)).collect();
        let job = Job {
            kernel: plan.kernel.as_ref(),
            sources: &sources,
            count: self.values.piece.len as usize,
            result,
            finish,
            store: memory.map(|_| (device, values.offset(Side::Output))),
            download: self.values.cells[value].uses > u32::from(memory.is_some()),
            ticket: self.ticket(value, Work::Kernel),
        };
        Ok(match memory {
            _ if !self.context.submit(&job, device, self.done)? => Location::Awaited,
            _ if job.download => Location::Downloading { memory },
            Some(memory) => Location::Caller { memory },
            None => Location::Nowhere,
        })
    }
}
