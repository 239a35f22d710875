//! A schedule with every version of a chunk numbered, so that replaying it takes no look-ups and each
//! version can be freed after its last use.

use std::collections::{BTreeMap, BTreeSet};

use smallvec::{SmallVec, smallvec};

use super::layout::Side;
use crate::Rank;
use crate::schedule::{Chunk, Schedule, Source, Step};

/// An index into [`Program::values`].
pub type ValueId = usize;

/// One version of a chunk.
pub struct Value {
    pub chunk: Chunk,
    /// The buffer whose layout gives its length.
    pub side: Side,
    /// Which of the rank's inputs it is read from, unless it arrives or is computed.
    pub input: Option<usize>,
    pub lane: usize,
    pub uses: u32,
    pub is_sent: bool,
    pub is_reduced: bool,
    /// Whether it is in the wire's lossy format. A rank uses what it sends in that format too, so that it
    /// computes what its peers do.
    pub is_packed: bool,
}

/// Which values a call packs into its wire's lossy format.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Packing {
    /// None: the call is exact.
    Nothing,
    /// Those that it sends. Each result goes to one rank, which need not pack it.
    Operands,
    /// Those that it sends, and all results, so that the rank that computes one has the bits that others are sent.
    Results,
    /// Those that it sends, and the inputs that it keeps. This is for calls that only move data.
    Inputs,
}

pub enum Instruction {
    /// Starts downloading an input that the host will need, so that one wait serves the whole lane.
    Prefetch {
        value: ValueId,
    },
    Send {
        value: ValueId,
        to: Rank,
    },
    Store {
        value: ValueId,
        output: usize,
    },
    /// With one source, this is also how a value is packed or unpacked.
    Reduce {
        value: ValueId,
        sources: SmallVec<[ValueId; 3]>,
        finish: bool,
    },
}

impl Instruction {
    pub fn value(&self) -> ValueId {
        let (Self::Prefetch { value }
        | Self::Send { value, .. }
        | Self::Store { value, .. }
        | Self::Reduce { value, .. }) = *self;
        value
    }
}

/// Ranks in a program are those of the whole group.
#[derive(Default)]
pub struct Program {
    pub values: Vec<Value>,
    pub lanes: Vec<Vec<Instruction>>,
    /// By sender, chunk, and whether it is final.
    pub arrivals: BTreeMap<(Rank, Chunk, bool), ValueId>,
    /// In order.
    pub peers: Vec<Rank>,
    /// The most values that one segment holds at once: a version of each chunk, and all operands.
    pub held: usize,
}

impl Program {
    /// Compiles for a rank with this many input and output buffers.
    pub fn compile(
        schedule: &Schedule,
        members: &[Rank],
        [inputs, outputs]: [usize; 2],
        uses_device: bool,
        packing: Packing,
    ) -> Self {
        let mut program = Self { held: 1, ..Self::default() };
        let mut peers = BTreeSet::new();
        for lane in schedule {
            let mut compiler = LaneCompiler {
                program: &mut program,
                inputs,
                packing,
                held: BTreeMap::new(),
                prefetches: vec![],
                body: vec![],
            };
            for step in &lane.0 {
                let chunk = step.chunk();
                let mut peer = |rank: Rank| {
                    peers.insert(members[rank]);
                    members[rank]
                };
                let finished = match step {
                    &Step::Send { to, .. } => {
                        let value = compiler.own_to_send(chunk);
                        compiler.push(Instruction::Send { value, to: peer(to) });
                        continue;
                    }
                    &Step::Receive { from, .. } => compiler.arrival(peer(from), chunk, true),
                    Step::Keep { .. } if outputs == 0 => continue,
                    Step::Keep { .. } => compiler.own_to_send(chunk),
                    Step::Reduce { sources, finish, .. } => {
                        let mut values = SmallVec::new();
                        for &source in sources {
                            match source {
                                Source::Own if values.is_empty() => values = compiler.own_sources(chunk),
                                Source::Own => values.push(compiler.own(chunk)),
                                Source::Peer(from) => values.push(compiler.arrival(peer(from), chunk, false)),
                            }
                        }
                        let value = compiler.reduce(chunk, values, *finish);
                        if !finish {
                            continue;
                        }
                        compiler.program.values[value].is_packed = packing == Packing::Results;
                        value
                    }
                };
                let value = compiler.unpacked(finished);
                compiler.held.insert(chunk, finished);
                (0..outputs).for_each(|output| compiler.push(Instruction::Store { value, output }));
            }
            let LaneCompiler { held, mut prefetches, mut body, .. } = compiler;
            prefetches.retain(|_| uses_device);
            // Like downloads, the packing of inputs starts at once, so that one wait serves the lane.
            prefetches.extend(body.extract_if(.., |next| uses_device && program.packs_inputs(next)));
            prefetches.extend(body);
            program.held += held.len() * inputs.max(1);
            program.lanes.push(prefetches);
        }
        program.held += program.arrivals.keys().filter(|&&(.., is_final)| !is_final).count();
        Self { peers: peers.into_iter().collect(), ..program }
    }

