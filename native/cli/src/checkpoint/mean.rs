//! Means whose sums overflow.
//!
//! The library's `avg` is the sum divided once, so a mask of the most negative float averages to -Inf.
//! Only the elements that came out infinite or NaN are done again here, so all others keep their bits.
//! Every rank has the same result, and so picks the same elements.

use anyhow::Result;
use webccl::{DType, Group, Op, bf16};

/// Elements that are done again in one call.
const PART: usize = 1 << 17;

/// A type whose sums can overflow. Those of `f16` are kept in `f32`, and cannot.
#[derive(Clone, Copy)]
pub enum Float {
    Bf16,
    F32,
    F64,
}

impl Float {
    pub fn of(dtype: DType) -> Option<Self> {
        match dtype {
            DType::Bf16 => Some(Self::Bf16),
            DType::F32 => Some(Self::F32),
            DType::F64 => Some(Self::F64),
            _ => None,
        }
    }

    fn size(self) -> usize {
        match self {
            Self::Bf16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    fn get(self, bytes: &[u8], index: usize) -> f64 {
        match self {
            Self::Bf16 => bf16::from_le_bytes(bytes.as_chunks().0[index]).to_f64(),
            Self::F32 => f32::from_le_bytes(bytes.as_chunks().0[index]).into(),
            Self::F64 => f64::from_le_bytes(bytes.as_chunks().0[index]),
        }
    }

    fn set(self, bytes: &mut [u8], index: usize, value: f64) {
        match self {
            Self::Bf16 => bytes.as_chunks_mut().0[index] = bf16::from_f32(value as f32).to_le_bytes(),
            Self::F32 => bytes.as_chunks_mut().0[index] = (value as f32).to_le_bytes(),
            Self::F64 => bytes.as_chunks_mut().0[index] = value.to_le_bytes(),
        }
    }

    /// The indices of the elements that are infinite or NaN.
    pub fn not_finite(self, bytes: &[u8]) -> Vec<usize> {
        // Their exponents are all ones, and lie in an element's last two bytes.
        let exponent = if matches!(self, Self::F64) { 0x7ff0 } else { 0x7f80 };
        let tops = bytes.as_chunks().0.iter().skip(self.size() / 2 - 1).step_by(self.size() / 2);
        let found = tops.enumerate().filter(|&(_, &top)| u16::from_le_bytes(top) & exponent == exponent);
        found.map(|(index, _)| index).collect()
    }

    /// Replaces the elements of `result` at `indices` with the means of the ranks' `input`.
    pub async fn average_again(
        self,
        group: &Group,
        indices: &[usize],
        input: &[u8],
        result: &mut [u8],
    ) -> Result<()> {
        // A power of two, so that scaling is exact, and so large that no sum overflows.
        let scale = 2.0 * group.size().next_power_of_two() as f64;
        for part in indices.chunks(PART) {
            let values = || part.iter().map(|&index| self.get(input, index));
            let mut means: Vec<_> = values().map(|value| value / scale).collect();
            let mut bounds: Vec<_> = values().map(|value| [-value, value]).collect();
            group.all_reduce(&mut means, Op::Avg).await?;
            group.all_reduce(bounds.as_flattened_mut(), Op::Max).await?;
            for ((&index, mean), [negated_least, most]) in part.iter().zip(means).zip(bounds) {
                // Rounding must not take a mean beyond its inputs, so that equal ones give their own value.
                if !mean.is_nan() {
                    self.set(result, index, (mean * scale).clamp(-negated_least, most));
                }
            }
        }
        Ok(())
    }
}
