//! Converts blocks of `f16`. The `half` crate makes a call for every eight elements, which takes longer
//! than sending them, so x86's own instructions are used where they can be inlined.

use fearless_simd::Level;
use half::f16;
use half::slice::HalfFloatSliceExt;

use super::block::BLOCK;

#[inline(always)]
pub fn widen(_level: Level, narrow: [f16; BLOCK]) -> [f32; BLOCK] {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = _level.as_avx2() {
        return x86::widen(avx2, narrow);
    }
    let mut wide = [0.0; BLOCK];
    narrow.convert_to_f32_slice(&mut wide);
    wide
}

#[inline(always)]
pub fn narrow(_level: Level, wide: [f32; BLOCK]) -> [f16; BLOCK] {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = _level.as_avx2() {
        return x86::narrow(avx2, wide);
    }
    let mut narrow = [f16::ZERO; BLOCK];
    narrow.convert_from_f32_slice(&wide);
    narrow
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    use super::{BLOCK, f16};

    fearless_simd::kernel!(
        #[inline(always)]
        pub fn widen(_avx2: Avx2, narrow: [f16; BLOCK]) -> [f32; BLOCK] {
            let [a, b, c, d]: [__m128i; 4] = cast(narrow);
            cast([_mm256_cvtph_ps(a), _mm256_cvtph_ps(b), _mm256_cvtph_ps(c), _mm256_cvtph_ps(d)])
        }
    );

    fearless_simd::kernel!(
        #[inline(always)]
        pub fn narrow(_avx2: Avx2, wide: [f32; BLOCK]) -> [f16; BLOCK] {
            let [a, b, c, d]: [__m256; 4] = cast(wide);
            let narrow = |eight| _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(eight);
            cast([narrow(a), narrow(b), narrow(c), narrow(d)])
        }
    );
}
