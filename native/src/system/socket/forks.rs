//! A fork that runs no new program, such as a data loader's worker, would hold a rank's sockets open and so
//! hide the rank's death. Each fork lets go of them as it starts. Only Linux gives each socket an identity.

#![allow(unsafe_code, reason = "descriptors are known by number, in a handler that libc calls")]

use std::collections::BTreeMap;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::{Mutex, Once};

/// By descriptor. A number that has come to mean another file has another identity, so none is ever removed.
static SOCKETS: Mutex<BTreeMap<RawFd, (libc::dev_t, libc::ino_t)>> = Mutex::new(BTreeMap::new());

pub fn keep_from_forks(socket: &impl AsRawFd) {
    static HANDLER: Once = Once::new();
    // SAFETY: the handler neither allocates nor blocks.
    HANDLER.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(let_go)) });
    if let (Some(identity), Ok(mut sockets)) = (identify(socket.as_raw_fd()), SOCKETS.lock()) {
        sockets.insert(socket.as_raw_fd(), identity);
    }
}

fn identify(descriptor: RawFd) -> Option<(libc::dev_t, libc::ino_t)> {
    let mut status = MaybeUninit::uninit();
    // SAFETY: it is filled in on success.
    let status =
        unsafe { (libc::fstat(descriptor, status.as_mut_ptr()) == 0).then(|| status.assume_init()) }?;
    Some((status.st_dev, status.st_ino))
}

extern "C" fn let_go() {
    let Ok(sockets) = SOCKETS.try_lock() else { return };
    for (&descriptor, _) in
        sockets.iter().filter(|&(&descriptor, &known)| identify(descriptor) == Some(known))
    {
        // SAFETY: the descriptor stays open, for whatever owns it.
        unsafe {
            let nothing = libc::open(c"/dev/null".as_ptr(), libc::O_RDWR);
            libc::dup2(nothing, descriptor);
            libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
            libc::close(nothing);
        }
    }
}
