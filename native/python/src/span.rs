//! The elements of one array, wherever they lie. All of this crate's `unsafe` is here.

#![allow(unsafe_code)]

use std::ops::Range;

use pyo3::exceptions::{PyMemoryError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use webccl::cuda::Cuda;
use webccl::{Buffer, DType, Untyped};
use webccl_core::memory::{Copied, Memories, Memory, Region};

/// Runs of adjacent bytes, in the array's row-major order.
pub struct Span {
    /// Keeps the memory alive.
    _owner: Box<dyn Send + Sync>,
    address: usize,
    pub dtype: DType,
    /// Bytes in one run.
    run: usize,
    /// The length and stride of each axis along which runs repeat, innermost first.
    axes: Vec<(usize, isize)>,
    pub is_writable: bool,
    /// The device and the current stream, if it is in CUDA memory. It is then contiguous.
    cuda: Option<(Cuda, usize)>,
}

/// See `Span` in `_native.pyi`.
type Description = (Py<PyAny>, usize, PyBackedStr, usize, Option<Layout>, bool, Option<(usize, usize)>);
type Layout = (Vec<usize>, Vec<isize>);

impl FromPyObject<'_, '_> for Span {
    type Error = PyErr;

    fn extract(description: Borrowed<PyAny>) -> PyResult<Self> {
        let (owner, address, dtype, len, layout, is_writable, cuda): Description = description.extract()?;
        let cuda = cuda.map(|(ordinal, stream)| Cuda::device(ordinal).map(|device| (device, stream)));
        let cuda = cuda.transpose().map_err(PyValueError::new_err)?;
        let dtype: DType = dtype.parse().map_err(|_| PyValueError::new_err("the type is unknown"))?;
        let (mut run, mut axes) = (len * dtype.size(), Vec::new());
        if let Some((lengths, strides)) = layout.filter(|_| len > 0) {
            run = dtype.size();
            for (length, stride) in lengths.into_iter().zip(strides).rev().filter(|&(length, _)| length > 1) {
                if axes.is_empty() && stride == run as isize {
                    run *= length;
                } else {
                    axes.push((length, stride));
                }
            }
        }
        Ok(Self { _owner: Box::new(owner), address, dtype, run, axes, is_writable, cuda })
    }
}

impl Span {
    pub fn bytes(&self) -> usize {
        self.axes.iter().fold(self.run, |bytes, &(length, _)| bytes * length)
    }

    pub fn is_on_host(&self) -> bool {
        self.cuda.is_none()
    }

    pub fn is_contiguous(&self) -> bool {
        self.axes.is_empty()
    }

    /// The addresses from its lowest byte to its highest.
    pub fn extent(&self) -> Range<usize> {
        self.axes.iter().fold(self.address..self.address + self.run, |extent, &(length, stride)| {
            let reach = (length - 1) * stride.unsigned_abs();
            if stride < 0 { extent.start - reach..extent.end } else { extent.start..extent.end + reach }
        })
    }

    /// Whether two of its elements may be the same bytes, as in an expanded tensor.
    pub fn overlaps_itself(&self) -> bool {
        let mut axes = self.axes.clone();
        axes.sort_unstable_by_key(|&(_, stride)| stride.unsigned_abs());
        let grow = |covered: usize, &(length, stride): &(usize, isize)| {
            (stride.unsigned_abs() >= covered).then(|| covered + (length - 1) * stride.unsigned_abs())
        };
        axes.iter().try_fold(self.run, grow).is_none()
    }

    /// A read-only, contiguous copy of host memory.
    pub fn snapshot(&mut self) -> PyResult<Self> {
        let (mut copy, run) = (Vec::new(), self.bytes());
        copy.try_reserve_exact(run).map_err(|error| PyMemoryError::new_err(error.to_string()))?;
        self.read(0, run, &mut copy).map_err(PyValueError::new_err)?;
        let address = copy.as_ptr().expose_provenance();
        Ok(Self {
            _owner: Box::new(copy),
            address,
            dtype: self.dtype,
            run,
            axes: Vec::new(),
            is_writable: false,
            cuda: None,
        })
    }

    /// A buffer that is a slice if it can be, and is otherwise copied a segment at a time.
    pub fn into_buffer(self) -> Box<dyn Buffer> {
        let Self { address, dtype, run, .. } = self;
        // SAFETY: each buffer is stored beside the span that owns its bytes, and is dropped before it.
        unsafe {
            match (self.cuda, self.is_contiguous(), self.is_writable) {
                (Some((device, stream)), ..) => {
                    Box::new(Owned(device.raw(dtype, address as u64, run / dtype.size(), stream), self))
                }
                (None, true, true) => Box::new(Owned(Untyped(dtype, bytes_mut(address, run)), self)),
                (None, true, false) => Box::new(Owned(Untyped(dtype, bytes(address, run)), self)),
                (None, false, _) => Box::new(self),
            }
        }
    }

    /// Visits the pieces of runs that hold `len` bytes from `offset`, with the address and share of each.
    fn each_piece(
        &self,
        offset: usize,
        len: usize,
        mut visit: impl FnMut(usize, Range<usize>),
    ) -> Result<(), String> {
        if !self.is_on_host() || offset.checked_add(len).is_none_or(|end| end > self.bytes()) {
            return Err("a transfer is not within an array on the host".into());
        }
        let (length, stride) = self.axes.first().copied().unwrap_or((1, 0));
        let mut done = 0;
        while done < len {
            // Only the start of each row is found by division.
            let (mut index, mut skipped) = ((offset + done) / self.run, (offset + done) % self.run);
            let (mut address, runs_left) = (self.address, length - index % length);
            for &(length, stride) in &self.axes {
                address = address.wrapping_add_signed((index % length) as isize * stride);
                index /= length;
            }
            for _ in 0..runs_left {
                let end = len.min(done + self.run - skipped);
                visit(address + skipped, done..end);
                (address, skipped, done) = (address.wrapping_add_signed(stride), 0, end);
                if done == len {
                    break;
                }
            }
        }
        Ok(())
    }
}

impl Buffer for Span {
    fn lend<'a>(&'a mut self, into: &mut Memories<'a>) -> Result<(), String> {
        into.push(Memory::copied(self.dtype, (self.bytes() / self.dtype.size()) as u64, self));
        Ok(())
    }
}