    fn packs_inputs(&self, instruction: &Instruction) -> bool {
        matches!(instruction, Instruction::Reduce { value, sources, .. }
            if self.values[*value].is_packed && sources.iter().all(|&source| self.values[source].input.is_some()))
    }
}

struct LaneCompiler<'a> {
    program: &'a mut Program,
    inputs: usize,
    packing: Packing,
    held: BTreeMap<Chunk, ValueId>,
    prefetches: Vec<Instruction>,
    body: Vec<Instruction>,
}

impl LaneCompiler<'_> {
    fn value(&mut self, chunk: Chunk, side: Side, input: Option<usize>) -> ValueId {
        let lane = self.program.lanes.len();
        self.program.values.push(Value {
            chunk,
            side,
            input,
            lane,
            uses: 0,
            is_sent: false,
            is_reduced: false,
            is_packed: false,
        });
        self.program.values.len() - 1
    }

    fn push(&mut self, instruction: Instruction) {
        let values = &mut self.program.values;
        match &instruction {
            Instruction::Reduce { sources, .. } => sources.iter().for_each(|&source| {
                values[source].uses += 1;
                values[source].is_reduced = true;
            }),
            other => {
                values[other.value()].uses += 1;
                values[other.value()].is_sent |= matches!(other, Instruction::Send { .. });
            }
        }
        self.body.push(instruction);
    }

    fn arrival(&mut self, from: Rank, chunk: Chunk, is_final: bool) -> ValueId {
        let value = self.value(chunk, if is_final { Side::Output } else { Side::Input }, None);
        self.program.values[value].is_packed = self.packing != Packing::Nothing;
        self.program.arrivals.insert((from, chunk, is_final), value);
        value
    }

    /// The rank's version of a chunk, or until there is one, the chunk in each input.
    fn own_sources(&mut self, chunk: Chunk) -> SmallVec<[ValueId; 3]> {
        if let Some(&value) = self.held.get(&chunk) {
            return [value].into_iter().collect();
        }
        let values: SmallVec<_> =
            (0..self.inputs).map(|input| self.value(chunk, Side::Input, Some(input))).collect();
        self.prefetches.extend(values.iter().map(|&value| Instruction::Prefetch { value }));
        values
    }

    fn own(&mut self, chunk: Chunk) -> ValueId {
        let sources = self.own_sources(chunk);
        let value = if let [value] = sources[..] { value } else { self.reduce(chunk, sources, false) };
        self.held.insert(chunk, value);
        value
    }

    /// The rank's version of a chunk, in the form in which it travels.
    fn own_to_send(&mut self, chunk: Chunk) -> ValueId {
        let mut value = self.own(chunk);
        if self.packing != Packing::Nothing {
            if self.program.values[value].input.is_some() {
                value = self.reduce(chunk, smallvec![value], self.packing == Packing::Inputs);
            }
            self.program.values[value].is_packed = true;
        }
        value
    }

    /// A final value as elements of the output.
    fn unpacked(&mut self, finished: ValueId) -> ValueId {
        let Value { chunk, side, is_packed: true, .. } = self.program.values[finished] else {
            return finished;
        };
        let value = self.value(chunk, side, None);
        self.push(Instruction::Reduce { value, sources: smallvec![finished], finish: true });
        value
    }

    fn reduce(&mut self, chunk: Chunk, sources: SmallVec<[ValueId; 3]>, finish: bool) -> ValueId {
        let value = self.value(chunk, Side::Input, None);
        self.push(Instruction::Reduce { value, sources, finish });
        self.held.insert(chunk, value);
        value
    }
}
