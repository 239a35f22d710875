//! Turns a request and its buffers into a plan. Whatever ranks must agree on follows from the call's
//! signature and from what they agreed when the group formed, never from where a buffer is.

mod figures;
mod layout;
mod model;
mod network;
pub(crate) mod program;
mod routes;
mod sketch;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

pub use figures::{Figures, Preferences};
pub(crate) use layout::{Piece, Side};
pub(crate) use network::Network;
pub use network::{Measurement, shared_ring_bytes, spokesmen};
pub use routes::{Choices, Routes};
pub use sketch::{Forecast, Sketch};

use smallvec::SmallVec;

use self::layout::Layout;
use self::model::{Choice, Question};
use self::program::{Packing, Program, ValueId};
use crate::algorithms::{Algorithm, recipes};
use crate::arithmetic::{DType, Encoding, Kernel, Op, OpKind, Operator, Wire};
use crate::memory::{Access, Buffers, Memories, Memory, overlap};
use crate::schedule::Place;
use crate::wire::Form;
use crate::{Collective, Rank, ReducedOn, Request, Signature, Team};

/// The most that one call holds for its open segments.
pub(crate) const WINDOW_BYTES: usize = 16 << 20;

/// The largest segment, in bytes on the wire.
pub const MAX_SEGMENT: u32 = 512 << 10;

/// Plans are kept for later calls until they cover this many values, which is a few MiB.
const CACHED_VALUES: usize = 1 << 14;

type MemoryKeys = SmallVec<[(u64, DType, u64, Access); 2]>;

fn memory_key(memory: &Memory) -> (u64, DType, u64, Access) {
    (memory.len, memory.dtype, memory.shape, memory.access())
}

/// How one rank carries out one call.
#[derive(Clone)]
pub(crate) struct Plan {
    pub signature: Signature,
    pub program: Arc<Program>,
    /// The chunk of each of the program's values.
    chunks: Vec<Piece>,
    memories: MemoryKeys,
    /// It has one if it reduces or packs.
    pub kernel: Option<Kernel>,
    /// Which of the call's memories are read, and which are written.
    pub inputs: Range<usize>,
    pub outputs: Range<usize>,
    /// The memory on whose device the kernels run; `None` for host kernels.
    pub reduces_at: Option<usize>,
    /// The index of its setting.
    pub arrangement: usize,
    pub hops: usize,
    pub segments: u32,
    /// Segments to keep open, and the most that peers can talk this rank into.
    pub window: Range<u32>,
    /// The most bytes that it holds.
    pub footprint: usize,
}

impl Plan {
    /// Borrows the call's buffers for a turn. Were a `bool` buffer to stand in for another, writing it
    /// would be unsound.
    pub fn lend<'a>(&self, buffers: &'a mut dyn Buffers, into: &mut Memories<'a>) -> Result<(), String> {
        buffers.lend_all(into)?;
        if into.iter().map(memory_key).eq(self.memories.iter().copied()) {
            Ok(())
        } else {
            Err("a buffer changed during its call".into())
        }
    }

    pub fn piece(&self, value: ValueId, segment: u32) -> Piece {
        self.chunks[value].segment(segment, self.signature.segment_len)
    }

    pub fn encoding(&self, value: ValueId, form: Form) -> Encoding {
        match form {
            _ if self.program.values[value].is_packed => Encoding::Packed,
            Form::Partial => Encoding::Partial,
            Form::Raw | Form::Final => Encoding::Raw,
        }
    }

    /// The bytes in a piece.
    pub fn bytes(&self, piece: Piece, encoding: Encoding) -> usize {
        let count = piece.len as usize;
        self.kernel
            .as_ref()
            .map_or(count * self.signature.dtype.size(), |kernel| kernel.bytes(encoding, count))
    }

    /// A receive's plan, for the rank that turned out to be the sender.
    pub fn with_sender(&self, sender: Rank) -> Self {
        let schedule = (recipes(Collective::Receive)[0].schedule)(&Place {
            rank: 1,
            size: 2,
            root: 0,
            channels: 1,
            machines: &[],
        });
        let packing = packing(Collective::Receive, self.signature.wire);
        let program = Program::compile(&schedule, &[sender; 2], [0, self.outputs.len()], false, packing);
        Self { program: Arc::new(program), ..self.clone() }
    }
}

