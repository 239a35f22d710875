//! Random calls with known results, for every driver.

use fastrand::Rng;
use strum::VariantArray;
use webccl::{Algorithm, Buffer, Collective, DType, Fused, Gpu, Group, Op, Rank, Request, Stats, Untyped};
use webccl_core::algorithms::recipes;

use crate::reference;

/// What a call must leave alone is filled with this.
pub const UNTOUCHED: u8 = 1;

#[derive(Clone, Debug)]
pub struct Case {
    pub seed: u64,
    pub size: usize,
    pub collective: Collective,
    pub algorithm: Algorithm,
    pub channels: u8,
    pub dtype: DType,
    pub op: Op,
    pub root: Rank,
    pub in_place: bool,
    pub is_uneven: bool,
    /// Whether floats that are only moved are, like those that are added, at most 512 in size if finite.
    pub is_moderate: bool,
    /// The elements in each share, as each rank has them. They differ between ranks in all-to-all only.
    pub counts: Vec<Vec<usize>>,
}

/// One rank's buffers before a call, and what they must hold after it.
#[derive(Clone, Debug, PartialEq)]
pub struct Buffers {
    pub input: Vec<u8>,
    /// `None` in place.
    pub output: Option<Vec<u8>>,
}

impl Case {
    /// A call of `size` ranks on buffers of up to about `longest` elements.
    pub fn random(seed: u64, size: usize, longest: usize) -> Self {
        let mut random = Rng::with_seed(seed);
        let collectives = Collective::VARIANTS.iter().filter(|collective| !collective.is_message());
        let all: Vec<_> = collectives
            .flat_map(|&collective| {
                recipes(collective).iter().map(move |recipe| (collective, recipe.algorithm))
            })
            .collect();
        let (collective, algorithm) = random.choice(all).unwrap();
        let dtype = *random.choice(DType::VARIANTS).unwrap();
        let (in_place, is_uneven) = (random.bool(), collective.has_shares() && random.bool());
        let length = |random: &mut Rng, longest: usize| {
            [0, 1, random.usize(..=size), random.usize(..70), random.usize(..=longest), longest]
                [random.usize(..6)]
        };
        let total = if collective == Collective::Barrier { 0 } else { length(&mut random, longest) };

        let mut counts = vec![vec![0; size]; size];
        for (rank, share) in (0..size * size).map(|cell| (cell / size, cell % size)) {
            counts[rank][share] = match (collective == Collective::AllToAll, is_uneven) {
                (true, true) if in_place && share < rank => counts[share][rank],
                (false, true) if rank > 0 => counts[0][share],
                (_, true) => length(&mut random, longest / size),
                (true, false) => total / size,
                (false, false) => total / size + usize::from(share < total % size),
            };
        }
        let (op, channels, root) =
            (random.choice(reference::operations(dtype)).unwrap(), random.u8(1..=3), random.usize(..size));
        Self {
            seed,
            size,
            collective,
            algorithm,
            channels,
            dtype,
            op,
            root,
            in_place,
            is_uneven,
            is_moderate: false,
            counts,
        }
    }

    pub fn request(&self, rank: Rank) -> Request {
        let counts = self.is_uneven.then(|| self.counts[rank].clone());
        let receive_counts = (self.is_uneven && self.collective == Collective::AllToAll)
            .then(|| self.counts.iter().map(|theirs| theirs[rank]).collect());
        let (algorithm, channels) = (Some(self.algorithm), Some(self.channels));
        Request {
            operator: Some(self.op.into()),
            root: Some(self.root),
            counts,
            receive_counts,
            algorithm,
            channels,
            ..Request::new(self.collective)
        }
    }

    /// A rank's whole data. Floats that are added or multiplied are such that the order does not matter.
    fn data(&self, rank: Rank) -> Vec<u8> {
        let mut random = Rng::with_seed(self.seed ^ (rank as u64 + 1) << 32);
        let is_order_free = !(self.collective.reduces() || self.is_moderate)
            || !self.dtype.is_float()
            || matches!(self.op, Op::Min | Op::Max);
        let element = |_| match random.u8(..100) {
            _ if self.dtype == DType::Bool => random.u64(..2),
            _ if is_order_free => random.u64(..),
            0 => reference::float_bits(
                self.dtype,
                random.choice([f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, -0.0]).unwrap(),
            ),
            _ if self.op == Op::Prod => {
                reference::float_bits(self.dtype, random.choice([1.0, -1.0, 2.0, 0.5, -3.0]).unwrap())
            }
            _ => reference::float_bits(self.dtype, f64::from(random.i16(..)) / 64.0),
        };
        reference::to_bytes(self.dtype, (0..self.counts[rank].iter().sum()).map(element))
    }

