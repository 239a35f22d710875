//! Operations that the caller defines.

use std::fmt;
use std::sync::Arc;

use bytemuck::checked::pod_read_unaligned;

use super::element::{DType, Element};

/// Folds a run of elements into a run of results.
type Fold = dyn Fn(&mut [u8], &[u8]) + Send + Sync;

/// A caller's own associative and commutative operation, as a Rust closure, a WGSL function or both.
///
/// Ranks compare its name only. They end with the same bits only if all its forms give the same bits on
/// all their machines.
///
/// ```
/// use webccl::{CustomOp, testing};
///
/// let saturating = CustomOp::host("saturating-sum", u8::saturating_add)
///     .with_wgsl("fn combine(a: u32, b: u32) -> u32 { return min(a + b, 255u); }");
/// testing::run(3, async |group| {
///     let mut counts = [1_u8, 100];
///     group.all_reduce(&mut counts, &saturating).await.unwrap();
///     assert_eq!(counts, [3, 255]);
/// });
/// ```
#[derive(Clone)]
pub struct CustomOp {
    pub(super) fingerprint: u64,
    pub(super) dtype: DType,
    pub(super) host: Option<Arc<Fold>>,
    pub(super) wgsl: Option<Arc<str>>,
}

impl CustomOp {
    /// An operation that runs on the host, for buffers anywhere. The closure must not call webccl.
    pub fn host<T: Element>(name: &str, combine: impl Fn(T, T) -> T + Send + Sync + 'static) -> Self {
        let fold = move |results: &mut [u8], next: &[u8]| {
            for (result, next) in
                results.chunks_exact_mut(size_of::<T>()).zip(next.chunks_exact(size_of::<T>()))
            {
                let combined = combine(pod_read_unaligned(result), pod_read_unaligned(next));
                result.copy_from_slice(bytemuck::bytes_of(&combined));
            }
        };
        Self { host: Some(Arc::new(fold)), ..Self::named(name, T::DTYPE) }
    }

    /// An operation for GPU buffers. `source` defines `fn combine(a: T, b: T) -> T`, where `T` is
    /// `f32`, `i32` or `u32` for those types, `i32` or `u32` for narrower integers and `bool`, the
    /// bits in a `u32` for `f16` and `bf16`, and the bits in a `vec2<u32>`, low word first, otherwise.
    pub fn wgsl(name: &str, dtype: DType, source: &str) -> Self {
        Self::named(name, dtype).with_wgsl(source)
    }

    /// Adds a WGSL form, as for [`CustomOp::wgsl`], to an operation that has a host form.
    pub fn with_wgsl(self, source: &str) -> Self {
        Self { wgsl: Some(source.into()), ..self }
    }

    fn named(name: &str, dtype: DType) -> Self {
        Self { fingerprint: crate::fingerprint(name.bytes().map(u64::from)), dtype, host: None, wgsl: None }
    }
}

impl fmt::Debug for CustomOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CustomOp({:08x}, {})", self.fingerprint as u32, self.dtype)
    }
}
