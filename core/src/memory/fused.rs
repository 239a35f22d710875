use std::ops::Range;

use super::{Buffer, Copied, DeviceMemory, Kind, Memories, Memory, Region};
use crate::arithmetic::DType;

/// A list of buffers that a call treats as one, so that many small ones cost about what a large one
/// does. They hold one type, and are all on the host or all on one GPU, except as an elastic group's state.
pub struct Fused<B> {
    parts: Vec<B>,
    /// Where each part ends, in bytes.
    ends: Vec<u64>,
    whole: Result<Whole, String>,
}

struct Whole {
    dtype: DType,
    device: Option<DeviceMemory>,
    shape: u64,
}

impl<B: Buffer> Fused<B> {
    /// Joins the buffers end to end, without copying.
    pub fn new(parts: impl IntoIterator<Item = B>) -> Self {
        let (mut parts, mut ends): (Vec<B>, _) = (parts.into_iter().collect(), Vec::new());
        let whole = join(&mut parts, &mut ends);
        Self { parts, ends, whole }
    }

    /// Gives the buffers back.
    pub fn into_parts(self) -> Vec<B> {
        self.parts
    }

    /// Visits the parts that hold `len` bytes from `offset`, with the offset into each and its share.
    fn each_part(
        &mut self,
        offset: u64,
        len: usize,
        mut visit: impl FnMut(&mut Memory, u64, Range<usize>) -> Result<(), String>,
    ) -> Result<(), String> {
        let (mut index, mut done) = (self.ends.partition_point(|&end| end <= offset), 0);
        while done < len {
            let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
            let end = (self.ends[index] - offset).min(len as u64) as usize;
            visit(&mut single(&mut self.parts[index])?, offset + done as u64 - start, done..end)?;
            (index, done) = (index + 1, end);
        }
        Ok(())
    }
}

fn single(part: &mut impl Buffer) -> Result<Memory<'_>, String> {
    let mut memories = Memories::new();
    part.lend(&mut memories)?;
    memories.pop().filter(|_| memories.is_empty()).ok_or_else(|| "a list cannot hold replicas".into())
}

fn join(parts: &mut [impl Buffer], ends: &mut Vec<u64>) -> Result<Whole, String> {
    let first = single(parts.first_mut().ok_or("the list of buffers is empty")?)?;
    let (dtype, mut device) = (first.dtype, first.on_device().map(DeviceMemory::emptied));
    for (index, part) in parts.iter_mut().enumerate() {
        let memory = single(part).map_err(|cause| format!("buffer {index} of the list: {cause}"))?;
        if memory.dtype != dtype {
            return Err(format!(
                "buffer {index} of the list holds {}, but the first holds {dtype}",
                memory.dtype
            ));
        }
        match (&mut device, &memory.kind) {
            (_, Kind::Shared(_)) => return Err(format!("buffer {index} of the list is read-only")),
            (Some(whole), Kind::Device(part)) if whole.shares_device(part) => whole.append(part),
            (None, Kind::Exclusive(_) | Kind::Copied(_)) => {}
            _ => return Err(format!("buffer {index} of the list is not on the same device as the first")),
        }
        ends.push(ends.last().unwrap_or(&0) + memory.len * dtype.size() as u64);
    }
    Ok(Whole {
        dtype,
        device,
        shape: if ends.len() > 1 { crate::fingerprint(ends.iter().copied()) } else { 0 },
    })
}

impl<B: Buffer> Buffer for Fused<B> {
    fn lend<'a>(&'a mut self, into: &mut Memories<'a>) -> Result<(), String> {
        let &Whole { dtype, shape, .. } = self.whole.as_ref().map_err(String::clone)?;
        let len = self.ends.last().unwrap_or(&0) / dtype.size() as u64;
        let kind = match self {
            Self { whole: Ok(Whole { device: Some(device), .. }), .. } => Kind::Device(device),
            _ => Kind::Copied(self),
        };
        into.push(Memory { shape, ..Memory::new(dtype, len, kind) });
        Ok(())
    }

    fn parts(&mut self) -> Option<Vec<&mut dyn Buffer>> {
        Some(self.parts.iter_mut().map(|part| part as _).collect())
    }
}

impl<B: Buffer> Copied for Fused<B> {
    fn read(&mut self, offset: u64, len: usize, into: &mut Vec<u8>) -> Result<(), String> {
        self.each_part(offset, len, |part, offset, share| part.read(offset, share.len(), into))
    }

    fn write(&mut self, offset: u64, bytes: &[u8]) -> Result<(), String> {
        self.each_part(offset, bytes.len(), |part, offset, share| part.write(offset, &bytes[share]))
    }

    fn regions(&mut self, into: &mut Vec<Region>) {
        into.extend(self.parts.iter_mut().flat_map(single).flat_map(|mut part| part.regions()));
    }
}