pub(crate) struct Planner {
    network: Network,
    kernels: Option<ReducedOn>,
    plans: BTreeMap<PlanKey, Arc<Plan>>,
    cached_values: usize,
}

/// All that a plan depends on, but for a custom operation's code.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PlanKey {
    memories: MemoryKeys,
    first_output: usize,
    team: u64,
    collective: Collective,
    op: Option<(OpKind, u64)>,
    wire: Wire,
    root_and_tag: (Option<Rank>, u32),
    counts: [Option<Vec<usize>>; 2],
    schedule: (Option<Algorithm>, Option<u8>),
}

impl Planner {
    pub fn new(network: Network, kernels: Option<ReducedOn>) -> Self {
        Self { network, kernels, plans: BTreeMap::new(), cached_values: 0 }
    }

    pub fn learn(&mut self, measurements: &[Measurement]) {
        self.network.learn(measurements);
        (self.plans, self.cached_values) = Default::default();
    }

    /// Plans a call whose outputs start at `memories[first_output]`, or says why it makes no sense. A
    /// receive from any rank is planned with this rank standing in.
    pub fn plan(
        &mut self,
        team: &Team,
        request: &Request,
        memories: &mut [Memory],
        first_output: usize,
    ) -> Result<Arc<Plan>, String> {
        let key = PlanKey {
            memories: memories.iter().map(memory_key).collect(),
            first_output,
            team: team.id,
            collective: request.collective,
            op: request.operator.as_ref().filter(|_| request.collective.reduces()).map(Operator::identity),
            wire: request.wire,
            root_and_tag: (request.root, request.tag),
            counts: [request.counts.clone(), request.receive_counts.clone()],
            schedule: (request.algorithm, request.channels),
        };
        let plan = match self.plans.get(&key) {
            Some(plan) => plan.clone(),
            None => {
                let plan = Arc::new(self.make(team, request, memories, &key)?);
                if self.cached_values > CACHED_VALUES {
                    (self.plans, self.cached_values) = Default::default();
                }
                if !matches!(key.op, Some((OpKind::Custom, _))) {
                    // A plan's fixed part is about as large as eight values.
                    self.cached_values += plan.chunks.len() + 8;
                    self.plans.insert(key, plan.clone());
                }
                plan
            }
        };
        if !plan.outputs.is_empty()
            && overlap(memories, &plan.inputs, &plan.outputs, !request.collective.has_shares())
        {
            return Err("the call's buffers overlap".into());
        }
        Ok(plan)
    }

