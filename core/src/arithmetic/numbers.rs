//! The arithmetic of each type, without branches so that it vectorises. `shaders/` holds its twin.

use std::marker::PhantomData;

use bytemuck::{Pod, Zeroable};
use fearless_simd::Level;
use half::{bf16, f16};

use super::block::BLOCK;
use super::halves;
use super::op::OpKind;

/// What is done once to a complete accumulator, before it is narrowed.
#[derive(Clone, Copy)]
pub enum Finish {
    Keep,
    Divide(u32),
    Scale(f64),
}

impl Finish {
    pub fn new(op: OpKind, contributions: u32, factor: f64) -> Self {
        match op {
            OpKind::Avg => Self::Divide(contributions.max(1)),
            OpKind::ScaledSum => Self::Scale(factor),
            _ => Self::Keep,
        }
    }
}

/// How elements enter and leave their accumulator.
pub trait Number {
    type Raw: Pod;
    type Partial: Pod;
    fn widen(level: Level, raw: [Self::Raw; BLOCK]) -> [Self::Partial; BLOCK];
    fn finish(level: Level, partial: [Self::Partial; BLOCK], finish: Finish) -> [Self::Raw; BLOCK];
}

pub trait Combine<T> {
    fn combine(a: T, b: T) -> T;
}

pub struct Add;
pub struct Multiply;
pub struct Least;
pub struct Greatest;
pub struct BitAnd;
pub struct BitOr;
pub struct BitXor;

/// `array::map`, certain to be inlined into the caller's instruction set.
#[inline(always)]
fn each<A: Copy, B: Pod>(values: [A; BLOCK], convert: impl Fn(A) -> B) -> [B; BLOCK] {
    let mut results = <[B; BLOCK]>::zeroed();
    for (result, value) in results.iter_mut().zip(values) {
        *result = convert(value);
    }
    results
}

macro_rules! combine {
    ($type:ty, $($op:ident($a:ident, $b:ident) = $result:expr;)*) => {$(
        impl Combine<$type> for $op {
            #[inline(always)]
            fn combine($a: $type, $b: $type) -> $type {
                $result
            }
        }
    )*};
}

macro_rules! number {
    ($type:ty, $raw:ty => $partial:ty, |$values:ident| $widen:expr, |$sums:ident, $how:pat_param| $finish:expr) => {
        impl Number for $type {
            type Raw = $raw;
            type Partial = $partial;

            #[inline(always)]
            fn widen(_: Level, $values: [$raw; BLOCK]) -> [$partial; BLOCK] {
                $widen
            }

            #[inline(always)]
            fn finish(_: Level, $sums: [$partial; BLOCK], $how: Finish) -> [$raw; BLOCK] {
                $finish
            }
        }
    };
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        number!($type, $type => $type, |raw| raw, |partial, _| partial);
        combine! { $type,
            Add(a, b) = a.wrapping_add(b);
            Multiply(a, b) = a.wrapping_mul(b);
            Least(a, b) = a.min(b);
            Greatest(a, b) = a.max(b);
            BitAnd(a, b) = a & b;
            BitOr(a, b) = a | b;
            BitXor(a, b) = a ^ b;
        }
    )*};
}

integers!(i8, i16, i32, i64, i128, u8, u16, u32, u64);

number!(bool, u8 => u8, |raw| each(raw, |byte| u8::from(byte != 0)), |partial, _| each(partial, |bit| bit & 1));

/// Integers summed in a type too wide to overflow.
pub struct Mean<Raw, Wide>(PhantomData<(Raw, Wide)>);

macro_rules! means {
    ($($raw:ty => $wide:ty, by $divider:ty);*) => {$(
        number!(Mean<$raw, $wide>, $raw => $wide, |raw| each(raw, <$wide>::from), |sums, finish| {
            let count = if let Finish::Divide(count) = finish { count } else { 1 };
            each(sums, |sum| (sum as $divider / count as $divider) as $raw)
        });
    )*};
}

// Vector units divide floats only. A sum below 2^47 over a count below 2^15 is further from the next
// integer than an f64 quotient's rounding error, so truncating that quotient is exact.
means!(i8 => i32, by f64; u8 => i32, by f64; i16 => i32, by f64; u16 => i32, by f64);
means!(i32 => i64, by f64; u32 => i64, by f64; i64 => i128, by i128; u64 => i128, by i128);

macro_rules! floats {
    ($($type:ident, $nan:expr);*) => {$(
        number!($type, $type => $type, |raw| raw, |partial, finish| {
            let results = match finish {
                Finish::Keep => partial,
                Finish::Divide(count) => each(partial, |sum| sum / count as $type),
                Finish::Scale(factor) => each(partial, |sum| sum * factor as $type),
            };
            // Selecting among integers keeps the compiler from treating one NaN as any other.
            bytemuck::cast(each(results, |result| if result.is_nan() { $nan } else { result.to_bits() }))
        });
        // Each comparison yields its second operand for a NaN or two zeros. Merging the bits of both
        // orders then gives -0 and keeps the NaN; the greatest is the least of the negatives.
        combine! { $type,
            Add(a, b) = a + b;
            Multiply(a, b) = a * b;
            Least(a, b) = {
                let (one, other) = (if a < b { a } else { b }, if b < a { b } else { a });
                $type::from_bits(one.to_bits() | other.to_bits())
            };
            Greatest(a, b) = -<Least as Combine<$type>>::combine(-a, -b);
        }
    )*};
}

floats!(f32, 0x7fc0_0000_u32; f64, 0x7ff8_0000_0000_0000_u64);

impl Number for f16 {
    type Raw = f16;
    type Partial = f32;

    #[inline(always)]
    fn widen(level: Level, raw: [f16; BLOCK]) -> [f32; BLOCK] {
        halves::widen(level, raw)
    }

    #[inline(always)]
    fn finish(level: Level, partial: [f32; BLOCK], finish: Finish) -> [f16; BLOCK] {
        halves::narrow(level, f32::finish(level, partial, finish))
    }
}

number!(
    bf16, u16 => f32,
    |raw| each(raw, |bits| f32::from_bits(u32::from(bits) << 16)),
    |partial, finish| each(f32::finish(Level::baseline(), partial, finish), |result| {
        let bits = result.to_bits();
        ((bits + 0x7fff + ((bits >> 16) & 1)) >> 16) as u16
    })
);

/// Halves for min and max, which round nothing and so need no wider type.
pub struct Compared<Half>(PhantomData<Half>);

macro_rules! compared {
    ($($half:ident, $nan:expr);*) => {$(
        number!(Compared<$half>, $half => $half, |raw| raw, |partial, _| {
            each(partial, |result| if result.is_nan() { $half::from_bits($nan) } else { result })
        });
        combine! { $half,
            Least(a, b) = if b.is_nan() | (!a.is_nan() & (order(b.to_bits()) < order(a.to_bits()))) { b } else { a };
            Greatest(a, b) = if b.is_nan() | (!a.is_nan() & (order(b.to_bits()) > order(a.to_bits()))) { b } else { a };
        }
    )*};
}

compared!(f16, 0x7e00; bf16, 0x7fc0);

/// An integer that is ordered as the half with these bits is, with -0 below +0.
#[inline(always)]
fn order(bits: u16) -> i16 {
    bits as i16 ^ (bits as i16 >> 15 & i16::MAX)
}
