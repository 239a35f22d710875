//! Test data of small whole numbers, whose reductions are exact in any order.

use webccl::{DType, Op, Rank, Wire, bf16, f16};

/// A prime, so that no misplaced chunk or segment lands on equal values.
const PERIOD: usize = 251;

const LARGEST: i64 = 100;

/// Elements that repeat every [`PERIOD`].
pub struct Pattern {
    bytes: Vec<u8>,
    dtype: DType,
    /// The buffers that each element is made from, and what their sum is divided by.
    contributions: usize,
    divisor: i64,
}

fn value((dtype, op): (DType, Op), rank: Rank, index: usize) -> i64 {
    let mixed = ((index + 1) * (index + 2 * rank + 1) % PERIOD) as i64;
    match (dtype, op) {
        (DType::Bool, _) => mixed % 2,
        (_, Op::Prod) => 1 + i64::from(rank < 6) * (mixed % 2),
        _ => 1 + mixed % LARGEST,
    }
}

impl Pattern {
    pub fn input(element: (DType, Op), rank: Rank) -> Self {
        Self::of(element.0, 1, 1, |index| value(element, rank, index))
    }

    pub fn reduced(element: (DType, Op), ranks: usize) -> Self {
        let combine = |a: i64, b: i64| match element.1 {
            Op::Prod => a * b,
            Op::Min => a.min(b),
            Op::Max => a.max(b),
            Op::And => a & b,
            Op::Or => a | b,
            Op::Xor => a ^ b,
            _ => a + b,
        };
        let divisor = if element.1 == Op::Avg { ranks as i64 } else { 1 };
        Self::of(element.0, ranks, divisor, |index| {
            (0..ranks).map(|rank| value(element, rank, index)).reduce(combine).unwrap_or(0)
        })
    }

    fn of(dtype: DType, contributions: usize, divisor: i64, total: impl Fn(usize) -> i64) -> Self {
        let encode = |above: i64, below: i64| match dtype {
            DType::F16 => f16::from_f32(above as f32 / below as f32).to_bits().into(),
            DType::Bf16 => bf16::from_f32(above as f32 / below as f32).to_bits().into(),
            DType::F32 => (above as f32 / below as f32).to_bits().into(),
            DType::F64 => (above as f64 / below as f64).to_bits(),
            DType::Bool => u64::from(above != 0),
            _ => (above / below) as u64,
        };
        let bytes = (0..PERIOD)
            .flat_map(|index| encode(total(index), divisor).to_le_bytes().into_iter().take(dtype.size()));
        Self { bytes: bytes.collect(), dtype, contributions, divisor }
    }

    fn period_from(&self, first: usize) -> Vec<u8> {
        let mut period = self.bytes.clone();
        period.rotate_left(first % PERIOD * self.dtype.size());
        period
    }

    pub fn fill(&self, bytes: &mut [u8], first: usize) {
        let period = self.period_from(first);
        bytes.chunks_mut(period.len()).for_each(|run| run.copy_from_slice(&period[..run.len()]));
    }

    pub fn count_wrong(&self, bytes: &[u8], first: usize, wire: Wire) -> u64 {
        let (period, size) = (self.period_from(first), self.dtype.size());
        let bound = wire.error_bound(self.contributions) as f32;
        let wrong_runs = bytes.chunks(period.len()).filter(|run| **run != period[..run.len()]);
        wrong_runs
            .flat_map(|run| run.chunks(size).zip(period.chunks(size)))
            .filter(|(got, wanted)| got != wanted && !self.is_near(got, wanted, wire, bound))
            .count() as u64
    }

    /// Whether compression explains a difference. All elements are positive, so a sum is its own magnitude.
    fn is_near(&self, got: &[u8], wanted: &[u8], wire: Wire, bound: f32) -> bool {
        let (read, epsilon): (fn(&[u8]) -> f32, _) = match self.dtype {
            _ if wire == Wire::Exact => return false,
            DType::F16 => (|bytes| f16::from_le_bytes([bytes[0], bytes[1]]).into(), f16::EPSILON.into()),
            DType::Bf16 => (|bytes| bf16::from_le_bytes([bytes[0], bytes[1]]).into(), bf16::EPSILON.into()),
            _ => (|bytes| f32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]), f32::EPSILON),
        };
        let (got, wanted) = (read(got), read(wanted));
        let largest = (LARGEST * self.contributions as i64 / self.divisor) as f32;
        (got - wanted).abs() <= bound * if wire == Wire::Int8 { largest } else { wanted } + epsilon * wanted
    }
}
