//! The elements of one array, wherever they lie. All of this crate's `unsafe` is here.

#![allow(unsafe_code)]

use std::ops::Range;

use pyo3::exceptions::PyValueError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use webccl::cuda::Cuda;
use webccl::{Buffer, DType, Untyped, View};
use webccl_core::memory::{Aliased, Copied, Memories, Memory, Region};

/// Runs of adjacent bytes, in the array's row-major order.
pub struct Span {
    /// Keeps the memory alive.
    _owner: Py<PyAny>,
    address: usize,
    pub dtype: DType,
    pub view: View,
    /// Bytes in one run.
    run: usize,
    /// The length and stride of each axis along which runs repeat, innermost first.
    axes: Vec<(usize, isize)>,
    pub is_writable: bool,
    /// A bit each for whether the even and the odd floats are stored negated, as in torch's lazy negations and
    /// conjugates.
    negated: u8,
    /// The device and the current stream, if it is in CUDA memory. It is then contiguous.
    cuda: Option<(Cuda, usize)>,
}

/// See `Span` in `_native.pyi`.
type Description = (Py<PyAny>, usize, Types, usize, Option<Layout>, bool, u8, Option<(usize, usize)>);
type Types = (PyBackedStr, Option<PyBackedStr>);
type Layout = (Vec<usize>, Vec<isize>);

impl FromPyObject<'_, '_> for Span {
    type Error = PyErr;

    fn extract(description: Borrowed<PyAny>) -> PyResult<Self> {
        let (owner, address, (dtype, view), len, layout, is_writable, negated, cuda): Description =
            description.extract()?;
        let cuda = cuda.map(|(ordinal, stream)| Cuda::device(ordinal).map(|device| (device, stream)));
        let cuda = cuda.transpose().map_err(|error| PyValueError::new_err(error.to_string()))?;
        let unknown = |_| PyValueError::new_err("the type is unknown");
        let dtype: DType = dtype.parse().map_err(unknown)?;
        let view = view.map_or(Ok(View::Plain), |view| view.parse()).map_err(unknown)?;
        if negated != 0 && !dtype.is_float() {
            return Err(PyValueError::new_err("a negated view of integers must be resolved first"));
        }
        let item_size = dtype.size() * if view == View::Complex { 2 } else { 1 };
        let (mut run, mut axes) = (len * item_size, Vec::new());
        if let Some((lengths, strides)) = layout.filter(|_| len > 0) {
            run = item_size;
            for (length, stride) in lengths.into_iter().zip(strides).rev().filter(|&(length, _)| length > 1) {
                if axes.is_empty() && stride == run as isize {
                    run *= length;
                } else {
                    axes.push((length, stride));
                }
            }
        }
        Ok(Self { _owner: owner, address, dtype, view, run, axes, is_writable, negated, cuda })
    }
}

impl Span {
    pub fn bytes(&self) -> usize {
        self.axes.iter().fold(self.run, |bytes, &(length, _)| bytes * length)
    }

    pub fn is_on_host(&self) -> bool {
        self.cuda.is_none()
    }

    /// Whether its bytes are adjacent, and hold its elements as they are.
    pub fn is_slice(&self) -> bool {
        self.axes.is_empty() && self.negated == 0
    }

    pub fn address(&self) -> usize {
        self.address
    }

    /// Equal for spans that hold the same elements in the same order.
    pub fn place(&self) -> (usize, usize, Vec<(usize, isize)>, u8) {
        (self.address, self.run, self.axes.clone(), self.negated)
    }

    pub fn region(&self) -> Region {
        region(self.address, self.run, self.axes.iter().copied())
    }

