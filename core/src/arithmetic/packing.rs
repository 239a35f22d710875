//! The host kernel of compressed calls, which unpacks, sums in f32 and packs in one pass. The twin of
//! `packing.wgsl`.
//!
//! An int8 block is an f32 scale, then a code for each element. Codes up to ±126 are multiples of the
//! scale, ±127 are the infinities and -128 is NaN. A chunk's last block has only the codes that it needs.
//!
//! Formats are told apart once a block, not by type parameters, to keep the browser's bundle small.

use bytemuck::{bytes_of, cast, cast_slice};
use fearless_simd::{Level, Simd, dispatch};
use half::{bf16, f16};

use super::block::{BLOCK, read};
use super::compression::{SCALED_BLOCK, Wire};
use super::element::DType;
use super::kernel::{Encoding, Kernel, Operand};
use super::numbers::{Finish, Number};

const RUNS: usize = SCALED_BLOCK / BLOCK;
const LARGEST_CODE: i32 = 126;
const NAN_CODE: i32 = -128;
const INFINITY: i32 = f32::INFINITY.to_bits() as i32;

/// Aligned, so that no vector straddles two cache lines.
#[repr(align(64))]
struct Sums([[f32; BLOCK]; RUNS]);

#[derive(Clone, Copy)]
enum Format {
    F32,
    F16,
    Bf16,
    Int8,
}

impl Format {
    #[inline(always)]
    fn of(kernel: &Kernel, encoding: Encoding) -> Self {
        match (encoding, kernel.dtype, kernel.wire) {
            (Encoding::Raw, DType::F16, _) => Self::F16,
            (Encoding::Raw, DType::Bf16, _) | (Encoding::Packed, _, Wire::Bf16) => Self::Bf16,
            (Encoding::Packed, _, Wire::Int8) => Self::Int8,
            _ => Self::F32,
        }
    }

    #[inline(always)]
    fn block_bytes(self) -> usize {
        match self {
            Self::F32 => 4 * SCALED_BLOCK,
            Self::F16 | Self::Bf16 => 2 * SCALED_BLOCK,
            Self::Int8 => 4 + SCALED_BLOCK,
        }
    }
}

#[inline(never)]
#[cfg_attr(bundle, optimize(speed))]
pub fn sum_packed(kernel: &Kernel, sources: &[Operand], target: &mut [u8], result: Encoding, finish: Finish) {
    dispatch!(Level::new(), simd => sum_blocks(kernel, simd, sources, target, Format::of(kernel, result), finish));
}

#[inline(always)]
fn sum_blocks<S: Simd>(
    kernel: &Kernel,
    simd: S,
    sources: &[Operand],
    target: &mut [u8],
    result: Format,
    finish: Finish,
) {
    // A short last block passes through here.
    let mut padded = [0; 4 * SCALED_BLOCK];
    for (block, target) in target.chunks_mut(result.block_bytes()).enumerate() {
        // Adding to -0 changes nothing.
        let mut sums = Sums([[-0.0; BLOCK]; RUNS]);
        for source in sources {
            let (format, mut bytes) = match *source {
                Operand::Bytes(encoding, bytes) => {
                    let format = Format::of(kernel, encoding);
                    (format, &bytes[block * format.block_bytes()..])
                }
                Operand::Target => (result, &*target),
            };
            if bytes.len() < format.block_bytes() {
                padded.fill(0);
                padded[..bytes.len()].copy_from_slice(bytes);
                bytes = &padded;
            }
            add(simd.level(), format, bytes, &mut sums);
        }
        let is_short = target.len() < result.block_bytes();
        store(simd.level(), result, &mut sums, finish, if is_short { &mut padded } else { target });
        if is_short {
            target.copy_from_slice(&padded[..target.len()]);
        }
    }
}

