//! What ranks agree on when their group forms, so that they plan alike.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::algorithms::Algorithm;

/// The largest segment, in bytes on the wire.
pub(crate) const MAX_SEGMENT: u32 = 512 << 10;

/// How fast a rank and its links are. Start from [`Figures::new`] or a constant, and set the fields that differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Figures {
    /// From a message's last byte leaving to its arrival.
    pub latency: Duration,
    /// What each message adds to its sender's time.
    pub overhead: Duration,
    /// Bytes a second that a rank can send, while receiving as many.
    pub bandwidth: u64,
    /// Bytes a second that the host kernels take from one source.
    pub kernel_rate: u64,
    /// One wait for the GPU, for a rank that keeps its buffers there.
    pub gpu_wait: Duration,
}

impl Figures {
    /// Native ranks that share memory. Reducing out of it costs little more than copying out of it.
    pub const SHARED: Self = Self {
        latency: Duration::from_nanos(500),
        overhead: Duration::from_nanos(500),
        bandwidth: 6_000_000_000,
        kernel_rate: 60_000_000_000,
        ..Self::LOOPBACK
    };

    /// Native ranks on one machine, over WebSocket.
    pub const LOOPBACK: Self = Self {
        latency: Duration::from_micros(5),
        overhead: Duration::from_micros(5),
        bandwidth: 3_000_000_000,
        kernel_rate: 10_000_000_000,
        gpu_wait: Duration::ZERO,
    };

    /// A browser tab.
    pub const BROWSER: Self = Self {
        latency: Duration::from_micros(500),
        overhead: Duration::from_micros(50),
        bandwidth: 300_000_000,
        kernel_rate: 4_000_000_000,
        gpu_wait: Duration::from_micros(400),
    };

    /// A link with this latency and bandwidth, between ranks that are otherwise like [`Figures::LOOPBACK`].
    pub const fn new(latency: Duration, bandwidth: u64) -> Self {
        Self { latency, bandwidth, ..Self::LOOPBACK }
    }

    pub(crate) fn worst(self, other: Self) -> Self {
        Self {
            latency: self.latency.max(other.latency),
            overhead: self.overhead.max(other.overhead),
            bandwidth: self.bandwidth.min(other.bandwidth),
            kernel_rate: self.kernel_rate.min(other.kernel_rate),
            gpu_wait: self.gpu_wait.max(other.gpu_wait),
        }
    }
}

/// What a rank wants of the planner. What one rank sets holds for the whole group.
///
/// ```
/// use webccl::{Algorithm, HubSettings, Op, Settings, testing};
///
/// let force_ring = |settings: &mut Settings| settings.preferences.algorithm = Some(Algorithm::Ring);
/// testing::run_with(HubSettings::new(3), force_ring, async |group| {
///     let stats = group.all_reduce(&mut [1.0_f32; 12], Op::Sum).await.unwrap();
///     assert_eq!(stats.algorithm, Algorithm::Ring);
/// });
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Preferences {
    /// Forces an algorithm, for every collective that has one of this name.
    pub algorithm: Option<Algorithm>,
    /// Forces the number of rings that `ring` uses.
    pub channels: Option<u8>,
    /// Makes the schedule, and so the result's bits, depend on the call and the group's size alone.
    pub reproducible: bool,
    /// The largest segment, in bytes. At most 512 KiB is used.
    pub max_segment: u32,
    /// The speeds to plan for, in place of measured ones. The worst of the ranks' hold.
    pub figures: Figures,
    /// Whether links between machines are measured when the group forms. Changing `figures` turns it off.
    pub measures: bool,
    /// Whether native ranks on one machine may link through shared memory.
    pub shares_memory: bool,
}

impl Default for Preferences {
    fn default() -> Self {
        Self {
            algorithm: None,
            channels: None,
            reproducible: false,
            max_segment: MAX_SEGMENT,
            figures: Figures::LOOPBACK,
            measures: true,
            shares_memory: true,
        }
    }
}

impl Preferences {
    /// What suits both ranks, or why nothing does.
    pub(crate) fn merge(self, other: Self) -> Result<Self, String> {
        fn either<T: PartialEq + std::fmt::Display>(
            what: &str,
            one: Option<T>,
            other: Option<T>,
        ) -> Result<Option<T>, String> {
            match (one, other) {
                (Some(one), Some(other)) if one != other => {
                    Err(format!("ranks force different {what}: {one} and {other}"))
                }
                (one, other) => Ok(one.or(other)),
            }
        }
        Ok(Self {
            algorithm: either("algorithms", self.algorithm, other.algorithm)?,
            channels: either("numbers of channels", self.channels, other.channels)?,
            reproducible: self.reproducible || other.reproducible,
            max_segment: self.max_segment.min(other.max_segment),
            figures: self.figures.worst(other.figures),
            measures: self.measures && other.measures,
            shares_memory: self.shares_memory && other.shares_memory,
        })
    }
}
