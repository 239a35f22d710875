//! The settings of a hub's rules.

use std::time::Duration;

use crate::Rank;

/// How a hub runs its group.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HubConfig {
    /// The ranks that the group starts with.
    pub size: usize,
    /// Ranks below this are kept for those who claim them by number.
    pub reserved: usize,
    /// The rank, in the first epoch, in whose process the hub runs.
    pub inside: Option<Rank>,
    /// A rank that is silent for this long is lost. 15 s by default.
    pub timeout: Duration,
    /// A wait this long is worth a line on standard error. 30 s by default.
    pub patience: Duration,
    /// Whether ranks send spans for a trace.
    pub traces: bool,
}

impl HubConfig {
    /// The defaults for a group of `size`.
    pub fn new(size: usize) -> Self {
        Self {
            size,
            reserved: 0,
            inside: None,
            timeout: Duration::from_secs(15),
            patience: Duration::from_secs(30),
            traces: false,
        }
    }
}

impl Default for HubConfig {
    fn default() -> Self {
        Self::new(1)
    }
}
