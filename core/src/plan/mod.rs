//! Turns a request and its buffers into a [`Plan`]. Whatever ranks must agree on follows from the call's
//! signature and from what they agreed when the group formed, never from where a buffer is.

mod layout;
mod model;
pub(crate) mod program;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use layout::{Layout, Piece, Side};
pub use model::{Figures, Preferences};

use self::model::{Choice, Question};
use self::program::Program;
use crate::algorithms::{Algorithm, Recipe, recipes};
use crate::arithmetic::{Kernel, Op};
use crate::memory::{Kind, Memory, overlap};
use crate::schedule::Place;
use crate::wire::Form;
use crate::{Collective, Rank, ReducedOn, Request, Signature, Team};

/// The most that one call holds for its open segments.
pub(crate) const WINDOW_BYTES: usize = 16 << 20;

/// The largest segment, in bytes on the wire.
pub const MAX_SEGMENT: u32 = 256 << 10;

/// Plans and programs kept for later calls.
const CACHED: usize = 128;

/// How one rank carries out one call.
pub(crate) struct Plan {
    pub signature: Signature,
    pub program: Arc<Program>,
    pub layout: Layout,
    pub kernel: Option<Kernel>,
    /// Which of the call's memories are read, and which are written.
    pub inputs: Range<usize>,
    pub outputs: Range<usize>,
    /// The memory on whose device the kernels run; `None` for host kernels.
    pub reduces_at: Option<usize>,
    pub hops: usize,
    pub segments: u32,
    /// Segments to keep open, and the most that peers can talk this rank into.
    pub window: Range<u32>,
    /// The most bytes that it holds.
    pub footprint: usize,
}

impl Plan {
    /// Bytes in one element of a chunk.
    pub fn element_size(&self, form: Form) -> usize {
        self.kernel
            .as_ref()
            .filter(|_| form == Form::Partial)
            .map_or(self.signature.dtype.size(), Kernel::partial_size)
    }
}

pub(crate) struct Planner {
    preferences: Preferences,
    kernels: Option<ReducedOn>,
    /// Each rank's machine.
    machines: Vec<u32>,
    choices: BTreeMap<Question, Choice>,
    programs: BTreeMap<ProgramKey, Arc<Program>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ProgramKey {
    team: u64,
    collective: Collective,
    algorithm: Algorithm,
    channels: u8,
    /// The root, or a message's other end.
    root: Rank,
    buffers: [usize; 2],
}

impl Planner {
    pub fn new(preferences: Preferences, kernels: Option<ReducedOn>, machines: Vec<u32>) -> Self {
        Self { preferences, kernels, machines, choices: BTreeMap::new(), programs: BTreeMap::new() }
    }

    pub fn preferences(&self) -> &Preferences {
        &self.preferences
    }

    /// Plans a call whose outputs start at `memories[first_output]`, or says why it makes no sense. A
    /// receive from any rank is planned with this rank standing in, until [`Planner::bind`].
    pub fn plan(
        &mut self,
        team: &Team,
        request: &Request,
        memories: &mut [Memory],
        first_output: usize,
    ) -> Result<Plan, String> {
        let collective = request.collective;
        let root = check_root(team, request)?;
        let (inputs, outputs) = roles(collective, team.rank == root, memories, first_output)?;
        let length = |side: &Range<usize>| side.clone().next().map(|index| memories[index].len);
        let layout = Layout::new(team, request, [length(&inputs), length(&outputs)], first_output == 0)?;

        let first = &memories[if inputs.is_empty() { outputs.start } else { inputs.start }];
        let (dtype, list_shape) = (first.dtype, first.shape);
        let kernel = match &request.operator {
            Some(operator) if collective.reduces() => Some(Kernel::new(dtype, operator)?),
            None if collective.reduces() => return Err(format!("{collective} needs an operation")),
            _ if collective == Collective::Barrier => Some(Kernel::new(dtype, &Op::Or.into())?),
            _ => None,
        };
        let widest = kernel.as_ref().map_or(dtype.size(), Kernel::partial_size);

        let question = Question {
            team: team.id,
            collective,
            share: if collective.counts_pairwise() { None } else { Some(layout.longest_share()) },
            sizes: [dtype.size(), widest],
            algorithm: request.algorithm,
            channels: request.channels,
        };
        let choice = match self.choices.get(&question) {
            Some(&choice) => choice,
            None => {
                let choice =
                    self.with_place(team, collective, 0, |place| question.answer(place, &self.preferences))?;
                *remember(&mut self.choices, question, choice)
            }
        };
        let (op, op_detail) =
            request.operator.as_ref().filter(|_| collective.reduces()).map(|op| op.identity()).unzip();
        let signature = Signature {
            collective: if collective.is_message() { Collective::Send } else { collective },
            dtype,
            op,
            op_detail: op_detail.unwrap_or(0),
            count: if collective.counts_pairwise() { 0 } else { layout.total() },
            shape: if collective.has_shares() || collective.is_message() {
                layout.shape()
            } else {
                list_shape
            },
            root: if collective.is_message() { request.tag } else { root as u32 },
            algorithm: choice.recipe.algorithm,
            channels: choice.channels,
            segment_len: choice.segment_len,
        };

        let program = self.program(
            team,
            collective,
            (choice.recipe, choice.channels),
            root,
            [inputs.len(), outputs.len()],
        );
        let layout = layout.cut(choice.cost.parts, choice.segment_len);
        let segments = layout.segments()?;
        let used = || outputs.clone().chain(inputs.clone());
        let device = used().find(|&index| memories[index].on_device().is_some());
        let reduces_at = match &kernel {
            Some(kernel) => self.reduces_at(kernel, device, layout.total() * dtype.size() as u64, &choice)?,
            None => None,
        };

        let pass_bytes = (program.held * layout.longest_piece() * widest).max(1);
        let most = ((WINDOW_BYTES / pass_bytes).clamp(1, 1024) as u32).min(segments);
        // A GPU's waits are paid once for all open segments, so it takes as many as it may.
        let usual = if device.is_some() { most } else { choice.window.min(most) };
        let holds_nothing =
            collective == Collective::Send && used().all(|index| memories[index].slice().is_some());
        let footprint = if holds_nothing { 0 } else { pass_bytes * most as usize };
        let (hops, window) = (choice.cost.hops, usual..most);
        Ok(Plan {
            signature,
            program,
            layout,
            kernel,
            inputs,
            outputs,
            reduces_at,
            hops,
            segments,
            window,
            footprint,
        })
    }