#[inline(always)]
fn add(level: Level, format: Format, bytes: &[u8], Sums(sums): &mut Sums) {
    macro_rules! add {
        (|$run:ident| $values:expr) => {
            for ($run, sums) in sums.iter_mut().enumerate() {
                let values: [f32; BLOCK] = $values;
                for (sum, value) in sums.iter_mut().zip(values) {
                    *sum += value;
                }
            }
        };
    }
    match format {
        Format::F32 => add!(|run| read(bytes, run)),
        Format::F16 => add!(|run| f16::widen(level, read(bytes, run))),
        Format::Bf16 => add!(|run| bf16::widen(level, read(bytes, run))),
        Format::Int8 => {
            let scale = bytemuck::pod_read_unaligned(&bytes[..4]);
            let codes: &[i8] = cast_slice(&bytes[4..][..SCALED_BLOCK]);
            let is_finite =
                codes.iter().fold(0, |largest, code| code.unsigned_abs().max(largest)) <= LARGEST_CODE as u8;
            let pairs = sums.as_flattened_mut().iter_mut().zip(codes);
            if is_finite {
                for (sum, &code) in pairs {
                    *sum += f32::from(code) * scale;
                }
            } else {
                for (sum, &code) in pairs {
                    *sum += unpack_int8(code.into(), scale);
                }
            }
        }
    }
}

#[inline(always)]
fn store(level: Level, format: Format, Sums(sums): &mut Sums, finish: Finish, bytes: &mut [u8]) {
    macro_rules! store {
        ($type:ty, $size:literal) => {
            for (&sums, bytes) in sums.iter().zip(bytes.chunks_exact_mut($size * BLOCK)) {
                bytes.copy_from_slice(bytes_of(&<$type>::finish(level, sums, Finish::Keep)));
            }
        };
    }
    if !matches!(finish, Finish::Keep) {
        for sums in sums.iter_mut() {
            *sums = f32::finish(level, *sums, finish);
        }
    }
    match format {
        Format::F32 => store!(f32, 4),
        Format::F16 => store!(f16, 2),
        Format::Bf16 => store!(bf16, 2),
        Format::Int8 => pack_int8(sums.as_flattened(), bytes),
    }
}

#[inline(always)]
fn unpack_int8(code: i32, scale: f32) -> f32 {
    let special = if code == NAN_CODE { f32::NAN } else { f32::INFINITY };
    code as f32 * if code.abs() > LARGEST_CODE { special } else { scale }
}

#[inline(always)]
fn pack_int8(values: &[f32], bytes: &mut [u8]) {
    let magnitude = |value: f32| value.to_bits() as i32 & i32::MAX;
    let mut largest = 0;
    for &value in values {
        largest = largest.max(if magnitude(value) < INFINITY { magnitude(value) } else { 0 });
    }
    let scale = int8_scale(cast(largest));
    let (head, codes) = bytes[..4 + SCALED_BLOCK].split_at_mut(4);
    head.copy_from_slice(bytes_of(&scale));
    let (inverse, limit) = (1.0 / scale, (LARGEST_CODE + 1) as f32);
    for (code, &value) in codes.iter_mut().zip(values) {
        // In this order the comparisons take the infinities to ±127 and NaN to -128.
        let steps = value * inverse;
        let steps = if steps > limit { limit } else { steps };
        let steps = if steps < -limit { -limit } else { steps };
        let steps = if steps.is_nan() { NAN_CODE as f32 } else { steps };
        // From 2^23 on floats are whole, so the sum is rounded to even, and its low bits are the code.
        *code = (steps + (3 << 22) as f32).to_bits() as u8;
    }
}

/// A normal number just above `largest / 126`, of 15 bits, so that its product with a code is exact.
#[inline(always)]
fn int8_scale(largest: f32) -> f32 {
    let bits = (largest * (1.0 / LARGEST_CODE as f32)).to_bits();
    f32::from_bits(((bits | 0x1ff) + 1).max(f32::MIN_POSITIVE.to_bits()))
}
