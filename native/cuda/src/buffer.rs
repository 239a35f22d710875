use std::any::Any;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::{Arc, Weak};

use webccl_core::arithmetic::DType;
use webccl_core::memory::{Buffer, DeviceMemory, Memories, Memory, Region};

use crate::Cuda;
use crate::driver::{DeviceBytes, Event};

/// What keeps device memory allocated.
pub type Owner = Arc<dyn Any + Send + Sync>;

/// All CUDA memory is in one address space, so to find overlaps it counts as one allocation.
const ADDRESS_SPACE: u64 = u64::MAX;

/// Elements in CUDA memory, for a call. Clones refer to the same elements.
#[derive(Clone)]
pub struct CudaBuffer {
    dtype: DType,
    owner: Owner,
    /// Memory that cannot be used is reported by the call that gets it.
    usable: Result<(Arc<Extent>, DeviceMemory), String>,
}

/// A caller's buffer, as the stages get it.
pub struct Extent {
    pub cuda: Cuda,
    pub addresses: Range<u64>,
    /// Completes when the caller's own work on the bytes has.
    pub ready: Option<Arc<Event>>,
    /// Gone if the buffer was dropped during a call, which takes forgetting that call.
    pub owner: Weak<dyn Any + Send + Sync>,
}

#[allow(unsafe_code)]
impl Cuda {
    /// Allocates `len` elements, whose values are unspecified until a call writes them.
    pub fn allocate(self, dtype: DType, len: usize) -> Result<CudaBuffer, String> {
        let size = len.saturating_mul(dtype.size());
        let bytes = DeviceBytes::new(&self.context().enter()?, size).map_err(|cause| {
            format!("cannot allocate {size} bytes on CUDA device {}: {cause}", self.ordinal())
        })?;
        let addresses = bytes.addresses();
        Ok(CudaBuffer::new(dtype, Arc::new(bytes), Ok((self, addresses, None))))
    }

    /// `len` elements at a device address. Calls see the work that is on `stream` now, and do not wait for
    /// what is queued later, so make a buffer for each call. When the call ends, the device has finished.
    ///
    /// `stream` is a `CUstream` or `cudaStream_t`, with 0 for the default stream.
    ///
    /// # Safety
    /// The elements lie in one allocation. Until every call on the buffer has ended or been dropped, they
    /// stay allocated, nothing else writes them, and nothing else reads them if the call writes them.
    /// `stream` is alive now.
    pub unsafe fn raw(self, dtype: DType, address: u64, len: usize, stream: usize) -> CudaBuffer {
        // SAFETY: the caller vouches for the stream.
        CudaBuffer::new(dtype, Arc::new(()), unsafe { self.place(dtype, address, len, stream) })
    }

    /// Checks a caller's memory, and marks how far its stream has come.
    ///
    /// # Safety
    /// `stream` is alive.
    pub(crate) unsafe fn place(
        self,
        dtype: DType,
        address: u64,
        len: usize,
        stream: usize,
    ) -> Result<Place, String> {
        if len == 0 {
            return Ok((self, 0..0, None));
        }
        if !address.is_multiple_of(dtype.size() as u64) {
            return Err(format!("the CUDA address {address:#x} is not aligned for {dtype}"));
        }
        let current = self.context().enter()?;
        let end = address.saturating_add((len as u64).saturating_mul(dtype.size() as u64));
        if [address, end - 1].map(|byte| current.device_of(byte)) != [Some(self.ordinal()); 2] {
            return Err(format!(
                "{len} {dtype} at {address:#x} are not in the memory of CUDA device {}",
                self.ordinal()
            ));
        }
        // SAFETY: the caller vouches for the stream.
        let ready = unsafe { current.mark(stream as _) }?;
        Ok((self, address..end, Some(Arc::new(ready))))
    }
}

/// An [`Extent`] without its owner.
pub type Place = (Cuda, Range<u64>, Option<Arc<Event>>);

impl CudaBuffer {
    pub(crate) fn new(dtype: DType, owner: Owner, place: Result<Place, String>) -> Self {
        let usable = place.map(|(cuda, addresses, ready)| {
            let region = Region { allocation: ADDRESS_SPACE, bytes: addresses.clone() };
            let extent = Arc::new(Extent { cuda, addresses, ready, owner: Arc::downgrade(&owner) });
            (extent.clone(), DeviceMemory::new(cuda.handle(), extent, region))
        });
        Self { dtype, owner, usable }
    }

    /// Some of its elements. Calls on them never touch the bytes beside them.
    pub fn slice(&self, elements: impl RangeBounds<usize>) -> Self {
        let place = self.usable.as_ref().map_err(String::clone).and_then(|(extent, _)| {
            let (Range { start: base, end: limit }, size) = (extent.addresses.clone(), self.dtype.size());
            let len = (limit - base) as usize / size;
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
                return Err(format!(
                    "elements {start}..{end} are not in a CUDA buffer of {len} {}",
                    self.dtype
                ));
            }
            Ok((extent.cuda, base + (start * size) as u64..base + (end * size) as u64, extent.ready.clone()))
        });
        Self::new(self.dtype, self.owner.clone(), place)
    }

    pub(crate) fn into_owner(self) -> Owner {
        self.owner
    }
}

impl Buffer for CudaBuffer {
    fn lend<'a>(&'a mut self, into: &mut Memories<'a>) -> Result<(), String> {
        into.push(Memory::device(self.dtype, &self.usable.as_ref().map_err(String::clone)?.1));
        Ok(())
    }
}