impl Copied for Span {
    fn read(&mut self, offset: u64, len: usize, into: &mut Vec<u8>) -> Result<(), String> {
        into.reserve(len);
        self.each_piece(offset as usize, len, |address, share| {
            // SAFETY: the piece is within this span.
            into.extend_from_slice(unsafe { bytes(address, share.len()) });
        })
    }

    fn write(&mut self, offset: u64, from: &[u8]) -> Result<(), String> {
        if !self.is_writable {
            return Err("the array is read-only".into());
        }
        self.each_piece(offset as usize, from.len(), |address, share| {
            // SAFETY: the piece is within this span, which is writable.
            unsafe { bytes_mut(address, share.len()) }.copy_from_slice(&from[share]);
        })
    }

    /// Only outputs must keep apart. Strided ones may interleave, as a matrix's columns do, so of those
    /// only the first run counts.
    fn regions(&mut self, into: &mut Vec<Region>) {
        if self.is_writable {
            let bytes = self.address as u64..(self.address + self.run) as u64;
            into.push(Region::new(Region::ADDRESS_SPACE, bytes));
        }
    }
}

/// A buffer over a span's bytes.
struct Owned<B>(B, #[expect(dead_code, reason = "it owns the bytes")] Span);

impl<B: Buffer> Buffer for Owned<B> {
    fn lend<'a>(&'a mut self, into: &mut Memories<'a>) -> Result<(), String> {
        self.0.lend(into)
    }
}

/// # Safety
///
/// The bytes must lie in a span that outlives the slice. As with any library that releases the GIL, it is
/// for the user to leave an array alone until its call has ended.
unsafe fn bytes(address: usize, len: usize) -> &'static [u8] {
    // SAFETY: see above. Only an empty array has a null address.
    unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(address.max(1)), len) }
}

/// # Safety
///
/// As for [`bytes`], and the span must be writable. Inputs that share its bytes have become snapshots.
unsafe fn bytes_mut(address: usize, len: usize) -> &'static mut [u8] {
    // SAFETY: see above.
    unsafe { std::slice::from_raw_parts_mut(std::ptr::with_exposed_provenance_mut(address.max(1)), len) }
}
