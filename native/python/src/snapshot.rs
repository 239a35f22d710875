//! A private copy of an array that its own call overwrites.

use std::sync::Arc;

use parking_lot::Mutex;
use webccl::{Buffer, DType};
use webccl_core::memory::{Copied, Memories, Memory, Region};

use crate::span::Span;

/// The copy is taken when the call's turn has come, so that it holds the results of earlier calls. Until then
/// reads go to the original, which is never written. Clones share the copy.
#[derive(Clone)]
pub struct Snapshot(Arc<Mutex<Contents>>);

struct Contents {
    original: Span,
    copy: Option<Vec<u8>>,
}

impl Contents {
    fn copy(&mut self) -> Result<&mut Vec<u8>, String> {
        let copy = match self.copy.take() {
            Some(copy) => copy,
            None => {
                let (mut copy, len) = (Vec::new(), self.original.bytes());
                copy.try_reserve_exact(len).map_err(|_| format!("there is no memory to copy {len} bytes"))?;
                self.original.read(0, len, &mut copy)?;
                copy
            }
        };
        Ok(self.copy.insert(copy))
    }
}

impl Snapshot {
    pub fn of(original: Span) -> Self {
        Self(Arc::new(Mutex::new(Contents { original, copy: None })))
    }

    /// Takes the copy, unless it has been taken.
    pub fn take(&self) -> Result<(), String> {
        self.0.lock().copy().map(drop)
    }

    pub fn original(&self) -> Region {
        self.0.lock().original.region()
    }

    fn elements(&self) -> (DType, u64) {
        let original = &self.0.lock().original;
        (original.dtype, (original.bytes() / original.dtype.size()) as u64)
    }
}

impl Buffer for Snapshot {
    fn lend<'a>(&'a mut self, into: &mut Memories<'a>) -> Result<(), String> {
        let (dtype, len) = self.elements();
        into.push(Memory::copied(dtype, len, self));
        Ok(())
    }
}

impl Copied for Snapshot {
    fn read(&mut self, offset: u64, len: usize, into: &mut Vec<u8>) -> Result<(), String> {
        match &mut *self.0.lock() {
            Contents { copy: Some(copy), .. } => into.extend_from_slice(&copy[offset as usize..][..len]),
            Contents { original, .. } => original.read(offset, len, into)?,
        }
        Ok(())
    }

    fn write(&mut self, offset: u64, bytes: &[u8]) -> Result<(), String> {
        self.0.lock().copy()?[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn regions(&mut self, _: &mut Vec<Region>) {}
}
