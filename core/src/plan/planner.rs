//! Makes plans, and keeps them for later calls.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::compiled::{MemoryKeys, Plan, memory_key};
use super::layout::Layout;
use super::model::{Estimate, WINDOW_BYTES, Workload};
use super::network::{Measurement, Network};
use super::program::Program;
use super::request::{check_root, kernel, packing, roles};
use super::search::{Candidate, Candidates, search};
use super::traffic::{Choices, Traffic};
use crate::algorithms::Algorithm;
use crate::arithmetic::{DType, Kernel, OpKind, Operator, View, Wire, in_default_mode};
use crate::memory::{Access, Memory};
use crate::preferences::Figures;
use crate::{Collective, Rank, ReducedOn, Request, Signature, Team};

/// Plans are kept until they cover this many values, which is a few MiB.
const CACHED_VALUES: usize = 1 << 14;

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
    is_sync: bool,
    op: Option<(OpKind, u64)>,
    wire: Wire,
    view: View,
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
        self.clear_cache();
    }

    fn clear_cache(&mut self) {
        self.plans.clear();
        self.cached_values = 0;
    }

    /// Who sends to whom in a call for which the planner made these choices.
    pub fn traffic(
        &self,
        team: &Team,
        collective: Collective,
        root: Rank,
        choices: Choices,
    ) -> Option<Traffic> {
        Traffic::new(&self.network, &team.members, collective, root, choices)
    }

    /// Plans a call whose outputs start at `memories[first_output]`, or says why it makes no sense. A
    /// receive from any rank is planned with this rank standing in.
    pub fn plan(
        &mut self,
        team: &Team,
        request: &Request,
        memories: &[Memory],
        first_output: usize,
    ) -> Result<Arc<Plan>, String> {
        let key = PlanKey {
            memories: memories.iter().map(memory_key).collect(),
            first_output,
            team: team.id,
            collective: request.collective,
            is_sync: request.is_sync,
            op: request.operator.as_ref().filter(|_| request.collective.reduces()).map(Operator::identity),
            wire: request.wire,
            view: request.view,
            root_and_tag: (request.root, request.tag),
            counts: [request.counts.clone(), request.receive_counts.clone()],
            schedule: (request.algorithm, request.channels),
        };
        if let Some(plan) = self.plans.get(&key) {
            return Ok(plan.clone());
        }
        let plan = Arc::new(self.make(team, request, memories, &key)?);
        if self.cached_values > CACHED_VALUES {
            self.clear_cache();
        }
        if !matches!(key.op, Some((OpKind::Custom, _))) {
            // A plan's fixed part is about as large as eight values.
            self.cached_values += plan.chunks.len() + 8;
            self.plans.insert(key, plan.clone());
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
        let partial_size = kernel.as_ref().map_or(dtype.size(), Kernel::partial_size);

        // A message is a broadcast in a group of its two ends. The end that receives may not know the other yet.
        let (pair, own_end) = ([team.members[root]; 2], usize::from(collective == Collective::Receive));
        let (members, rank, placements) = if collective.is_message() {
            (&pair[..], own_end, vec![self.network.pair_placement()])
        } else {
            (&team.members[..], team.rank, self.network.placements(&team.members, collective, root))
        };
        // Of the buffer that every rank uses, whatever its role.
        let list_shape = memories[if collective.reduces() { 0 } else { key.first_output }].shape;
        let compares_lists = !collective.has_shares() && !collective.is_message();
        let workload = Workload {
            is_list: compares_lists && list_shape != 0,
            collective,
            root,
            share: (!collective.counts_pairwise()).then(|| layout.longest_share()),
            element_size: dtype.size(),
            partial_size,
            wire,
        };
        let Candidates { all, best } = search(&workload, &placements, request, &self.network.preferences)?;
        let Candidate { placement, recipe, channels, parts, waits, hops, estimate } = all[best];
        let Estimate { segment_len, window, .. } = estimate;
        let schedule = placements[placement].arrangement.schedule(&recipe, rank, root, channels.into());
        let (buffers, packing) = ([inputs.len(), outputs.len()], packing(collective, wire));
        let program = Arc::new(Program::compile(&schedule, members, buffers, device.is_some(), packing));
        let chunks: Vec<_> =
            program.values.iter().map(|value| layout.chunk(value.side, value.chunk, parts)).collect();

        // An empty call has one segment too, whose frames carry its signature.
        let longest = chunks.iter().map(|chunk| chunk.len).max().unwrap_or(0);
        let segments = u32::try_from(longest.div_ceil(segment_len.into()).max(1))
            .map_err(|_| "the buffer is too large")?;
        let pass_bytes = (program.held * longest.min(segment_len.into()) as usize * partial_size).max(1);
        let most = ((WINDOW_BYTES / pass_bytes).clamp(1, 1024) as u32).min(segments);
        let holds_nothing =
            collective == Collective::Send && memories[0].slice().is_some() && kernel.is_none();
        let signature = Signature {
            collective: if collective.is_message() { Collective::Send } else { collective },
            is_sync: request.is_sync,
            dtype,
            view: request.view,
            op: key.op.map(|(kind, _)| kind),
            op_detail: key.op.map_or(0, |(_, detail)| detail),
            count: if collective.counts_pairwise() { 0 } else { layout.total() },
            shape: if compares_lists { list_shape } else { layout.shape() },
            root: if collective.is_message() { request.tag } else { root as u32 },
            wire: request.wire,
            algorithm: recipe.algorithm,
            channels,
            segment_len,
        };
        // Ranges that meet inside a word are staged one at a time, which would split blocks in two.
        let splits_blocks =
            wire == Wire::Int8 && used().any(|index| memories[index].access() == Access::Ragged);
        Ok(Plan {
            reduces_at: match &kernel {
                Some(_) if splits_blocks => None,
                Some(kernel) => {
                    self.reduces_at(kernel, device, layout.total() * dtype.size() as u64, waits)?
                }
                None => None,
            },
            // A GPU's waits are paid once for all open segments, so it takes as many as it may.
            window: if device.is_some() { most } else { window.min(most) }..most,
            footprint: if holds_nothing { 0 } else { pass_bytes * most as usize },
            arrangement: placement,
            hops,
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
        let wait = gpu_wait.max(Duration::from_micros(50));
        let pays = in_default_mode(|| bytes as f64 / kernel_rate as f64 >= wait.as_secs_f64() * waits as f64);
        Ok(device.filter(|_| self.kernels.map_or(pays, |forced| forced == ReducedOn::Device)))
    }
}
