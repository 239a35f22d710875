//! The limit on a process's open files, which sockets count against.

use std::io;

/// Raises the soft limit, as far as the hard one allows, to what a hub or a rank of this many may need.
pub fn make_room(ranks: usize) {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let wanted = (256 + 4 * ranks as u64).min(maximum.unwrap_or(u64::MAX));
        if current.is_some_and(|current| current < wanted) {
            setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum }).ok();
        }
    }
    #[cfg(not(unix))]
    let _ = ranks;
}

/// Whether an error means that the limit has been reached.
pub fn are_used_up(error: &io::Error) -> bool {
    #[cfg(unix)]
    return rustix::io::Errno::from_io_error(error) == Some(rustix::io::Errno::MFILE);
    // Windows calls it WSAEMFILE.
    #[cfg(not(unix))]
    return error.raw_os_error() == Some(10024);
}

/// What to tell the user then.
pub const USED_UP: &str = "it has too many open files; raise the limit with `ulimit -n`";
