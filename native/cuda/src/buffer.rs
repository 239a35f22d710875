//! CUDA memory, as calls take it.

use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use webccl_core::arithmetic::DType;
use webccl_core::memory::{Buffer, DeviceMemory, Memories, Memory, Region};

use crate::Cuda;
use crate::claim::{Claim, Permit};
use crate::driver::{DeviceBytes, Event};
use crate::error::CudaError;

/// Elements in CUDA memory, for a call. Clones refer to the same elements.
///
/// ```no_run
/// use webccl::cuda::Cuda;
/// use webccl::{DType, Group, Op};
///
/// # pollster::block_on(async {
/// let (cuda, group) = (Cuda::open()?, Group::from_env().await?);
/// let sums = cuda.allocate(DType::F32, 1000)?;
/// group.all_reduce((&[1.0_f32; 500][..], sums.slice(..500)), Op::Sum).await?;
/// group.close().await
/// # }).unwrap();
/// ```
#[derive(Clone)]
pub struct CudaBuffer(
    /// Memory that cannot be used is reported by the call that gets it.
    pub(crate) Result<Usable, String>,
);

#[derive(Clone)]
pub struct Usable {
    cuda: Cuda,
    dtype: DType,
    claim: Arc<Claim>,
    extent: Arc<Extent>,
    memory: DeviceMemory,
}

/// A caller's buffer, as the stages get it.
pub struct Extent {
    pub addresses: Range<u64>,
    /// Completes when the caller's own work on the bytes has. The same for all extents of one claim.
    pub ready: Option<Arc<Event>>,
    pub permit: Permit,
}

impl Usable {
    fn new(
        cuda: Cuda,
        dtype: DType,
        claim: Arc<Claim>,
        addresses: Range<u64>,
        ready: Option<Arc<Event>>,
    ) -> Self {
        let region = Region::new(Region::ADDRESS_SPACE, addresses.clone());
        let extent = Arc::new(Extent { addresses, ready, permit: claim.permit() });
        Self { cuda, dtype, claim, memory: DeviceMemory::new(cuda.handle(), extent.clone(), region), extent }
    }
}

#[allow(unsafe_code)]
impl Cuda {
    /// Allocates `len` elements, whose values are unspecified until a call writes them.
    pub fn allocate(self, dtype: DType, len: usize) -> Result<CudaBuffer, CudaError> {
        let size = len.saturating_mul(dtype.size());
        let bytes = DeviceBytes::new(&self.context().enter()?, size).map_err(|cause| {
            CudaError::Allocation { bytes: size, ordinal: self.ordinal(), cause: cause.into() }
        })?;
        let addresses = bytes.addresses();
        Ok(CudaBuffer(Ok(Usable::new(self, dtype, Claim::new(self, Some(bytes)), addresses, None))))
    }

    /// `len` elements at a device address. Calls see the work that is on `stream` now, and do not wait for
    /// what is queued later, so make a buffer for each call. The device has finished with the elements
    /// when a call succeeds, and otherwise when the buffer and its clones have been dropped.
    ///
    /// `stream` is a `CUstream` or `cudaStream_t`, with 0 for the default stream.
    ///
    /// # Safety
    /// `stream` is alive now. The elements lie in one allocation. Until the device has finished with them,
    /// they stay allocated, nothing else writes them, and nothing else reads them if the call writes them.
    pub unsafe fn raw(self, dtype: DType, address: u64, len: usize, stream: usize) -> CudaBuffer {
        let end = address.saturating_add((len as u64).saturating_mul(dtype.size() as u64));
        let mark = || {
            if !address.is_multiple_of(dtype.size() as u64) {
                return Err(format!("the CUDA address {address:#x} is not aligned for {dtype}"));
            }
            let (current, ordinal) = (self.context().enter()?, self.ordinal());
            if [address, end - 1].map(|byte| current.device_of(byte)) != [Some(ordinal); 2] {
                return Err(format!(
                    "{len} {dtype} at {address:#x} are not in the memory of CUDA device {ordinal}"
                ));
            }
            // SAFETY: the caller vouches for the stream.
            unsafe { current.mark(stream as _) }.map(Arc::new)
        };
        let ready = (len > 0).then(mark).transpose();
        CudaBuffer(ready.map(|ready| Usable::new(self, dtype, Claim::new(self, None), address..end, ready)))
    }
}

impl CudaBuffer {
    /// Some of its elements. Calls on them never touch the bytes beside them.
    pub fn slice(&self, elements: impl RangeBounds<usize>) -> Self {
        Self(self.0.clone().and_then(|Usable { cuda, dtype, claim, extent, .. }| {
            let len = (extent.addresses.end - extent.addresses.start) as usize / dtype.size();
            let start = match elements.start_bound() {
                Bound::Included(&start) => start,
                Bound::Excluded(&before) => before.saturating_add(1),
                Bound::Unbounded => 0,
            };
            let end = match elements.end_bound() {
                Bound::Included(&last) => last.saturating_add(1),
                Bound::Excluded(&end) => end,
                Bound::Unbounded => len,
            };
            if start > end || end > len {
                return Err(format!("elements {start}..{end} are not in a CUDA buffer of {len} {dtype}"));
            }
            let address = |index: usize| extent.addresses.start + (index * dtype.size()) as u64;
            Ok(Usable::new(cuda, dtype, claim, address(start)..address(end), extent.ready.clone()))
        }))
    }
}

impl Buffer for CudaBuffer {
    fn lend<'a>(&'a mut self, into: &mut Memories<'a>) -> Result<(), String> {
        let Usable { dtype, memory, .. } = self.0.as_ref().map_err(String::clone)?;
        into.push(Memory::device(*dtype, memory));
        Ok(())
    }
}
