//! The instructions of a program, for each kind of memory.

use std::mem::replace;

use smallvec::SmallVec;

use super::agenda::Need;
use super::pass::{Arrival, Cell, Context, State};
use super::{Fault, Ticket, Work};
use crate::Rank;
use crate::arithmetic::{Encoding, MAX_CONTRIBUTIONS, Operand};
use crate::memory::staging::{Input, Job};
use crate::memory::{DeviceMemory, Kind as MemoryKind, Memory};
use crate::plan::program::{Instruction, ValueId};
use crate::plan::{Piece, Plan, Side};
use crate::wire::{Activity, Form, Kind};

/// One instruction at work. Its methods return `false` where it must be tried again later.
pub struct Step<'s, 'a, 'm> {
    pub segment: u32,
    pub piece: Piece,
    pub cells: &'s mut [Cell],
    pub done: &'s mut usize,
    pub arrival: Arrival<'s>,
    pub context: &'s mut Context<'a, 'm>,
}

/// Finds the bytes of a step's values, while other parts of the context are being changed.
#[derive(Clone, Copy)]
struct Values<'s, 'm> {
    plan: &'s Plan,
    piece: Piece,
    cells: &'s [Cell],
    arrival: Arrival<'s>,
    memories: &'s [Memory<'m>],
}

impl<'s, 'm> Values<'s, 'm> {
    /// Where the piece lies, in bytes, in the input or the output.
    fn offset(self, side: Side) -> u64 {
        self.piece.starts[side as usize] * self.plan.signature.dtype.size() as u64
    }

    fn offset_at_home(self, value: ValueId) -> u64 {
        self.offset(if self.plan.program.values[value].input.is_some() { Side::Input } else { Side::Output })
    }

    fn raw_len(self) -> usize {
        self.plan.bytes(self.piece, Encoding::Raw)
    }

    fn encoding(self, value: ValueId) -> Encoding {
        self.plan.encoding(value, self.cells[value].form)
    }

    /// The value's bytes, if they are on the host in one piece.
    fn bytes(self, value: ValueId) -> Option<&'s [u8]> {
        match (&self.cells[value], self.arrival) {
            (Cell { state: State::Awaited | State::Downloading, .. }, _) => None,
            _ if self.piece.len == 0 => Some(&[]),
            (Cell { home: None, .. }, Some((arrived, payload))) if arrived == value => Some(payload),
            (Cell { bytes: Some(bytes), .. }, _) => Some(bytes),
            (Cell { home, .. }, _) => Some(
                &self.memories[(*home)?].slice()?[self.offset_at_home(value) as usize..][..self.raw_len()],
            ),
        }
    }

    /// The value as a source, if it is an input on the same device as `beside`.
    fn resident(self, value: ValueId, beside: Option<&DeviceMemory>) -> Option<Input<'m>> {
        self.plan.program.values[value].input?;
        let memory = self.memories[self.cells[value].home?].on_device()?;
        memory.shares_device(beside?).then(|| Input::Resident(memory, self.offset_at_home(value)))
    }

    /// The value as a source for a job on the device of `beside`, once it is there or on the host.
    fn input(self, value: ValueId, beside: &DeviceMemory) -> Input<'s> {
        let uploaded = || Input::Uploaded(self.encoding(value), self.bytes(value).unwrap_or_default());
        self.resident(value, Some(beside)).unwrap_or_else(uploaded)
    }
}

// Unlike methods, these two borrow only the fields that they use, so a job can refer to the others.
macro_rules! values {
    ($step:ident) => {
        Values {
            plan: $step.context.plan,
            piece: $step.piece,
            cells: $step.cells,
            arrival: $step.arrival,
            memories: $step.context.memories,
        }
    };
}

/// Hands a job to the staging of the device that holds `memory`, and says whether it took all of it.
macro_rules! submit {
    ($step:ident, $job:ident, $memory:ident) => {{
        let Context { resources, progress, waker, .. } = $step.context;
        resources.submit(&$job, $memory, $step.done, progress, waker)
    }};
}

