//! The unit in which ranks and the hub count time, and the periods on which both sides rely.

use std::time::Duration;

/// Drivers call `tick` this often. Time is counted in ticks, so that a process which was suspended does
/// not wake up to declare all others dead.
pub const TICK: Duration = Duration::from_millis(250);

/// Ticks that the hub gets to find out which ranks made a call miss its deadline.
pub(crate) const INQUIRY: u32 = 6;

/// A waiting rank tells the hub that it is blocked once nothing has moved for this many ticks.
pub(crate) const BLOCKED: u32 = 8;

/// A rank that stays blocked repeats its report after this many ticks.
pub(crate) const BLOCKED_PERIOD: u32 = 4;

/// The whole ticks in a duration.
pub(crate) fn ticks(duration: Duration) -> u32 {
    u32::try_from(duration.as_millis() / TICK.as_millis()).unwrap_or(u32::MAX)
}

/// The ticks after which a deadline has surely passed. That is one more than it lasts, as the first tick
/// may come at once.
pub(crate) fn ticks_past(deadline: Duration) -> u32 {
    ticks(deadline.saturating_add(TICK - Duration::from_millis(1))).saturating_add(1)
}

/// Whether a silent peer counts as lost. It does one tick early, so that all ranks know within `timeout`.
pub(crate) fn is_overdue(silent_ticks: u32, timeout: Duration) -> bool {
    silent_ticks >= ticks(timeout).saturating_sub(1).max(3)
}

/// Whether a wait of this many ticks gets a line on standard error: at `patience`, and whenever that has doubled.
pub(crate) fn is_worth_a_line(waited: u32, patience: Duration) -> bool {
    let first = ticks(patience).max(1);
    waited.is_multiple_of(first) && (waited / first).is_power_of_two()
}