    /// Points a receive's plan at the team member that turned out to be the sender.
    pub fn bind(&mut self, team: &Team, plan: &mut Plan, sender: Rank) {
        let schedule = (recipes(Collective::Receive)[0], 1);
        plan.program = self.program(team, Collective::Receive, schedule, sender, [0, plan.outputs.len()]);
    }

    fn program(
        &mut self,
        team: &Team,
        collective: Collective,
        (recipe, channels): (Recipe, u8),
        root: Rank,
        buffers: [usize; 2],
    ) -> Arc<Program> {
        let key =
            ProgramKey { team: team.id, collective, algorithm: recipe.algorithm, channels, root, buffers };
        if let Some(program) = self.programs.get(&key) {
            return program.clone();
        }
        let schedule = self.with_place(team, collective, root, |place| {
            (recipe.schedule)(&Place { channels: channels.into(), ..*place })
        });
        let program = if collective.is_message() {
            Program::compile(&schedule, &[team.members[root]; 2], buffers)
        } else {
            Program::compile(&schedule, &team.members, buffers)
        };
        remember(&mut self.programs, key, Arc::new(program)).clone()
    }

    fn with_place<T>(
        &self,
        team: &Team,
        collective: Collective,
        root: Rank,
        then: impl FnOnce(&Place) -> T,
    ) -> T {
        if collective.is_message() {
            let rank = usize::from(collective == Collective::Receive);
            return then(&Place { rank, size: 2, root: 0, channels: 1, machines: &[] });
        }
        let mut machines = BTreeMap::<u32, Vec<Rank>>::new();
        for (rank, &member) in team.members.iter().enumerate() {
            let machine = if self.preferences.reproducible { 0 } else { self.machines[member] };
            machines.entry(machine).or_default().push(rank);
        }
        let machines: Vec<_> = machines.into_values().collect();
        then(&Place { rank: team.rank, size: team.members.len(), root, channels: 1, machines: &machines })
    }

    /// The GPU does the arithmetic unless its extra waits take longer than the host's kernels would.
    fn reduces_at(
        &self,
        kernel: &Kernel,
        device: Option<usize>,
        bytes: u64,
        choice: &Choice,
    ) -> Result<Option<usize>, String> {
        let device = device.filter(|_| kernel.shader().is_some());
        if !kernel.runs_on_host() {
            return device
                .map(Some)
                .ok_or_else(|| "an operation given only as WGSL needs a GPU buffer".into());
        }
        let Figures { gpu_wait, kernel_rate, .. } = self.preferences.figures;
        let waits = gpu_wait.max(Duration::from_micros(50)).as_secs_f64() * choice.cost.waits as f64;
        let pays = bytes as f64 / kernel_rate as f64 >= waits;
        Ok(device.filter(|_| self.kernels.map_or(pays, |forced| forced == ReducedOn::Device)))
    }
}

fn remember<K: Ord, V>(cache: &mut BTreeMap<K, V>, key: K, value: V) -> &V {
    if cache.len() >= CACHED {
        cache.clear();
    }
    cache.entry(key).or_insert(value)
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
        None => Err(format!("{collective} needs another rank")),
    }
}

/// The memories that this rank reads and those that it writes. It never touches the others.
fn roles(
    collective: Collective,
    is_root: bool,
    memories: &mut [Memory],
    first_output: usize,
) -> Result<(Range<usize>, Range<usize>), String> {
    let mut inputs = 0..if first_output == 0 { memories.len() } else { first_output };
    let mut outputs = first_output..memories.len();
    let is_read_only = |memory: &Memory| matches!(memory.kind, Kind::Shared(_));
    if !collective.reduces() {
        inputs.end = 1;
    }
    match collective {
        Collective::Receive => inputs.end = 0,
        Collective::Broadcast | Collective::Scatter if !is_root => inputs.end = 0,
        Collective::Send => outputs.end = outputs.start,
        Collective::Reduce | Collective::Gather if !is_root => outputs.end = outputs.start,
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
    let first_used = if inputs.is_empty() { outputs.start } else { 0 };
    if !outputs.is_empty() && overlap(&mut memories[first_used..]) {
        return Err("buffers overlap; to work in place, pass one buffer".into());
    }
    Ok((inputs, outputs))
}