impl<'m> Step<'_, '_, 'm> {
    pub fn execute(&mut self, instruction: &Instruction) -> Result<bool, Fault> {
        match *instruction {
            Instruction::Prefetch { value } => self.prefetch(value),
            Instruction::Send { value, to } => {
                let len = self.context.plan.bytes(self.piece, values!(self).encoding(value));
                if !self.context.links.has_room(to, len) {
                    self.context.progress.stall(Need::Room(to), len);
                    return Ok(false);
                }
                Ok(self.fetch(value)? && self.send(value, to))
            }
            Instruction::Store { value, output } => {
                self.store(value, self.context.plan.outputs.start + output)
            }
            Instruction::Reduce { value, ref sources, finish } => self.reduce(value, sources, finish),
        }
    }

    fn kernel_device(&self) -> Option<&'m DeviceMemory> {
        self.context.memories[self.context.plan.reduces_at?].on_device()
    }

    fn ticket(&self, value: ValueId, work: Work) -> Ticket {
        let (bytes, start) = (values!(self).raw_len(), self.context.resources.flow.meter.start());
        Ticket { key: self.context.progress.key, segment: self.segment, value, bytes, start, work }
    }

    fn prefetch(&mut self, value: ValueId) -> Result<bool, Fault> {
        let facts = &self.context.plan.program.values[value];
        let is_on_device =
            self.cells[value].home.is_some_and(|home| self.context.memories[home].on_device().is_some());
        if is_on_device
            && (facts.is_sent
                || facts.is_reduced && values!(self).resident(value, self.kernel_device()).is_none())
        {
            return Ok(self.fetch(value)? || self.cells[value].state == State::Downloading);
        }
        Ok(true)
    }

    /// Brings a value to the host, and says whether it is there.
    fn fetch(&mut self, value: ValueId) -> Result<bool, Fault> {
        let values = values!(self);
        if values.bytes(value).is_some() {
            return Ok(true);
        }
        let Cell { state: State::Ready, home: Some(home), .. } = self.cells[value] else { return Ok(false) };
        let (offset, len) = (values.offset_at_home(value), values.raw_len());
        let Some(memory) = self.context.memories[home].on_device() else {
            let mut bytes = self.context.resources.pool.empty(len);
            self.context.memories[home].read(offset, len, &mut bytes)?;
            self.cells[value].bytes = Some(bytes);
            return Ok(true);
        };
        let sources = &[Input::Resident(memory, offset)];
        let job = Job {
            kernel: None,
            sources,
            count: len,
            result: Encoding::Raw,
            finish: None,
            store: None,
            download: true,
            ticket: self.ticket(value, Work::Download),
        };
        if submit!(self, job, memory)? {
            self.cells[value].state = State::Downloading;
        }
        Ok(false)
    }

    /// Whether a job on the device of `beside` can use the value, or with no device, the host.
    fn is_at_hand(&mut self, value: ValueId, beside: Option<&DeviceMemory>) -> Result<bool, Fault> {
        let is_resident =
            self.cells[value].state == State::Ready && values!(self).resident(value, beside).is_some();
        Ok(is_resident || self.fetch(value)?)
    }

    fn used(&mut self, value: ValueId) -> bool {
        let cell = &mut self.cells[value];
        cell.uses -= 1;
        if let Some(bytes) = cell.bytes.take_if(|_| cell.uses == 0) {
            self.context.resources.pool.recycle(bytes);
        }
        true
    }

    fn send(&mut self, value: ValueId, to: Rank) -> bool {
        let payload = values!(self).bytes(value).unwrap_or_default();
        let Context { plan, progress, resources, links, .. } = self.context;
        let kind = if progress.peer(plan, to).is_some_and(|peer| peer.opened > self.segment) {
            Kind::Granted
        } else if resources.flow.spend(to, payload.len()) {
            Kind::Eager
        } else {
            progress.ask(plan, to, &mut resources.flow, *links);
            progress.stall(Need::Credit(to), payload.len());
            return false;
        };
        let mut header = progress.header(plan, to, kind);
        let Cell { form, contributions, .. } = self.cells[value];
        (header.form, header.contributions) = (form as u8, contributions as u16);
        (header.segment, header.chunk) = (self.segment, plan.program.values[value].chunk as u32);
        header.share_len = self.piece.share_len;
        resources.flow.send(*links, to, header, payload);
        resources.flow.peers[to].tally.data_frames_sent += 1;
        progress.stats.bytes_sent += payload.len() as u64;
        self.used(value)
    }

    /// Runs `write` on one of the caller's memories, while the others stay readable.
    fn writing<T>(&mut self, index: usize, write: impl FnOnce(&mut Memory, Values) -> T) -> T {
        let Memory { dtype, len, .. } = self.context.memories[index];
        let mut memory =
            replace(&mut self.context.memories[index], Memory::new(dtype, len, MemoryKind::Shared(&[])));
        let result = write(&mut memory, values!(self));
        self.context.memories[index] = memory;
        result
    }

    fn store(&mut self, value: ValueId, output: usize) -> Result<bool, Fault> {
        if self.cells[value].home == Some(output) {
            return Ok(self.used(value));
        }
        let device = self.context.memories[output].on_device();
        if !self.is_at_hand(value, device)? {
            return Ok(false);
        }
        let values = values!(self);
        let offset = values.offset(Side::Output);
        if let Some(memory) = device {
            let (sources, count, ticket) =
                (&[values.input(value, memory)], values.raw_len(), self.ticket(value, Work::Upload));
            let job = Job {
                kernel: None,
                sources,
                count,
                result: Encoding::Raw,
                finish: None,
                store: Some((memory, offset)),
                download: false,
                ticket,
            };
            return Ok(submit!(self, job, memory)? && self.used(value));
        }
        let landed = std::mem::take(&mut self.cells[value].landed);
        self.writing(output, |memory, values| {
            let bytes = values.bytes(value).unwrap_or_default();
            memory.write(offset, &bytes[..landed.start])?;
            memory.write(offset + landed.end as u64, &bytes[landed.end..])
        })?;
        if self.context.memories[output].slice().is_some() {
            // From here on it is read from the output.
            let cell = &mut self.cells[value];
            cell.home.get_or_insert(output);
            cell.bytes
                .take_if(|_| cell.home == Some(output))
                .into_iter()
                .for_each(|bytes| self.context.resources.pool.recycle(bytes));
        }
        Ok(self.used(value))
    }

    fn reduce(&mut self, value: ValueId, sources: &[ValueId], finish: bool) -> Result<bool, Fault> {
        // The last source tends to be the last to come, which keeps a wide reduction from being scanned
        // anew at each arrival.
        if sources.iter().rev().any(|&source| self.cells[source].state != State::Ready) {
            return Ok(false);
        }
        let device = self.kernel_device().filter(|_| self.piece.len > 0);
        for &source in sources {
            if !self.is_at_hand(source, device)? {
                return Ok(false);
            }
        }
        let contributions =
            sources.iter().fold(0_u32, |sum, &source| sum.saturating_add(self.cells[source].contributions));
        if contributions > MAX_CONTRIBUTIONS {
            return Err(format!("more than {MAX_CONTRIBUTIONS} buffers contribute to one result").into());
        }
        let cell = &mut self.cells[value];
        (cell.form, cell.contributions) = (if finish { Form::Final } else { Form::Partial }, contributions);

        // A final source is only being unpacked, and must not be divided again.
        let finish = (finish && self.cells[sources[0]].form != Form::Final).then_some(contributions);
        let is_done = match device {
            Some(device) => self.reduce_on_device(value, sources, finish, device)?,
            None => {
                let (bytes, start) = (values!(self).raw_len(), self.context.resources.flow.meter.start());
                self.reduce_on_host(value, sources, finish)?;
                let Context { resources, progress, .. } = self.context;
                resources.flow.meter.end(Activity::HostKernel, progress.stats.call, bytes, start);
                true
            }
        };
        Ok(is_done && sources.iter().all(|&source| self.used(source)))
    }

    fn reduce_on_host(
        &mut self,
        value: ValueId,
        sources: &[ValueId],
        finish: Option<u32>,
    ) -> Result<(), Fault> {
        let plan = self.context.plan;
        self.cells[value].state = State::Ready;
        let Some(kernel) = plan.kernel.as_ref().filter(|_| self.piece.len > 0) else { return Ok(()) };
        self.context.progress.stats.kernel_launches += 1;
        let encoding = values!(self).encoding(value);
        let reduce = |values: Values, target: &mut [u8], overwritten: Option<ValueId>| {
            let operand = |&source: &ValueId| match overwritten {
                Some(overwritten) if overwritten == source => Operand::Target,
                _ => Operand::Bytes(values.encoding(source), values.bytes(source).unwrap_or_default()),
            };
            kernel.reduce(
                &sources.iter().map(operand).collect::<SmallVec<[_; 4]>>(),
                target,
                encoding,
                finish,
            )
        };

        let output = plan.outputs.start;
        if encoding == Encoding::Raw && self.context.memories[output].slice().is_some() {
            let in_place = sources.iter().copied().find(|&source| self.cells[source].home == Some(output));
            self.cells[value].home = Some(output);
            return Ok(self.writing(output, |memory, values| match &mut memory.kind {
                MemoryKind::Exclusive(bytes) => {
                    let target = &mut bytes[values.offset(Side::Output) as usize..][..values.raw_len()];
                    reduce(values, target, in_place)
                }
                _ => Err("the output is read-only".into()),
            })?);
        }
        // A raw copy that is not needed again is in cache already, so it takes the result.
        let len = plan.bytes(self.piece, encoding);
        let spare = sources.iter().copied().find(|&source| {
            let cell = &self.cells[source];
            cell.uses == 1
                && encoding != Encoding::Packed
                && plan.encoding(source, cell.form) == Encoding::Raw
                && cell.bytes.as_ref().is_some_and(|bytes| bytes.len() == len)
        });
        let result = spare.and_then(|source| self.cells[source].bytes.take());
        let mut result = result.unwrap_or_else(|| self.context.resources.pool.scratch(len));
        reduce(values!(self), &mut result, spare)?;
        self.cells[value].bytes = Some(result);
        Ok(())
    }

    fn reduce_on_device(
        &mut self,
        value: ValueId,
        sources: &[ValueId],
        finish: Option<u32>,
        device: &DeviceMemory,
    ) -> Result<bool, Fault> {
        let (plan, values) = (self.context.plan, values!(self));
        let result = values.encoding(value);
        let home = plan.reduces_at.filter(|at| result == Encoding::Raw && plan.outputs.contains(at));
        let download = self.cells[value].uses > u32::from(home.is_some());
        let sources: SmallVec<[_; 4]> = sources.iter().map(|&source| values.input(source, device)).collect();
        let store = home.map(|_| (device, values.offset(Side::Output)));
        let (kernel, ticket) = (plan.kernel.as_ref(), self.ticket(value, Work::Kernel));
        let job = Job {
            kernel,
            sources: &sources,
            count: self.piece.len as usize,
            result,
            finish,
            store,
            download,
            ticket,
        };
        let is_taken = submit!(self, job, device)?;
        drop(sources);
        if is_taken {
            let cell = &mut self.cells[value];
            (cell.state, cell.home) = (if download { State::Downloading } else { State::Ready }, home);
        }
        Ok(is_taken)
    }
}