    fn make(
        &self,
        team: &Team,
        request: &Request,
        memories: &[Memory],
        key: &PlanKey,
    ) -> Result<Plan, String> {
        let collective = request.collective;
        let root = check_root(team, request)?;
        // In a group of one nothing travels, so nothing is lost.
        let wire = if team.members.len() > 1 { request.wire } else { Wire::Exact };
        let (inputs, outputs) = roles(collective, wire, team.rank == root, memories, key.first_output)?;
        let length = |side: &Range<usize>| side.clone().next().map(|index| memories[index].len);
        let layout = Layout::new(team, request, [length(&inputs), length(&outputs)], key.first_output == 0)?;

        let used = || outputs.clone().chain(inputs.clone());
        let device = used().find(|&index| memories[index].on_device().is_some());
        let first = &memories[if inputs.is_empty() { outputs.start } else { inputs.start }];
        let dtype = if collective == Collective::Barrier { DType::U8 } else { first.dtype };
        let kernel = kernel(request, dtype, wire)?;
        let widest = kernel.as_ref().map_or(dtype.size(), Kernel::partial_size);

        // A message is a broadcast in a group of its two ends. The end that receives may not know the other yet.
        let (pair, own_end) = ([team.members[root]; 2], usize::from(collective == Collective::Receive));
        let (members, rank, settings) = if collective.is_message() {
            (&pair[..], own_end, vec![self.network.pair_setting()])
        } else {
            (&team.members[..], team.rank, self.network.settings(&team.members, collective, root))
        };
        // Of the buffer that every rank uses, whatever its role.
        let list_shape = memories[if collective.reduces() { 0 } else { key.first_output }].shape;
        let compares_lists = !collective.has_shares() && !collective.is_message();
        let question = Question {
            is_list: compares_lists && list_shape != 0,
            collective,
            root,
            share: (!collective.counts_pairwise()).then(|| layout.longest_share()),
            sizes: [dtype.size(), widest],
            wire,
            algorithm: request.algorithm,
            channels: request.channels,
        };
        let (choices, best) = question.weigh(&settings, &self.network.preferences)?;
        let Choice { arrangement, recipe, channels, cost, segment_len, window, .. } = choices[best];
        let schedule = settings[arrangement].arrangement.schedule(&recipe, rank, root, channels.into());
        let (buffers, packing) = ([inputs.len(), outputs.len()], packing(collective, wire));
        let program = Arc::new(Program::compile(&schedule, members, buffers, device.is_some(), packing));
        let chunks: Vec<_> =
            program.values.iter().map(|value| layout.chunk(value.side, value.chunk, cost.parts)).collect();

        // An empty call has one segment too, whose frames carry its signature.
        let longest = chunks.iter().map(|chunk| chunk.len).max().unwrap_or(0);
        let segments = u32::try_from(longest.div_ceil(segment_len.into()).max(1))
            .map_err(|_| "the buffer is too large")?;
        let pass_bytes = (program.held * longest.min(segment_len.into()) as usize * widest).max(1);
        let most = ((WINDOW_BYTES / pass_bytes).clamp(1, 1024) as u32).min(segments);
        let holds_nothing =
            collective == Collective::Send && memories[0].slice().is_some() && kernel.is_none();
        let signature = Signature {
            collective: if collective.is_message() { Collective::Send } else { collective },
            dtype,
            op: key.op.map(|(kind, _)| kind),
            op_detail: key.op.map_or(0, |(_, detail)| detail),
            count: if collective.counts_pairwise() { 0 } else { layout.total() },
            shape: if compares_lists { list_shape } else { layout.shape() },
            root: if collective.is_message() || collective == Collective::Barrier {
                request.tag
            } else {
                root as u32
            },
            wire: request.wire,
            algorithm: recipe.algorithm,
            channels,
            segment_len,
        };
        // Ranges that meet inside a word are staged one at a time, which would cut blocks in two.
        let cuts_blocks =
            wire == Wire::Int8 && used().any(|index| memories[index].access() == Access::Ragged);
        Ok(Plan {
            reduces_at: match &kernel {
                Some(_) if cuts_blocks => None,
                Some(kernel) => {
                    self.reduces_at(kernel, device, layout.total() * dtype.size() as u64, cost.waits)?
                }
                None => None,
            },
            // A GPU's waits are paid once for all open segments, so it takes as many as it may.
            window: if device.is_some() { most } else { window.min(most) }..most,
            footprint: if holds_nothing { 0 } else { pass_bytes * most as usize },
            arrangement,
            hops: cost.hops,
            memories: key.memories.clone(),
            signature,
            program,
            chunks,
            kernel,
            inputs,
            outputs,
            segments,
        })
    }

    /// The GPU does the arithmetic unless its extra waits take longer than the host's kernels would.
    fn reduces_at(
        &self,
        kernel: &Kernel,
        device: Option<usize>,
        bytes: u64,
        waits: usize,
    ) -> Result<Option<usize>, String> {
        let device = device.filter(|_| kernel.shader().is_some());
        if !kernel.runs_on_host() {
            return device
                .map(Some)
                .ok_or_else(|| "an operation given only as WGSL needs a GPU buffer".into());
        }
        let Figures { gpu_wait, kernel_rate, .. } = self.network.preferences.figures;
        let waits = gpu_wait.max(Duration::from_micros(50)).as_secs_f64() * waits as f64;
        let pays = bytes as f64 / kernel_rate as f64 >= waits;
        Ok(device.filter(|_| self.kernels.map_or(pays, |forced| forced == ReducedOn::Device)))
    }
}

