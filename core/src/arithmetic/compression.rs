//! The formats in which a call's elements can travel.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, FromRepr, VariantArray};

/// Elements that share a scale in [`Wire::Int8`].
pub(crate) const SCALED_BLOCK: usize = 128;

/// How a call's elements travel. Compression is lossy, but all ranks still end with the same bits.
///
/// ```
/// use webccl::{Op, Wire, testing};
///
/// testing::run(2, async |group| {
///     let mut gradients = vec![0.3_f32; 1000];
///     group.all_reduce(&mut gradients, Op::Sum).wire(Wire::Int8).await.unwrap();
///     let error = f64::from(gradients[0] - 0.6).abs();
///     assert!(error <= 0.6 * Wire::Int8.error_bound(group.size()));
/// });
/// ```
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Display,
    EnumString,
    FromRepr,
    VariantArray,
    Serialize,
    Deserialize,
)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
#[repr(u8)]
#[non_exhaustive]
pub enum Wire {
    /// Without loss.
    #[default]
    Exact,
    /// Rounded to `bf16`: half the bytes of `f32`.
    Bf16,
    /// A byte each, and a scale for every 128: about a quarter of the bytes of `f32`.
    Int8,
}

impl Wire {
    /// The most by which compression moves a sum over `ranks` ranks, as a fraction of the sum of their
    /// magnitudes. For `Int8`, a rank's magnitude is its largest finite one within 127 elements either way.
    pub fn error_bound(self, ranks: usize) -> f64 {
        // One packing, with the f32 arithmetic beside it. No contribution is packed more than `ranks` times.
        let unit: f64 = match self {
            Self::Exact => 0.0,
            Self::Bf16 => 1.0 / 255.0,
            Self::Int8 => 1.0 / 251.0,
        };
        (1.0 + unit).powi(ranks as i32) - 1.0
    }

    /// A chunk may be split at multiples of this many elements: whole blocks, and whole words on a GPU.
    pub(crate) fn grain(self) -> usize {
        if self == Self::Int8 { SCALED_BLOCK } else { 4 }
    }

    /// The bytes that `count` elements are packed into. An exact wire counts as one of `f32`.
    pub(crate) fn bytes(self, count: usize) -> usize {
        match self {
            Self::Exact => 4 * count,
            Self::Bf16 => 2 * count,
            Self::Int8 => count + 4 * count.div_ceil(SCALED_BLOCK),
        }
    }
}
