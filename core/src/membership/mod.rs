//! Who is in the group, who is alive, and who is to blame. Only the [`Hub`] decides.

mod hub;
mod survey;

use std::time::Duration;

pub use hub::{Hub, HubConfig, Seat};

/// Drivers call `tick` this often. Time is counted in ticks, so that a process which was suspended does
/// not wake up to declare all others dead.
pub const TICK: Duration = Duration::from_millis(250);

/// The whole ticks in a duration.
pub(crate) fn ticks(duration: Duration) -> u32 {
    u32::try_from(duration.as_millis() / TICK.as_millis()).unwrap_or(u32::MAX)
}

/// Ticks after which a deadline has surely passed, since the first may come at once.
pub(crate) fn ticks_past(deadline: Duration) -> u32 {
    ticks(deadline.saturating_add(TICK - Duration::from_millis(1))).saturating_add(1)
}

/// Ticks that the hub gets to name those who made a call miss its deadline.
pub(crate) const INQUIRY: u32 = 6;

/// Whether silence for this many ticks has to be reported for it to be known within `timeout`.
pub(crate) fn is_overdue(silent_ticks: u32, timeout: Duration) -> bool {
    silent_ticks >= ticks(timeout).saturating_sub(1).max(3)
}

/// Ticks for which nothing has moved when a waiting rank first tells the hub, and between its reports.
pub(crate) const BLOCKED: u32 = 8;
pub(crate) const BLOCKED_PERIOD: u32 = 4;

/// Whether a wait of this many ticks gets a line on standard error: at `patience`, and whenever that has doubled.
pub(crate) fn is_worth_a_line(waited: u32, patience: Duration) -> bool {
    let first = ticks(patience).max(1);
    waited.is_multiple_of(first) && (waited / first).is_power_of_two()
}
