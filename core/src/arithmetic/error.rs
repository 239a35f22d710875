//! Why a type, an operation and a wire do not go together.

use super::compression::Wire;
use super::element::DType;
use super::op::OpKind;

/// Why there is no [`Kernel`](super::Kernel) for a call. The call is refused with this text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the variants")]
pub enum NoKernel {
    #[error("avg has no meaning for bool; use min or max")]
    AverageOfBools,
    #[error("{op} has no meaning for {dtype}")]
    BitwiseOnFloats { op: OpKind, dtype: DType },
    #[error("a scaled sum needs floats, not {dtype}")]
    ScaledIntegers { dtype: DType },
    #[error("the custom operation is for {expected}, but the buffer holds {dtype}")]
    CustomType { expected: DType, dtype: DType },
    #[error("bf16 on the wire is no smaller than f16; use int8")]
    WireNoSmaller,
    #[error("{wire} on the wire is for sum, avg and scaled sums, not {op}")]
    WireOperation { wire: Wire, op: OpKind },
    #[error("{wire} on the wire is for f32, f16 and bf16, not {dtype}")]
    WireType { wire: Wire, dtype: DType },
}
