//! The secret that ranks share when no launcher hands them one.

use std::io::{self, Write};
use std::path::Path;

use crate::system::{launchers, socket};
use crate::{Error, Result};

/// `WEBCCL_TOKEN`, or else the user's own. Without a home folder, ranks that are all on this machine
/// still have a place to keep one.
pub fn find(is_one_machine: bool) -> Result<String> {
    if let Some(token) = launchers::text("WEBCCL_TOKEN") {
        return Ok(token);
    }
    let mut token = at_home();
    if is_one_machine {
        token = token.or_else(|first| {
            on_this_machine().map_err(|second| io::Error::other(format!("{first}, and {second}")))
        });
    }
    token.map_err(|error| Error::Setup(format!("cannot keep a token file ({error}); set WEBCCL_TOKEN")))
}

fn at_home() -> io::Result<String> {
    let settings = dirs::config_dir().ok_or_else(|| io::Error::other("there is no home folder"))?;
    let folder = settings.join("webccl");
    std::fs::create_dir_all(&folder).and_then(|()| read_or_make(&folder)).map_err(about(&folder))
}

#[cfg(unix)]
fn on_this_machine() -> io::Result<String> {
    use std::os::unix::fs::{DirBuilderExt, MetadataExt};

    let user = rustix::process::geteuid().as_raw();
    let open = |folder: &Path| {
        unless_it_exists(std::fs::DirBuilder::new().mode(0o700).create(folder))?;
        // Anybody could have made this name first, to plant a token or to read ours.
        let found = folder.symlink_metadata()?;
        if !found.is_dir() || found.uid() != user || found.mode() & 0o077 != 0 {
            return Err(io::Error::other("it is not this user's private folder"));
        }
        read_or_make(folder)
    };
    let inside = |parent: &Path| {
        let folder = parent.join(format!("webccl-{user}"));
        open(&folder).map_err(about(&folder))
    };
    match dirs::runtime_dir().and_then(|parent| inside(&parent).ok()) {
        Some(token) => Ok(token),
        // In a read-only container, only shared memory can be written.
        None => inside(&std::env::temp_dir()).or_else(|error| match error.kind() {
            io::ErrorKind::ReadOnlyFilesystem => inside(Path::new("/dev/shm")),
            _ => Err(error),
        }),
    }
}

/// Here each user has a temporary folder of their own.
#[cfg(not(unix))]
fn on_this_machine() -> io::Result<String> {
    let folder = std::env::temp_dir().join("webccl");
    std::fs::create_dir_all(&folder).and_then(|()| read_or_make(&folder)).map_err(about(&folder))
}

/// The token in a folder, which the first rank to need it makes.
fn read_or_make(folder: &Path) -> io::Result<String> {
    let path = folder.join("token");
    if !path.exists() {
        // Temporary files are private, and appear under their name whole or not at all.
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(hex::encode(socket::random()).as_bytes())?;
        unless_it_exists(file.persist_noclobber(&path).map(drop).map_err(|failure| failure.error))?;
    }
    let token = std::fs::read_to_string(&path)?.trim().to_owned();
    if token.is_empty() { Err(io::Error::other("its token file is empty")) } else { Ok(token) }
}

/// Another rank may have been quicker to make the same thing.
fn unless_it_exists(made: io::Result<()>) -> io::Result<()> {
    made.or_else(|error| if error.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })
}

fn about(folder: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", folder.display()))
}
