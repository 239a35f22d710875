//! Random programs whose calls share memory, and a model that runs those calls one by one.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use futures::FutureExt;
use serde_json::{Value, json};
use webccl::{Buffer, Collective, DType, Fused, Gpu, Group, Op, Rank, Request, wgpu};
use webccl_core::memory::{Copied, Memories, Memory, Region};

/// A receive into the buffer of a send may be refused if the credit does not cover that send. So programs have
/// such receives only if no share is longer than this.
const SHORT_SHARE: usize = 3000;

/// `len` elements of an arena, `stride` apart.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub start: usize,
    pub len: usize,
    pub stride: usize,
}

/// One run, or a list of them, in one of a rank's two arenas.
#[derive(Clone, Debug)]
pub struct View {
    pub arena: usize,
    pub runs: Vec<Run>,
}

impl View {
    fn indices(&self) -> impl Iterator<Item = usize> {
        self.runs.iter().flat_map(|run| (0..run.len).map(|index| run.start + index * run.stride))
    }

    fn may_overlap(&self, other: &Self) -> bool {
        let end = |run: &Run| run.start + run.len * run.stride;
        let meets = |one: &Run| other.runs.iter().any(|two| one.start < end(two) && two.start < end(one));
        self.arena == other.arena && self.runs.iter().any(meets)
    }
}

/// One rank's part in one of a program's steps.
#[derive(Clone, Debug)]
pub struct Call {
    /// An index into what [`groups`] gives.
    pub group: usize,
    pub collective: Collective,
    pub root: Option<Rank>,
    pub input: View,
    pub output: Option<View>,
    /// Whether the rank waits for it before it begins the next.
    pub is_awaited: bool,
}

/// How large a program is.
#[derive(Clone, Copy)]
pub struct Shape {
    pub ranks: usize,
    pub steps: usize,
    /// The most elements in one share.
    pub share: usize,
    /// The whole groups that the ranks are in. Each has two sub-groups.
    pub wholes: usize,
    /// Whether a rank's arena can have strided views.
    pub has_strides: fn(Rank, usize) -> bool,
}

pub struct Program {
    pub seed: u64,
    /// These three are by rank.
    pub calls: Vec<Vec<Call>>,
    pub before: Vec<[Vec<u32>; 2]>,
    pub after: Vec<[Vec<u32>; 2]>,
}

/// A whole group, the same in reverse, and the ranks of one parity.
pub async fn groups(whole: &Group) -> Vec<Group> {
    let rank = whole.rank() as i64;
    vec![whole.clone(), whole.split(0, -rank).await.unwrap(), whole.split(rank % 2, 0).await.unwrap()]
}

