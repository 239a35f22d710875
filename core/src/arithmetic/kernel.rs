//! What a kernel computes, whether it runs on the host or on a GPU.

use super::compression::Wire;
use super::custom::CustomOp;
use super::element::DType;
use super::error::NoKernel;
use super::op::{OpKind, Operator};

/// The most buffers that can contribute to one result. Accumulators are sized for it.
pub(crate) const MAX_CONTRIBUTIONS: u32 = (1 << 15) - 1;

/// One source of a reduction.
#[derive(Clone, Copy)]
pub enum Operand<'a> {
    /// As many elements as the result has.
    Bytes(Encoding, &'a [u8]),
    /// The raw elements that the result, of the same size, replaces.
    Target,
}

/// What the bytes of a source or a result hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    /// Elements of the buffer's type.
    Raw,
    /// Elements of the accumulator's type.
    Partial,
    /// Elements in the format of a compressed call's [`Wire`].
    Packed,
}

/// A type, an operation and a wire that make sense together.
#[derive(Clone, Debug)]
pub struct Kernel {
    pub(crate) dtype: DType,
    pub(crate) op: OpKind,
    pub(crate) wire: Wire,
    pub(crate) factor: f64,
    pub(crate) custom: Option<CustomOp>,
}

impl Kernel {
    /// Pairs a type with an operation, or says why that has no meaning.
    pub fn new(dtype: DType, operator: &Operator) -> Result<Self, NoKernel> {
        use OpKind::*;
        let (op, detail) = operator.identity();
        let custom = if let Operator::Custom(custom) = operator { Some(custom.clone()) } else { None };
        let op = match (op, dtype) {
            (Sum | Max, DType::Bool) => Or,
            (Prod | Min, DType::Bool) => And,
            (Avg, DType::Bool) => return Err(NoKernel::AverageOfBools),
            (And | Or | Xor, _) if dtype.is_float() => {
                return Err(NoKernel::BitwiseOnFloats { op, dtype });
            }
            (ScaledSum, _) if !dtype.is_float() => {
                return Err(NoKernel::ScaledIntegers { dtype });
            }
            _ => op,
        };
        match &custom {
            Some(custom) if custom.dtype != dtype => {
                Err(NoKernel::CustomType { expected: custom.dtype, dtype })
            }
            _ => Ok(Self {
                dtype,
                op,
                wire: Wire::Exact,
                factor: if op == ScaledSum { f64::from_bits(detail) } else { 1.0 },
                custom,
            }),
        }
    }

    /// The same kernel for a compressed call, or why that has no meaning.
    pub fn with_wire(self, wire: Wire) -> Result<Self, NoKernel> {
        let Self { dtype, op, .. } = self;
        let is_compressible = matches!(dtype, DType::F32 | DType::F16 | DType::Bf16);
        let is_sum = matches!(op, OpKind::Sum | OpKind::Avg | OpKind::ScaledSum);
        match wire {
            Wire::Exact => Ok(Self { wire, ..self }),
            Wire::Bf16 if dtype == DType::F16 => Err(NoKernel::WireNoSmaller),
            _ if !is_compressible => Err(NoKernel::WireType { wire, dtype }),
            _ if !is_sum => Err(NoKernel::WireOperation { wire, op }),
            _ => Ok(Self { wire, ..self }),
        }
    }

    /// Bytes in one element of a partial result.
    pub(crate) fn partial_size(&self) -> usize {
        self.op.partial_size(self.dtype)
    }

    /// The bytes of `count` elements.
    pub(crate) fn bytes(&self, encoding: Encoding, count: usize) -> usize {
        match encoding {
            Encoding::Raw => count * self.dtype.size(),
            Encoding::Partial => count * self.partial_size(),
            Encoding::Packed => self.wire.bytes(count),
        }
    }

    pub(crate) fn runs_on_host(&self) -> bool {
        self.custom.as_ref().is_none_or(|custom| custom.host.is_some())
    }

    /// The variant of the WGSL kernel that does this, if there is one.
    pub fn shader(&self) -> Option<Shader> {
        let Self { dtype, op, wire, .. } = *self;
        match &self.custom {
            Some(custom) => Some(Shader { dtype, op, wire, custom: Some(custom.wgsl.clone()?) }),
            None if dtype == DType::F64 || (op == OpKind::Avg && !dtype.is_float()) => None,
            None => Some(Shader { dtype, op, wire, custom: None }),
        }
    }
}

/// A variant of the WGSL kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Shader {
    /// The type of the elements.
    pub dtype: DType,
    /// The operation.
    pub op: OpKind,
    /// The format of packed sources and results.
    pub wire: Wire,
    /// The source of a custom operation.
    pub custom: Option<std::sync::Arc<str>>,
}
