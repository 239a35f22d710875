//! The memory of one link. It has no name in any file system, so it goes with the last process that maps it,
//! and only processes of the same user can open it.

use std::fs::File;
use std::io;

use memmap2::{MmapOptions, MmapRaw};

use super::ring::{PREAMBLE, Ring};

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

    /// The ring to write to, and the one to read from.
    ///
    /// # Safety
    /// They must not outlive the mapping, and must be taken once.
    #[allow(unsafe_code)]
    pub unsafe fn rings(&self) -> [Ring; 2] {
        let half = self.map.len() / 2;
        // SAFETY: `map` has checked the size, which is sealed.
        [!self.is_maker, self.is_maker].map(|is_second| unsafe {
            Ring::new(self.map.as_mut_ptr().add(usize::from(is_second) * half), half - PREAMBLE)
        })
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