impl Program {
    pub fn random(seed: u64, shape: Shape) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let arena_len = 12 * shape.share * shape.ranks;
        let mut arena = |_| std::iter::repeat_with(|| random.u32(..)).take(arena_len).collect();
        let before: Vec<_> = (0..shape.ranks).map(|_| [0, 1].map(&mut arena)).collect();
        let mut program = Self { seed, calls: vec![Vec::new(); shape.ranks], after: before.clone(), before };
        (0..shape.steps).for_each(|_| program.add_step(&mut random, shape));
        program
    }

    fn add_step(&mut self, random: &mut fastrand::Rng, shape: Shape) {
        use Collective::*;
        let group = random.usize(..3 * shape.wholes);
        let members: Vec<Rank> = match group % 3 {
            0 => (0..shape.ranks).collect(),
            1 => (0..shape.ranks).rev().collect(),
            _ => (random.usize(..2)..shape.ranks).step_by(2).collect(),
        };
        let kinds = [AllReduce, AllReduce, Reduce, Broadcast, AllGather, ReduceScatter, Barrier, Send, Send];
        let (collective, size) = (kinds[random.usize(..kinds.len())], members.len());
        let share = if random.u8(..4) == 0 { random.usize(1..4) } else { random.usize(1..=shape.share) };
        let (root, is_list) = (random.usize(..size), random.u8(..4) == 0);
        let lens = match collective {
            AllGather => [share, share * size],
            ReduceScatter => [share * size, share],
            Barrier => [0; 2],
            _ => [share; 2],
        };

        // Each rank picks its own places, so ranks alias differently.
        let mut call = |rank: Rank, collective: Collective, root| {
            let arena = random.usize(..2);
            let is_in_place = collective.is_message() || (lens[0] == lens[1] && random.bool());
            let is_awaited = random.usize(..shape.steps) < 2;
            let half = self.before[rank][0].len() / 2;
            let mut view = |arena, len: usize| {
                let lens = if is_list && len > 1 { vec![len / 2, len - len / 2] } else { vec![len] };
                let first_half = random.usize(..2);
                let run = |(index, len)| {
                    let stride = if (shape.has_strides)(rank, arena) { random.usize(1..=3) } else { 1 };
                    let start = (first_half + index) % 2 * half + random.usize(..half - len * stride);
                    Run { start, len, stride }
                };
                View { arena, runs: lens.into_iter().enumerate().map(run).collect() }
            };
            let (input, output) = (view(arena, lens[0]), (!is_in_place).then(|| view(1 - arena, lens[1])));
            (rank, Call { group, collective, root, input, output, is_awaited })
        };
        let calls: Vec<_> = match collective {
            Send if size < 2 => return,
            Send => {
                let to = (root + 1) % size;
                vec![call(members[root], Send, Some(to)), call(members[to], Receive, Some(root))]
            }
            _ => members.iter().map(|&rank| call(rank, collective, Some(root))).collect(),
        };
        let is_long_send = |call: &&Call| call.collective == Send && shape.share > SHORT_SHARE;
        if let [_, (rank, Call { collective: Receive, input, .. })] = &calls[..]
            && self.calls[*rank].iter().filter(is_long_send).any(|send| send.input.may_overlap(input))
        {
            return;
        }
        self.model(collective, root, &calls);
        calls.into_iter().for_each(|(rank, call)| self.calls[rank].push(call));
    }

    fn model(&mut self, collective: Collective, root: usize, calls: &[(Rank, Call)]) {
        let read = |(rank, Call { input, .. }): &(Rank, Call)| -> Vec<u32> {
            input.indices().map(|index| self.after[*rank][input.arena][index]).collect()
        };
        let inputs: Vec<_> = calls.iter().map(read).collect();
        let add = |index| inputs.iter().fold(0_u32, |sum, input: &Vec<u32>| sum.wrapping_add(input[index]));
        let sum: Vec<_> = (0..inputs[0].len()).map(add).collect();
        for (place, (rank, call)) in calls.iter().enumerate() {
            let result = match collective {
                Collective::AllReduce => sum.clone(),
                Collective::Reduce if place == root => sum.clone(),
                Collective::Broadcast => inputs[root].clone(),
                Collective::AllGather => inputs.concat(),
                Collective::ReduceScatter => sum.chunks(sum.len() / calls.len()).nth(place).unwrap().to_vec(),
                Collective::Send if place == 1 => inputs[0].clone(),
                _ => Vec::new(),
            };
            let target = call.output.as_ref().unwrap_or(&call.input);
            target
                .indices()
                .zip(result)
                .for_each(|(index, value)| self.after[*rank][target.arena][index] = value);
        }
    }

    /// Makes one rank's calls in the background, and checks its arenas at the end.
    pub async fn run(&self, groups: &[Group], gpus: [Option<&Gpu>; 2]) {
        let (rank, seed) = (groups[0].rank(), self.seed);
        let arenas = [0, 1].map(|index| Arena::new(&self.before[rank][index], gpus[index]));
        let mut pending = Vec::new();
        for call in &self.calls[rank] {
            let request =
                Request { root: call.root, operator: Some(Op::Sum.into()), ..Request::new(call.collective) };
            let (group, buffer) = (&groups[call.group], |view: &View| arenas[view.arena].buffer(view));
            let started = match &call.output {
                None => {
                    group.call(request, buffer(&call.input)).start().map(|end| drop(end.unwrap())).boxed()
                }
                Some(output) => {
                    let buffers = (buffer(&call.input), buffer(output));
                    group.call(request, buffers).start().map(|end| drop(end.unwrap())).boxed()
                }
            };
            if !call.is_awaited {
                pending.push((call, started));
                continue;
            }
            started.await;
            let is_covered = |(earlier, _): &mut (&Call, _)| {
                call.collective == Collective::Barrier
                    && earlier.group == call.group
                    && !earlier.collective.is_message()
            };
            for (earlier, ended) in pending.extract_if(.., is_covered) {
                assert!(ended.now_or_never().is_some(), "with seed {seed}, a barrier overtook {earlier:?}");
            }
        }
        for (_, ended) in pending.into_iter().rev() {
            ended.await;
        }
        for (index, arena) in arenas.iter().enumerate() {
            self.check(rank, index, &arena.read(&groups[0]).await);
        }
    }

    #[track_caller]
    pub fn check(&self, rank: Rank, arena: usize, got: &[u32]) {
        let expected = &self.after[rank][arena];
        let wrong = got.iter().zip(expected).position(|(got, expected)| got != expected);
        assert_eq!((got.len(), wrong), (expected.len(), None), "with seed {}, on rank {rank}", self.seed);
    }

    /// One rank's calls, for `puppet.js`.
    pub fn to_json(&self, rank: Rank) -> Value {
        let view = |view: &View| {
            let runs: Vec<_> = view.runs.iter().map(|run| [run.start, run.len]).collect();
            json!({ "arena": view.arena, "runs": runs })
        };
        let call = |call: &Call| {
            json!({
                "group": call.group, "collective": call.collective.to_string(), "root": call.root,
                "input": view(&call.input), "output": call.output.as_ref().map(view), "isAwaited": call.is_awaited,
            })
        };
        self.calls[rank].iter().map(call).collect()
    }
}

