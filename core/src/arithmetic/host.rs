//! The host kernels: one loop over blocks, which the compiler turns into vector code for each
//! instruction set and [`fearless_simd`] picks among at run time.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fearless_simd::{Level, Simd, dispatch};
use half::{bf16, f16};
use smallvec::SmallVec;

use super::block::{BLOCK, read, write};
use super::compression::Wire;
use super::element::{DType, copy};
use super::float_mode::in_default_mode;
use super::kernel::{Encoding, Kernel, Operand};
use super::numbers::*;
use super::op::OpKind;
use super::packing::sum_packed;

/// A reduction of whole blocks.
struct Job<'a> {
    sources: &'a [Operand<'a>],
    target: &'a mut [u8],
    finish: Option<Finish>,
}

impl Kernel {
    /// Folds `sources` from left to right into `target`. `finish` gives the number of contributions if
    /// this fold completes them. Fails only if a custom operation does.
    pub(crate) fn reduce(
        &self,
        sources: &[Operand],
        target: &mut [u8],
        result: Encoding,
        finish: Option<u32>,
    ) -> Result<(), String> {
        in_default_mode(|| self.fold_sources(sources, target, result, finish))
    }

    fn fold_sources(
        &self,
        sources: &[Operand],
        target: &mut [u8],
        result: Encoding,
        finish: Option<u32>,
    ) -> Result<(), String> {
        if let Some(custom) = &self.custom {
            let fold = custom.host.as_deref().ok_or("the custom operation has no host form")?;
            return catch_unwind(AssertUnwindSafe(|| self.reduce_with(fold, sources, target)))
                .map_err(|_| "the custom operation panicked".into());
        }
        let finish = finish.map_or(Finish::Keep, |count| Finish::new(self.op, count, self.factor));
        if self.wire != Wire::Exact {
            sum_packed(self, sources, target, result, finish);
            return Ok(());
        }
        let (target_size, finish) = (self.bytes(result, 1), (result == Encoding::Raw).then_some(finish));
        let whole = target.len() / target_size / BLOCK * BLOCK;
        let (body, tail) = target.split_at_mut(whole * target_size);
        if !body.is_empty() {
            self.run(Job { sources, target: body, finish });
        }
        if tail.is_empty() {
            return Ok(());
        }

        // The last elements are padded to a block, so that no second, scalar kernel is needed.
        const PADDED: [u8; BLOCK * size_of::<i128>()] = [0; _];
        let mut blocks = SmallVec::<[_; 2]>::new();
        blocks.resize(sources.len(), PADDED);
        for (block, source) in blocks.iter_mut().zip(sources) {
            let bytes = match *source {
                Operand::Bytes(encoding, bytes) => &bytes[self.bytes(encoding, whole)..],
                Operand::Target => &*tail,
            };
            block[..bytes.len()].copy_from_slice(bytes);
        }
        let sources: SmallVec<[_; 2]> = (sources.iter().zip(&blocks))
            .map(|(source, block)| match *source {
                Operand::Bytes(encoding, _) => Operand::Bytes(encoding, block),
                Operand::Target => Operand::Bytes(Encoding::Raw, block),
            })
            .collect();
        let mut result = PADDED;
        self.run(Job { sources: &sources, target: &mut result[..BLOCK * target_size], finish });
        tail.copy_from_slice(&result[..tail.len()]);
        Ok(())
    }

    fn reduce_with(&self, fold: &dyn Fn(&mut [u8], &[u8]), sources: &[Operand], target: &mut [u8]) {
        const RUN: usize = 4096;
        let mut results = [0; RUN];
        for (index, target) in target.chunks_mut(RUN).enumerate() {
            let results = &mut results[..target.len()];
            for (position, source) in sources.iter().enumerate() {
                let next = match source {
                    Operand::Bytes(_, bytes) => &bytes[index * RUN..][..target.len()],
                    Operand::Target => target,
                };
                if position == 0 { results.copy_from_slice(next) } else { fold(results, next) }
            }
            copy(self.dtype, results, target);
        }
    }

    fn run(&self, job: Job) {
        use DType::*;
        macro_rules! floats {
            ($number:ty, $compared:ty) => {
                match self.op {
                    OpKind::Prod => run::<$number, Multiply>(job),
                    OpKind::Min => run::<$compared, Least>(job),
                    OpKind::Max => run::<$compared, Greatest>(job),
                    _ => run::<$number, Add>(job),
                }
            };
        }
        // Only order and the mean depend on the sign.
        macro_rules! integers {
            ($integer:ty, $unsigned:ty, $wide:ty) => {
                match self.op {
                    OpKind::Avg => run::<Mean<$integer, $wide>, Add>(job),
                    OpKind::Min => run::<$integer, Least>(job),
                    OpKind::Max => run::<$integer, Greatest>(job),
                    OpKind::Prod => run::<$unsigned, Multiply>(job),
                    OpKind::And => run::<$unsigned, BitAnd>(job),
                    OpKind::Or => run::<$unsigned, BitOr>(job),
                    OpKind::Xor => run::<$unsigned, BitXor>(job),
                    _ => run::<$unsigned, Add>(job),
                }
            };
        }
        match self.dtype {
            F16 => floats!(f16, Compared<f16>),
            Bf16 => floats!(bf16, Compared<bf16>),
            F32 => floats!(f32, f32),
            F64 => floats!(f64, f64),
            I8 => integers!(i8, u8, i32),
            I16 => integers!(i16, u16, i32),
            I32 => integers!(i32, u32, i64),
            I64 => integers!(i64, u64, i128),
            U8 => integers!(u8, u8, i32),
            U16 => integers!(u16, u16, i32),
            U32 => integers!(u32, u32, i64),
            U64 => integers!(u64, u64, i128),
            Bool => match self.op {
                OpKind::And => run::<bool, BitAnd>(job),
                OpKind::Xor => run::<bool, BitXor>(job),
                _ => run::<bool, BitOr>(job),
            },
        }
    }
}

#[inline(never)]
#[cfg_attr(bundle, optimize(speed))]
fn run<N: Number, C: Combine<N::Partial>>(job: Job) {
    dispatch!(Level::new(), simd => fold::<_, N, C>(simd, job));
}

#[inline(always)]
fn fold<S: Simd, N: Number, C: Combine<N::Partial>>(simd: S, Job { sources, target, finish }: Job) {
    let size = BLOCK * if finish.is_some() { size_of::<N::Raw>() } else { size_of::<N::Partial>() };
    let Some((first, rest)) = sources.split_first() else { return };
    for (block, target) in target.chunks_exact_mut(size).enumerate() {
        let mut results = load::<N>(simd.level(), first, block, target);
        for source in rest {
            let next = load::<N>(simd.level(), source, block, target);
            for (result, next) in results.iter_mut().zip(next) {
                *result = C::combine(*result, next);
            }
        }
        match finish {
            Some(finish) => write(&N::finish(simd.level(), results, finish), target),
            None => write(&results, target),
        }
    }
}

#[inline(always)]
fn load<N: Number>(level: Level, source: &Operand, block: usize, target: &[u8]) -> [N::Partial; BLOCK] {
    match *source {
        Operand::Bytes(Encoding::Partial, bytes) => read(bytes, block),
        Operand::Bytes(_, bytes) => N::widen(level, read(bytes, block)),
        Operand::Target => N::widen(level, read(target, 0)),
    }
}