    pub fn type_name(&self) -> String {
        match self.view {
            View::Plain => self.dtype.to_string(),
            View::Complex => format!("complex {}", self.dtype),
            view => view.to_string(),
        }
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

    /// A buffer that is a slice if it can be, and is otherwise copied a segment at a time.
    pub fn into_buffer(self) -> Box<dyn Buffer> {
        let Self { address, dtype, run, .. } = self;
        match self.cuda {
            Some((device, stream)) => {
                // SAFETY: the buffer is stored beside the span that owns its bytes, and is dropped before it.
                let buffer = unsafe { device.raw(dtype, address as u64, run / dtype.size(), stream) };
                Box::new(Owned(buffer, self))
            }
            None if self.is_slice() => Box::new(Aliased(Untyped(dtype, Slice(self)))),
            None => Box::new(self),
        }
    }

    /// Flips the signs that are stored negated, in bytes that start at `offset`.
    fn negate(&self, offset: usize, bytes: &mut [u8]) {
        if self.negated == 0 {
            return;
        }
        // A float's sign is the top bit of its last byte.
        let size = self.dtype.size();
        for index in (size - 1 - offset % size..bytes.len()).step_by(size) {
            let part = (offset + index) / size % 2;
            bytes[index] ^= (self.negated >> part & 1) << 7;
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
        let start = into.len();
        into.reserve(len);
        self.each_piece(offset as usize, len, |address, share| {
            // SAFETY: the piece is within this span.
            into.extend_from_slice(unsafe { bytes(address, share.len()) });
        })?;
        self.negate(offset as usize, &mut into[start..]);
        Ok(())
    }

    fn write(&mut self, offset: u64, from: &[u8]) -> Result<(), String> {
        if !self.is_writable {
            return Err("the array is read-only".into());
        }
        self.each_piece(offset as usize, from.len(), |address, share| {
            // SAFETY: the piece is within this span, which is writable.
            let piece = unsafe { bytes_mut(address, share.len()) };
            piece.copy_from_slice(&from[share.clone()]);
            self.negate(offset as usize + share.start, piece);
        })
    }

    fn regions(&mut self, into: &mut Vec<Region>) {
        into.push(self.region());
    }
}

fn region(address: usize, run: usize, axes: impl Iterator<Item = (usize, isize)>) -> Region {
    let axes = axes.map(|(length, stride)| (length as u64, stride as i64));
    Region::strided(Region::ADDRESS_SPACE, address as u64..(address + run) as u64, axes)
}

/// Whether two views of one storage share a byte. Each is an offset, the size of an element, and a layout.
#[pyfunction]
pub fn overlap(first: (usize, usize, Layout), second: (usize, usize, Layout)) -> bool {
    let [first, second] = [first, second]
        .map(|(offset, size, (lengths, strides))| region(offset, size, lengths.into_iter().zip(strides)));
    first.overlaps(&second)
}

/// The address of a numpy array's first element, and whether the array is writable. `__array_interface__` has
/// the same, but takes a fifth of a small call's time.
#[pyfunction]
pub fn locate(array: &Bound<PyAny>) -> PyResult<(usize, bool)> {
    let mut view = ffi::Py_buffer::new();
    // SAFETY: the object is alive, and a view that was filled in is released. No format is asked for, since
    // types such as bfloat16 have none.
    unsafe {
        if ffi::PyObject_GetBuffer(array.as_ptr(), &mut view, ffi::PyBUF_STRIDES) != 0 {
            return Err(PyErr::fetch(array.py()));
        }
        let located = (view.buf.expose_provenance(), view.readonly == 0);
        ffi::PyBuffer_Release(&mut view);
        Ok(located)
    }
}

/// The bytes of a contiguous span. Two calls in flight may hold the same ones, so no slice of them outlives
/// one loan.
struct Slice(Span);

impl Buffer for Slice {
    fn lend<'a>(&'a mut self, into: &mut Memories<'a>) -> Result<(), String> {
        let Span { address, run, is_writable, .. } = self.0;
        // SAFETY: the loan borrows the span that owns the bytes.
        into.push(unsafe {
            if is_writable {
                Memory::exclusive(bytes_mut(address, run))
            } else {
                Memory::shared(bytes(address, run))
            }
        });
        Ok(())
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
/// As for [`bytes`], and the span must be writable. Inputs that share its bytes have become snapshots, and
/// other calls that do are held until this one has ended.
unsafe fn bytes_mut(address: usize, len: usize) -> &'static mut [u8] {
    // SAFETY: see above.
    unsafe { std::slice::from_raw_parts_mut(std::ptr::with_exposed_provenance_mut(address.max(1)), len) }
}
