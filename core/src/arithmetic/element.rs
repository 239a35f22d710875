//! The types of the elements that buffers hold.

use half::{bf16, f16};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, FromRepr, VariantArray};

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
#[non_exhaustive]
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

/// A Rust type that buffers can hold. The trait is sealed: there is one such type for each [`DType`].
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
