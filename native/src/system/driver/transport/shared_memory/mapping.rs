//! The memory of one link. It has no name in any file system, so it goes with the last process that maps it,
//! and only processes of the same user can open it.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use memmap2::{MmapOptions, MmapRaw};

use super::copy::Copier;

/// The bytes of a cache line.
pub const LINE: usize = 64;

/// The bytes before a ring's records.
pub const PREAMBLE: usize = 4096;

/// Two rings, of which the maker writes the first.
pub struct Mapping {
    map: MmapRaw,
    is_maker: bool,
}

/// How another process finds a mapping, while this is kept.
pub struct Offer {
    pub text: String,
    _file: File,
}

impl Mapping {
    /// With rings of `capacity` bytes.
    pub fn make(capacity: usize) -> io::Result<(Self, Offer)> {
        let (file, text) = system::make(2 * (PREAMBLE + capacity) as u64)?;
        Ok((Self::map(&file, true)?, Offer { text, _file: file }))
    }

    pub fn open(offer: &str) -> io::Result<Self> {
        Self::map(&system::open(offer)?, false)
    }

    fn map(file: &File, is_maker: bool) -> io::Result<Self> {
        let len = file.metadata()?.len();
        let capacity = (len / 2).saturating_sub(PREAMBLE as u64);
        if !capacity.is_power_of_two() || !(PREAMBLE as u64..=1 << 20).contains(&capacity) || len % 2 != 0 {
            return Err(io::Error::other("it has the wrong size"));
        }
        Ok(Self { map: MmapOptions::new().len(len as usize).map_raw(file)?, is_maker })
    }

    /// The memory of the ring to write to, and of the one to read from.
    pub fn split(self) -> (RingMemory, RingMemory) {
        let (half, map) = (self.map.len() / 2, Arc::new(self.map));
        let [first, second] = [0, half].map(|start| RingMemory {
            base: map.as_mut_ptr().wrapping_add(start),
            capacity: half - PREAMBLE,
            copier: Copier::default(),
            _map: map.clone(),
        });
        if self.is_maker { (first, second) } else { (second, first) }
    }
}

/// One ring's half of a mapping, which stays mapped while this lives. Offsets count from the start of the preamble.
pub struct RingMemory {
    /// Page-aligned. It points into `_map`, whose size is sealed.
    base: *mut u8,
    capacity: usize,
    copier: Copier,
    _map: Arc<MmapRaw>,
}

#[allow(unsafe_code)]
// SAFETY: the pointer is into a mapping that moves with it, and that belongs to no thread.
unsafe impl Send for RingMemory {}

#[allow(unsafe_code, reason = "the memory is shared with another process")]
impl RingMemory {
    /// The bytes after the preamble, which are a power of two.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// The first word of the line at `offset`.
    pub fn word(&self, offset: usize) -> &AtomicU64 {
        assert!(offset.is_multiple_of(LINE) && offset < PREAMBLE + self.capacity);
        // SAFETY: it is aligned and within the mapping. Whoever calls `write` or `read` keeps those apart from this.
        unsafe { AtomicU64::from_ptr(self.base.add(offset).cast()) }
    }

    /// Writes one part after the other.
    ///
    /// # Safety
    /// The bytes must lie within this memory, and the other process must not use them meanwhile.
    pub unsafe fn write(&mut self, offset: usize, [first, second]: [&[u8]; 2]) {
        // SAFETY: the caller promises it.
        let target =
            unsafe { std::slice::from_raw_parts_mut(self.base.add(offset), first.len() + second.len()) };
        let (for_first, for_second) = target.split_at_mut(first.len());
        // The reader polls the first line, so that is written last.
        self.copier.copy(second, for_second);
        for_first.copy_from_slice(first);
    }

    /// Shows `read` some bytes where they lie.
    ///
    /// # Safety
    /// The bytes must lie within this memory, and the other process must not change them meanwhile.
    pub unsafe fn read(&self, offset: usize, len: usize, read: impl FnOnce(&[u8])) {
        // SAFETY: the caller promises it.
        read(unsafe { std::slice::from_raw_parts(self.base.add(offset), len) });
    }
}

#[cfg(target_os = "linux")]
mod system {
    use std::fs::{File, Permissions};
    use std::io;
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::{MetadataExt, PermissionsExt};

    use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, fcntl_get_seals, memfd_create};

    pub fn make(len: u64) -> io::Result<(File, String)> {
        let name = format!("webccl-{}", hex::encode(crate::system::socket::random()));
        let file = File::from(memfd_create(&name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
        file.set_permissions(Permissions::from_mode(0o600))?;
        file.set_len(len)?;
        // Were it to shrink, touching it would kill the process.
        fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        let offer = format!("{}/fd/{} {name}", std::process::id(), file.as_raw_fd());
        Ok((file, offer))
    }

    pub fn open(offer: &str) -> io::Result<File> {
        let (place, name) = offer.split_once(' ').unwrap_or_default();
        let path = format!("/proc/{place}");
        // In another container, the same numbers mean another process's file.
        if std::fs::read_link(&path)?.to_str() != Some(&format!("/memfd:{name} (deleted)")) {
            return Err(io::ErrorKind::NotFound.into());
        }
        let file = File::options().read(true).write(true).open(path)?;
        let is_own = file.metadata()?.uid() == rustix::process::geteuid().as_raw();
        if is_own && fcntl_get_seals(&file)?.contains(SealFlags::SHRINK) {
            Ok(file)
        } else {
            Err(io::ErrorKind::PermissionDenied.into())
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::fs::File;
    use std::io;

    pub fn make(_: u64) -> io::Result<(File, String)> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn open(_: &str) -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
