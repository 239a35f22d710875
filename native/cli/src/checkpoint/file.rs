//! Reads a tensor file as little-endian elements in C order, and writes results in that file's own layout.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use atomic_write_file::AtomicWriteFile;
use serde::{Deserialize, Serialize};
use webccl::DType;

use super::{npy, safetensors};

/// One tensor of a file.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub dtype: DType,
    pub shape: Vec<u64>,
    /// Where it lies in the file.
    #[serde(skip)]
    pub bytes: Range<u64>,
}

impl Entry {
    pub fn len(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }
}

#[derive(Clone, Default)]
pub struct Layout {
    pub extension: &'static str,
    /// The tensors follow the header without gaps.
    pub header_len: u64,
    pub entries: BTreeMap<String, Entry>,
    /// The size of the elements, if their bytes are reversed.
    pub big_endian: Option<usize>,
    /// The file's one tensor, if its first index varies fastest.
    pub fortran: Option<Entry>,
}

impl Layout {
    fn swap_bytes(&self, bytes: &mut [u8]) {
        if let Some(size) = self.big_endian {
            bytes.chunks_exact_mut(size).for_each(<[u8]>::reverse);
        }
    }
}

pub struct Input {
    pub layout: Layout,
    file: File,
    header: Vec<u8>,
    /// A tensor in Fortran order cannot be streamed, so this holds the whole of it in C order.
    reordered: Option<Vec<u8>>,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        let mut file = File::open(path)?;
        let (len, mut start) = (file.metadata()?.len(), Vec::new());
        (&mut file).take(8).read_to_end(&mut start)?;
        file.rewind()?;
        let layout = if start.starts_with(npy::MAGIC) {
            npy::layout(&mut file)?
        } else {
            safetensors::layout(&mut file, len)?
        };

        let cut = layout
            .entries
            .iter()
            .filter(|(_, entry)| entry.bytes.end > len)
            .min_by_key(|(_, entry)| entry.bytes.end);
        let end = layout.entries.values().map(|entry| entry.bytes.end).max().unwrap_or(layout.header_len);
        if let Some((name, _)) = cut {
            bail!("it is cut short in tensor {name:?}: it has {len} of {end} bytes");
        }
        ensure!(len == end, "it has {} bytes after its last tensor, which would be lost", len - end);

        let mut header = vec![0; layout.header_len as usize];
        file.rewind()?;
        file.read_exact(&mut header)?;
        let mut reordered = None;
        if let Some(entry) = &layout.fortran {
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)?;
            ensure!(bytes.len() as u64 == entry.len(), "it changed while it was being read");
            reordered = Some(npy::reverse_axes(&bytes, entry.shape.iter().rev(), entry.dtype.size()));
        }
        Ok(Self { layout, file, header, reordered })
    }

    /// Reads the ranges end to end.
    pub fn read(&mut self, ranges: &[Range<u64>], into: &mut [u8]) -> Result<()> {
        let mut rest = &mut *into;
        for range in ranges {
            let part;
            (part, rest) = rest.split_at_mut((range.end - range.start) as usize);
            if let Some(whole) = &self.reordered {
                part.copy_from_slice(&whole[(range.start - self.layout.header_len) as usize..][..part.len()]);
            } else {
                self.file.seek(SeekFrom::Start(range.start))?;
                self.file.read_exact(part)?;
            }
        }
        self.layout.swap_bytes(into);
        Ok(())
    }
}

/// A file that takes its path's place only when it is committed.
pub struct Output {
    layout: Layout,
    file: AtomicWriteFile,
    /// The results in C order, for a tensor in Fortran order. They come from front to back.
    unordered: Vec<u8>,
}

impl Output {
    /// Starts a file with the input's header, and so its names, shapes and metadata.
    pub fn create(path: &Path, like: &Input) -> Result<Self> {
        let ours = like.layout.extension;
        let is_other = |format: &&str| {
            *format != ours && path.extension().is_some_and(|named| named.eq_ignore_ascii_case(format))
        };
        if let Some(other) = ["npy", "safetensors"].into_iter().find(is_other) {
            bail!("the output keeps the input's format, which is .{ours} and not .{other}");
        }
        ensure!(!path.to_string_lossy().ends_with(std::path::is_separator), "it names a folder");
        // An existing output is treated as `cp` would: through links, and not against its permissions.
        let path = if path.symlink_metadata().is_ok() { path.canonicalize()? } else { path.into() };
        if let Ok(existing) = path.metadata() {
            ensure!(existing.is_file(), "it is not a regular file");
            File::options().write(true).open(&path)?;
        }
        let mut file = AtomicWriteFile::open(path)?;
        file.write_all(&like.header)?;
        Ok(Self { layout: like.layout.clone(), file, unordered: Vec::new() })
    }

    /// Writes `bytes` over the ranges, and leaves them unspecified.
    pub fn write(&mut self, ranges: &[Range<u64>], bytes: &mut [u8]) -> Result<()> {
        self.layout.swap_bytes(bytes);
        if self.layout.fortran.is_some() {
            self.unordered.extend_from_slice(bytes);
            return Ok(());
        }
        let mut rest = &*bytes;
        for range in ranges {
            let part;
            (part, rest) = rest.split_at((range.end - range.start) as usize);
            self.file.seek(SeekFrom::Start(range.start))?;
            self.file.write_all(part)?;
        }
        Ok(())
    }

    /// Gets all of it onto the disk, so that committing has little left to fail at.
    pub fn finish(&mut self) -> Result<()> {
        if let Some(entry) = &self.layout.fortran {
            self.file.write_all(&npy::reverse_axes(
                &self.unordered,
                entry.shape.iter(),
                entry.dtype.size(),
            ))?;
        }
        Ok(self.file.sync_all()?)
    }

    pub fn commit(self) -> Result<()> {
        Ok(self.file.commit()?)
    }
}