/// The kernel of a call that reduces or packs. The request's wire is checked even where `wire` replaces it.
fn kernel(request: &Request, dtype: DType, wire: Wire) -> Result<Option<Kernel>, String> {
    let collective = request.collective;
    let kernel = match (&request.operator, collective, request.wire) {
        (Some(operator), ..) if collective.reduces() => Kernel::new(dtype, operator),
        (None, ..) if collective.reduces() => Err(format!("{collective} needs an operation")),
        (_, Collective::Barrier, Wire::Exact) => Kernel::new(dtype, &Op::Or.into()),
        (_, Collective::Barrier, _) => Err("a barrier has no elements to compress".into()),
        (.., Wire::Exact) => return Ok(None),
        _ => Kernel::new(dtype, &Op::Sum.into()),
    };
    let kernel = Kernel { wire, ..kernel?.with_wire(request.wire)? };
    Ok((collective.reduces() || wire == request.wire).then_some(kernel))
}

fn packing(collective: Collective, wire: Wire) -> Packing {
    match collective {
        _ if wire == Wire::Exact => Packing::Nothing,
        Collective::AllReduce => Packing::Results,
        _ if collective.reduces() => Packing::Operands,
        _ => Packing::Inputs,
    }
}

fn check_root(team: &Team, request: &Request) -> Result<Rank, String> {
    let (collective, size) = (request.collective, team.members.len());
    match request.root {
        _ if !collective.has_root() && !collective.is_message() => Ok(0),
        Some(root) if root >= size => {
            Err(format!("{collective} names rank {root}, but the group has {size} ranks"))
        }
        Some(root) if root == team.rank && collective.is_message() => {
            Err(format!("{collective} names its own rank"))
        }
        Some(root) => Ok(root),
        None if collective == Collective::Receive && size > 1 => Ok(team.rank),
        None if collective.has_root() => Err(format!("{collective} needs a root")),
        None => Err(format!("{collective} needs another rank")),
    }
}

/// The memories that this rank reads and those that it writes. It never touches the others.
fn roles(
    collective: Collective,
    wire: Wire,
    is_root: bool,
    memories: &[Memory],
    first_output: usize,
) -> Result<(Range<usize>, Range<usize>), String> {
    let mut inputs = 0..if first_output == 0 { memories.len() } else { first_output };
    let mut outputs = first_output..memories.len();
    let is_read_only = |memory: &Memory| memory.access() == Access::Read;
    if !collective.reduces() {
        inputs.end = 1;
    }
    match collective {
        Collective::Receive => inputs.end = 0,
        Collective::Broadcast | Collective::Scatter if !is_root => inputs.end = 0,
        Collective::Send => outputs.end = outputs.start,
        Collective::Reduce | Collective::Gather if !is_root => outputs.end = outputs.start,
        // The root must end with what the others receive.
        Collective::Broadcast if wire != Wire::Exact => {}
        // In place, the root's part is where it belongs already.
        Collective::Broadcast | Collective::Scatter if memories.len() == 1 => outputs.end = outputs.start,
        _ => {}
    }
    if memories[outputs.clone()].iter().any(is_read_only) {
        return Err(format!("{collective} writes its output, but the buffer is read-only"));
    }
    let mut dtypes = inputs.clone().chain(outputs.clone()).map(|index| memories[index].dtype);
    if let Some(first) = dtypes.next()
        && let Some(other) = dtypes.find(|&other| other != first)
    {
        return Err(format!("one buffer holds {first} and another {other}"));
    }
    for side in [&inputs, &outputs] {
        if let Some(pair) = memories[side.clone()].windows(2).find(|pair| pair[0].len != pair[1].len) {
            return Err(format!("one replica holds {} elements and another {}", pair[0].len, pair[1].len));
        }
    }
    Ok((inputs, outputs))
}
