//! The operations that combine elements.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, FromRepr};

use super::custom::CustomOp;
use super::element::DType;

/// A built-in way to combine elements.
///
/// ```
/// use webccl::{Op, testing};
///
/// testing::run(3, async |group| {
///     let mut loss = [group.rank() as f32];
///     group.all_reduce(&mut loss, Op::Avg).await.unwrap();
///     assert_eq!(loss, [1.0]);
/// });
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Op {
    /// Integers wrap. On `bool` it is "or".
    Sum,
    /// Integers wrap. On `bool` it is "and".
    Prod,
    /// NaN wins, and -0 is less than +0.
    Min,
    /// NaN wins, and +0 is greater than -0.
    Max,
    /// Floats: the sum, divided once. Integers: the exact mean, rounded toward zero.
    Avg,
    /// Bitwise, for integers and `bool`.
    And,
    /// Bitwise, for integers and `bool`.
    Or,
    /// Bitwise, for integers and `bool`.
    Xor,
    /// The sum of floats, multiplied once by a factor.
    #[strum(disabled)]
    ScaledSum(f64),
}

/// An operation without its factor or code.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, FromRepr, Serialize, Deserialize,
)]
#[strum(serialize_all = "kebab-case")]
#[repr(u8)]
#[non_exhaustive]
pub enum OpKind {
    /// [`Op::Sum`].
    Sum,
    /// [`Op::Prod`].
    Prod,
    /// [`Op::Min`].
    Min,
    /// [`Op::Max`].
    Max,
    /// [`Op::Avg`].
    Avg,
    /// [`Op::And`].
    And,
    /// [`Op::Or`].
    Or,
    /// [`Op::Xor`].
    Xor,
    /// [`Op::ScaledSum`].
    ScaledSum,
    /// A [`CustomOp`].
    Custom,
}

impl OpKind {
    /// Bytes in one element of a partial result.
    pub fn partial_size(self, dtype: DType) -> usize {
        match (self, dtype) {
            (Self::Custom | Self::Min | Self::Max, _) => dtype.size(),
            (_, DType::F16 | DType::Bf16) => 4,
            (Self::Avg, _) if !dtype.is_float() => (2 * dtype.size()).max(4),
            _ => dtype.size(),
        }
    }
}

/// What a reducing call takes: an [`Op`] or a [`CustomOp`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Operator {
    /// One of webccl's.
    BuiltIn(Op),
    /// One of the caller's.
    Custom(CustomOp),
}

impl From<Op> for Operator {
    fn from(op: Op) -> Self {
        Self::BuiltIn(op)
    }
}

impl From<&CustomOp> for Operator {
    fn from(op: &CustomOp) -> Self {
        Self::Custom(op.clone())
    }
}

impl Operator {
    /// Its kind and detail, as a signature holds them.
    pub(crate) fn identity(&self) -> (OpKind, u64) {
        match self {
            Self::BuiltIn(Op::Sum) => (OpKind::Sum, 0),
            Self::BuiltIn(Op::Prod) => (OpKind::Prod, 0),
            Self::BuiltIn(Op::Min) => (OpKind::Min, 0),
            Self::BuiltIn(Op::Max) => (OpKind::Max, 0),
            Self::BuiltIn(Op::Avg) => (OpKind::Avg, 0),
            Self::BuiltIn(Op::And) => (OpKind::And, 0),
            Self::BuiltIn(Op::Or) => (OpKind::Or, 0),
            Self::BuiltIn(Op::Xor) => (OpKind::Xor, 0),
            Self::BuiltIn(Op::ScaledSum(factor)) => (OpKind::ScaledSum, factor.to_bits()),
            Self::Custom(custom) => (OpKind::Custom, custom.fingerprint),
        }
    }
}
