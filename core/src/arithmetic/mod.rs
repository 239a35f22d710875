//! Element types, operations, and the rules that host and WGSL kernels both follow.

mod compression;
mod custom;
mod float_mode;
mod halves;
mod host;
mod numbers;
mod packing;
mod view;

use half::{bf16, f16};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, FromRepr, VariantArray};

pub use compression::Wire;
pub use custom::CustomOp;
pub(crate) use float_mode::in_default_mode;
pub(crate) use host::Operand;
pub use view::View;

/// The most buffers that can contribute to one result. Accumulators are sized for it.
pub(crate) const MAX_CONTRIBUTIONS: u32 = (1 << 15) - 1;

/// The type of a buffer's elements.
#[derive(
    Clone,
    Copy,
    Debug,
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
pub enum DType {
    /// IEEE 754 half precision.
    F16,
    /// The upper half of an `f32`.
    Bf16,
    /// `f32`.
    F32,
    /// `f64`.
    F64,
    /// `i8`.
    I8,
    /// `i16`.
    I16,
    /// `i32`.
    I32,
    /// `i64`.
    I64,
    /// `u8`.
    U8,
    /// `u16`.
    U16,
    /// `u32`.
    U32,
    /// `u64`.
    U64,
    /// A byte that is 0 or 1.
    Bool,
}

impl DType {
    /// Bytes in one element.
    pub fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 | Self::Bool => 1,
            Self::F16 | Self::Bf16 | Self::I16 | Self::U16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 | Self::U64 => 8,
        }
    }

    /// Whether it is one of the four floating-point types.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }
}

/// A Rust type that buffers can hold.
pub trait Element: bytemuck::NoUninit + bytemuck::CheckedBitPattern + Send + Sync + sealed::Sealed {
    /// Its name at run time.
    const DTYPE: DType;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! elements {
    ($($type:ty = $dtype:ident),*) => {$(
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }

        impl sealed::Sealed for $type {}
    )*};
}

elements!(f16 = F16, bf16 = Bf16, f32 = F32, f64 = F64, bool = Bool);
elements!(i8 = I8, i16 = I16, i32 = I32, i64 = I64, u8 = U8, u16 = U16, u32 = U32, u64 = U64);

#[allow(unsafe_code)]
pub(crate) fn bytes_mut<T: Element>(values: &mut [T]) -> &mut [u8] {
    // SAFETY: no element type has padding, and all but `bool` take any bits. The slice stays in this
    // crate, which writes a `bool` buffer only through the kernels and `copy`, and so only 0 or 1.
    unsafe { std::slice::from_raw_parts_mut(values.as_mut_ptr().cast(), size_of_val(values)) }
}

/// Copies elements into a caller's buffer, which for `bool` must get valid values whatever a peer sent.
pub(crate) fn copy(dtype: DType, from: &[u8], to: &mut [u8]) {
    if dtype == DType::Bool {
        to.iter_mut().zip(from).for_each(|(to, &from)| *to = u8::from(from != 0));
    } else {
        to.copy_from_slice(from);
    }
}

/// A built-in way to combine elements.
#[derive(Clone, Copy, Debug, PartialEq, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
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
    pub fn new(dtype: DType, operator: &Operator) -> Result<Self, String> {
        use OpKind::*;
        let (op, detail) = operator.identity();
        let custom = if let Operator::Custom(custom) = operator { Some(custom.clone()) } else { None };
        let op = match (op, dtype) {
            (Sum | Max, DType::Bool) => Or,
            (Prod | Min, DType::Bool) => And,
            (Avg, DType::Bool) => return Err("avg has no meaning for bool; use min or max".into()),
            (And | Or | Xor, _) if dtype.is_float() => {
                return Err(format!("{op} has no meaning for {dtype}"));
            }
            (ScaledSum, _) if !dtype.is_float() => {
                return Err(format!("a scaled sum needs floats, not {dtype}"));
            }
            _ => op,
        };
        match &custom {
            Some(custom) if custom.dtype != dtype => {
                Err(format!("the custom operation is for {}, but the buffer holds {dtype}", custom.dtype))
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
    pub fn with_wire(self, wire: Wire) -> Result<Self, String> {
        wire.check(self.dtype, self.op).map(|()| Self { wire, ..self })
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
