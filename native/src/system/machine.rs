//! Which machine this is, and its time.

use std::sync::Arc;
use std::time::{Instant, UNIX_EPOCH};

use webccl_core::Clock;

pub fn clock() -> Clock {
    let (origin, started) = (UNIX_EPOCH.elapsed().unwrap_or_default(), Instant::now());
    Arc::new(move || origin + started.elapsed())
}

pub fn name() -> String {
    gethostname::gethostname().to_string_lossy().into()
}

/// The same for processes that share a loopback. Names alone are often the same on different machines,
/// and in containers on one.
pub fn identity() -> String {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let network = std::fs::read_link("/proc/self/ns/net").unwrap_or_default();
    format!("{} {} {}", name(), boot.trim(), network.display())
}
