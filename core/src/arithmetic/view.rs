use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, FromRepr};

/// What a buffer's elements stand for, where the caller's type is none of webccl's and is passed as one that is.
/// Ranks compare it, so that the bytes of one such type are never taken for another's.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Display,
    EnumString,
    FromRepr,
    Serialize,
    Deserialize,
)]
#[strum(serialize_all = "snake_case")]
#[repr(u8)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the narrow floats have the names that PyTorch and JAX give them")]
pub enum View {
    /// The elements are what their type says.
    #[default]
    Plain,
    /// Real and imaginary parts, in turn.
    Complex,
    Float8E4m3fn,
    Float8E4m3fnuz,
    Float8E5m2,
    Float8E5m2fnuz,
    Float8E8m0fnu,
    Float4E2m1fnX2,
    /// The bytes of any other type.
    Opaque,
    Float8E5m3fnu,
}