/// Memory of which any number of calls can have views, as in Python or JavaScript.
#[derive(Clone)]
pub enum Arena {
    Host { allocation: u64, values: Arc<Mutex<Vec<u32>>> },
    Gpu(Gpu, wgpu::Buffer),
}

impl Arena {
    pub fn new(values: &[u32], gpu: Option<&Gpu>) -> Self {
        static ALLOCATIONS: AtomicU64 = AtomicU64::new(0);
        match gpu {
            Some(gpu) => Self::Gpu(gpu.clone(), gpu.upload(values)),
            None => Self::Host {
                allocation: ALLOCATIONS.fetch_add(1, Ordering::Relaxed),
                values: Arc::new(Mutex::new(values.to_vec())),
            },
        }
    }

    pub fn run(&self, start: usize, len: usize, stride: usize) -> Box<dyn Buffer> {
        match self.clone() {
            Self::Host { allocation, values } => {
                Box::new(HostRun { allocation, values, run: Run { start, len, stride } })
            }
            Self::Gpu(gpu, buffer) => Box::new(gpu.slice::<u32>(&buffer, start as u64..(start + len) as u64)),
        }
    }

    fn buffer(&self, view: &View) -> Box<dyn Buffer> {
        let mut runs: Vec<_> = view.runs.iter().map(|run| self.run(run.start, run.len, run.stride)).collect();
        if runs.len() == 1 { runs.remove(0) } else { Box::new(Fused::new(runs)) }
    }

    pub async fn read(&self, group: &Group) -> Vec<u32> {
        match self {
            Self::Host { values, .. } => values.lock().unwrap().clone(),
            Self::Gpu(gpu, buffer) => {
                let mut values = vec![0; buffer.size() as usize / 4];
                group.broadcast_local(gpu.slice::<u32>(buffer, ..), &mut values).await.unwrap();
                values
            }
        }
    }
}

struct HostRun {
    allocation: u64,
    values: Arc<Mutex<Vec<u32>>>,
    run: Run,
}

impl HostRun {
    fn indices(&self, offset: u64) -> impl Iterator<Item = usize> + use<> {
        (self.run.start + offset as usize / 4 * self.run.stride..).step_by(self.run.stride)
    }
}

impl Buffer for HostRun {
    fn lend<'a>(&'a mut self, into: &mut Memories<'a>) -> Result<(), String> {
        into.push(Memory::copied(DType::U32, self.run.len as u64, self));
        Ok(())
    }
}

impl Copied for HostRun {
    fn read(&mut self, offset: u64, len: usize, into: &mut Vec<u8>) -> Result<(), String> {
        let values = self.values.lock().unwrap();
        self.indices(offset).take(len / 4).for_each(|index| into.extend(values[index].to_le_bytes()));
        Ok(())
    }

    fn write(&mut self, offset: u64, bytes: &[u8]) -> Result<(), String> {
        let mut values = self.values.lock().unwrap();
        for (index, word) in self.indices(offset).zip(bytes.as_chunks().0) {
            values[index] = u32::from_le_bytes(*word);
        }
        Ok(())
    }

    fn regions(&mut self, into: &mut Vec<Region>) {
        let Run { start, len, stride } = self.run;
        let first = 4 * start as u64;
        into.push(Region::strided(self.allocation, first..first + 4, [(len as u64, 4 * stride as i64)]));
    }
}
