//! Test data of small whole numbers, whose reductions are exact in any order.

use webccl::{DType, Op, Rank, bf16, f16};

/// A prime, so that no misplaced chunk or segment lands on equal values.
const PERIOD: usize = 251;

/// Elements that repeat every [`PERIOD`].
pub struct Pattern {
    bytes: Vec<u8>,
    size: usize,
}

fn value((dtype, op): (DType, Op), rank: Rank, index: usize) -> i64 {
    let mixed = ((index + 1) * (index + 2 * rank + 1) % PERIOD) as i64;
    match (dtype, op) {
        (DType::Bool, _) => mixed % 2,
        (_, Op::Prod) => 1 + i64::from(rank < 6) * (mixed % 2),
        _ => 1 + mixed % 100,
    }
}

impl Pattern {
    pub fn input(element: (DType, Op), rank: Rank) -> Self {
        Self::of(element.0, |index| (value(element, rank, index), 1))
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
        Self::of(element.0, |index| {
            ((0..ranks).map(|rank| value(element, rank, index)).reduce(combine).unwrap_or(0), divisor)
        })
    }

    fn of(dtype: DType, fraction: impl Fn(usize) -> (i64, i64)) -> Self {
        let encode = |(above, below): (i64, i64)| match dtype {
            DType::F16 => f16::from_f32(above as f32 / below as f32).to_bits().into(),
            DType::Bf16 => bf16::from_f32(above as f32 / below as f32).to_bits().into(),
            DType::F32 => (above as f32 / below as f32).to_bits().into(),
            DType::F64 => (above as f64 / below as f64).to_bits(),
            DType::Bool => u64::from(above != 0),
            _ => (above / below) as u64,
        };
        let bytes = (0..PERIOD)
            .flat_map(|index| encode(fraction(index)).to_le_bytes().into_iter().take(dtype.size()));
        Self { bytes: bytes.collect(), size: dtype.size() }
    }

    fn period_from(&self, first: usize) -> Vec<u8> {
        let mut period = self.bytes.clone();
        period.rotate_left(first % PERIOD * self.size);
        period
    }

    pub fn fill(&self, bytes: &mut [u8], first: usize) {
        let period = self.period_from(first);
        bytes.chunks_mut(period.len()).for_each(|run| run.copy_from_slice(&period[..run.len()]));
    }

    pub fn count_wrong(&self, bytes: &[u8], first: usize) -> u64 {
        let period = self.period_from(first);
        let wrong_runs = bytes.chunks(period.len()).filter(|run| **run != period[..run.len()]);
        wrong_runs
            .flat_map(|run| run.chunks(self.size).zip(period.chunks(self.size)))
            .filter(|(got, wanted)| got != wanted)
            .count() as u64
    }
}
