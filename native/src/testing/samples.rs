//! Inputs that find mistakes in arithmetic, as little-endian bytes.

use crate::{DType, Op};

/// Elements of a type, from the low bits of each number.
pub fn to_bytes(dtype: DType, elements: impl IntoIterator<Item = u64>) -> Vec<u8> {
    elements.into_iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(dtype.size())).collect()
}

/// The operations that have a meaning for a type.
pub fn operations(dtype: DType) -> Vec<Op> {
    let more: &[Op] = match dtype {
        DType::Bool => &[Op::And, Op::Or, Op::Xor],
        _ if dtype.is_float() => &[Op::Avg, Op::ScaledSum(-0.3)],
        _ => &[Op::Avg, Op::And, Op::Or, Op::Xor],
    };
    [&[Op::Sum, Op::Prod, Op::Min, Op::Max], more].concat()
}

/// Bit patterns at the edges of a type: zeros, subnormals, ties, the largest values, infinities and NaNs.
pub fn specials(dtype: DType) -> Vec<u64> {
    let sign = 1_u64 << (8 * dtype.size() - 1);
    let fraction_bits = match dtype {
        DType::F16 => 10,
        DType::Bf16 => 7,
        DType::F32 => 23,
        DType::F64 => 52,
        DType::Bool => return vec![0, 1],
        _ => {
            return vec![
                0,
                1,
                2,
                3,
                sign - 1,
                sign,
                sign + 1,
                sign | (sign - 1),
                (1 << (4 * dtype.size())) - 1,
                1 << (4 * dtype.size()),
            ];
        }
    };
    let (unit, top) = (1_u64 << fraction_bits, (sign - 1) >> fraction_bits);
    let exponents = [
        0,
        1,
        2,
        (fraction_bits + 1).min(top),
        (fraction_bits + 2).min(top),
        top / 4,
        top / 2 - fraction_bits - 1,
        top / 2,
        top - 2,
        top - 1,
        top,
    ];
    let magnitudes = exponents
        .into_iter()
        .flat_map(|exponent| [0, 1, unit / 2, unit - 1].map(|fraction| exponent * unit + fraction));
    magnitudes.flat_map(|magnitude| [magnitude, magnitude | sign]).collect()
}

/// Inputs that put every pair of special values together, and then random bits: some unrelated, and some
/// close to each other, so that sums cancel and round.
pub fn hostile_inputs(dtype: DType, inputs: usize, random_count: usize, seed: u64) -> Vec<Vec<u8>> {
    let specials = specials(dtype);
    let make = |input: usize| {
        let (mut shared, mut own) =
            (fastrand::Rng::with_seed(seed), fastrand::Rng::with_seed(seed + 1 + input as u64));
        let pairs: Vec<_> = (0..specials.len().pow(2))
            .map(|pair| {
                specials[[pair % specials.len(), pair / specials.len()]
                    .get(input)
                    .copied()
                    .unwrap_or_else(|| own.usize(..specials.len()))]
            })
            .collect();
        let width = 8 * dtype.size() as u32;
        let random = (0..random_count).map(|_| match (shared.u64(..), own.u32(..2 * width)) {
            _ if dtype == DType::Bool => own.u64(..2),
            (base, differing) if differing < width => {
                base ^ own.u64(..1 << differing) ^ (own.u64(..2) << (width - 1))
            }
            _ => own.u64(..),
        });
        to_bytes(dtype, pairs.into_iter().chain(random))
    };
    (0..inputs).map(make).collect()
}