    /// Each rank's buffers before and after.
    pub fn buffers(&self) -> Vec<(Buffers, Buffers)> {
        use Collective::*;
        let data: Vec<_> = (0..self.size).map(|rank| self.data(rank)).collect();
        let reduced =
            if self.collective.reduces() { reference::reduce(self.dtype, self.op, &data) } else { vec![] };
        let share = |rank: Rank, share: usize| {
            let start = |share: usize| self.counts[rank][..share].iter().sum::<usize>() * self.dtype.size();
            start(share)..start(share + 1)
        };
        let for_rank = |rank: Rank| {
            let own = share(rank, rank);
            let result = match self.collective {
                Reduce | Gather if rank != self.root => None,
                AllReduce | Reduce | Barrier => Some(reduced.clone()),
                ReduceScatter => Some(reduced[own.clone()].to_vec()),
                Scatter => Some(data[self.root][own.clone()].to_vec()),
                AllGather | Gather => {
                    Some((0..self.size).flat_map(|from| &data[from][share(from, from)]).copied().collect())
                }
                AllToAll => {
                    Some((0..self.size).flat_map(|from| &data[from][share(from, rank)]).copied().collect())
                }
                _ => Some(data[self.root].clone()),
            };
            let mut input = data[rank].clone();
            if self.in_place {
                let before = Buffers { input: input.clone(), output: None };
                let start = if matches!(self.collective, ReduceScatter | Scatter) { own.start } else { 0 };
                result.inspect(|result| input[start..][..result.len()].copy_from_slice(result));
                return (before, Buffers { input, output: None });
            }
            if matches!(self.collective, AllGather | Gather) {
                input = input[own].to_vec();
            }
            let blank = vec![UNTOUCHED; result.as_ref().map_or(data[rank].len(), Vec::len)];
            (
                Buffers { input: input.clone(), output: Some(blank.clone()) },
                Buffers { input, output: Some(result.unwrap_or(blank)) },
            )
        };
        (0..self.size).map(for_rank).collect()
    }
}

impl Buffers {
    /// Fails at the first byte that differs, without printing them all.
    pub fn assert_eq(&self, expected: &Self, context: impl std::fmt::Debug) {
        assert_same(&self.input, &expected.input, ("input", &context));
        assert_same(
            self.output.as_deref().unwrap_or_default(),
            expected.output.as_deref().unwrap_or_default(),
            ("output", &context),
        );
    }

    /// Makes a call on copies of the buffers: on the host, or in the middle of GPU buffers, `offset`
    /// elements in. Returns them as they are afterwards.
    pub async fn call(
        &self,
        group: &Group,
        request: Request,
        dtype: DType,
        gpu: Option<&Gpu>,
        offset: usize,
    ) -> (Self, Stats) {
        // Now and then one of a pair stays on the host. A reduction keeps its input where it was asked to.
        let (is_pair, reduces) = (self.output.is_some(), request.collective.reduces());
        let mut input =
            Placed::new(&self.input, dtype, gpu.filter(|_| !is_pair || reduces || offset % 5 != 1), offset);
        let mut output = self
            .output
            .as_ref()
            .map(|output| Placed::new(output, dtype, gpu.filter(|_| offset % 5 != 2), offset / 2));
        // Where there are shares, one rank's buffer can be a list while another's is not.
        input.is_list = request.collective.has_shares() && offset % 3 == 1;
        output
            .iter_mut()
            .for_each(|output| output.is_list = request.collective.has_shares() && offset % 4 == 1);
        let stats = match &mut output {
            Some(output) => group.call(request, (input.buffer(), output.buffer())).await,
            None => group.call(request, input.buffer()).await,
        };
        let output = match output {
            Some(output) => Some(output.into_bytes(group).await),
            None => None,
        };
        (Self { input: input.into_bytes(group).await, output }, stats.unwrap())
    }
}

pub fn assert_same(got: &[u8], expected: &[u8], context: impl std::fmt::Debug) {
    assert_eq!(got.len(), expected.len(), "{context:?}");
    if let Some(at) = got.iter().zip(expected).position(|(got, expected)| got != expected) {
        let near = at / 8 * 8..(at / 8 * 8 + 8).min(got.len());
        panic!(
            "bytes {near:?} are {:02x?}, not {:02x?}, in {context:?}",
            &got[near.clone()],
            &expected[near.clone()]
        );
    }
}

/// Elements between guard bytes, on the host or on a GPU.
pub struct Placed {
    all: Vec<u8>,
    range: std::ops::Range<usize>,
    dtype: DType,
    is_list: bool,
    gpu: Option<(Gpu, webccl::wgpu::Buffer)>,
}

impl Placed {
    const GUARD: u8 = 0xa5;

    pub fn new(bytes: &[u8], dtype: DType, gpu: Option<&Gpu>, offset: usize) -> Self {
        let start = offset * dtype.size();
        let all = [&vec![Self::GUARD; start][..], bytes, &[Self::GUARD; 8]].concat();
        Self {
            gpu: gpu.map(|gpu| (gpu.clone(), gpu.upload(&all))),
            range: start..start + bytes.len(),
            all,
            dtype,
            is_list: false,
        }
    }

    pub fn buffer(&mut self) -> Box<dyn Buffer + '_> {
        let element = |byte: usize| (byte / self.dtype.size()) as u64;
        match &self.gpu {
            Some((gpu, buffer)) => {
                Box::new(gpu.slice_of(self.dtype, buffer, element(self.range.start)..element(self.range.end)))
            }
            None if self.is_list && !self.range.is_empty() => {
                let parts = self.all[self.range.clone()].chunks_mut(37 * self.dtype.size());
                Box::new(Fused::new(parts.map(|part| Untyped(self.dtype, part))))
            }
            None => Box::new(Untyped(self.dtype, &mut self.all[self.range.clone()])),
        }
    }

    /// The elements, once the guards have been found intact.
    pub async fn into_bytes(mut self, group: &Group) -> Vec<u8> {
        if let Some((gpu, buffer)) = &self.gpu {
            group
                .broadcast_local(gpu.slice::<u8>(buffer, ..self.all.len() as u64), &mut self.all)
                .await
                .unwrap();
        }
        let bytes = self.all.drain(self.range).collect();
        assert!(
            self.all.iter().all(|&byte| byte == Self::GUARD),
            "bytes beside the range changed: {:02x?}",
            self.all
        );
        bytes
    }
}
