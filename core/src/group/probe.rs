//! Measures the links between machines, with ordinary calls, so that all ranks end with the same figures.
//!
//! The ports stand in a ring, and each is measured against both its neighbours. The better bandwidth is its
//! own, since the worse may be a neighbour's. The worse latency counts, or two distant sites would look near.

use std::time::Duration;

use futures::future::try_join_all;

use super::handle::{Group, Reading};
use crate::arithmetic::Op;
use crate::plan::{Measurement, port_leaders};
use crate::{Rank, Result};

const NAME: &str = "webccl probe";

/// Bytes each way in the first round and in the last. Each round has four times as many as the one before.
const FIRST: usize = 16 << 10;
const LAST: usize = 4 << 20;

/// A round this long is past any burst that a link allows.
const LONG_ENOUGH: Duration = Duration::from_millis(20);

/// No round starts after this long with one neighbour.
const TIME_LIMIT: Duration = Duration::from_millis(120);

const NEAR: Duration = Duration::from_millis(1);

/// The probe opens links, which takes seconds where a firewall stays silent.
const LEAST_DEADLINE: Duration = Duration::from_secs(10);

impl Group {
    /// Returns this rank's reading. Ports are measured again only if one has none from an earlier epoch.
    pub(crate) async fn probe(&self, earlier: Reading) -> Result<Reading> {
        let Some(leaders) = port_leaders(&self.formed.entries).filter(|_| self.preferences().measures) else {
            return Ok(earlier);
        };
        // In sub-groups, so that the caller's own calls still count from 1.
        let mut all = self.subgroup(NAME, self.members())?;
        all.deadline = self.deadline.map(|deadline| deadline.max(LEAST_DEADLINE));
        let mut readings = vec![earlier; self.size()];
        if self.formed.epoch > 1 {
            all.all_gather(readings.as_flattened_mut()).await?;
        }
        if leaders.iter().any(|&rank| readings[rank] == [0, 0]) {
            let ports: Vec<_> = (0..self.size()).filter(|&rank| leaders[rank] == rank).collect();
            readings[self.rank()] = all.measure_port(&ports).await?;
            all.all_gather(readings.as_flattened_mut()).await?;
        }
        let measurement = |&rank: &Rank| {
            let [latency, bandwidth] = readings[rank];
            Measurement { latency: Duration::from_nanos(latency), bandwidth }
        };
        let measurements: Vec<_> = leaders.iter().map(measurement).collect();
        self.driver.with_node(|node| node.learn(&measurements));
        Ok(readings[leaders[self.rank()]])
    }

    async fn measure_port(&self, ports: &[Rank]) -> Result<Reading> {
        let ends = |edge: usize| [ports[edge], ports[(edge + 1) % ports.len()]];
        let mut edges: Vec<_> = (0..ports.len() - usize::from(ports.len() == 2)).collect();
        edges.retain(|&edge| ends(edge).contains(&self.rank()));
        // Even edges go first, so that half of all edges are measured at once.
        edges.sort_by_key(|&edge| if edge == ports.len() - 1 { 2 } else { edge % 2 });
        let pairs = edges.iter().map(|&edge| self.subgroup(NAME, &ends(edge))).collect::<Result<Vec<_>>>()?;
        let latencies = try_join_all(pairs.iter().map(Self::measure_latency)).await?;
        let mut bandwidth = 0;
        for (pair, &latency) in pairs.iter().zip(&latencies) {
            bandwidth = bandwidth.max(pair.measure_bandwidth(latency).await?);
        }
        Ok([latencies.into_iter().max().unwrap_or_default().as_nanos() as u64, bandwidth])
    }

    /// A short one is measured at length, as a busy machine hides it for a while.
    async fn measure_latency(&self) -> Result<Duration> {
        let mut first = [self.least_latency(5).await?.as_nanos() as u64];
        self.all_reduce(&mut first, Op::Min).await?;
        let first = Duration::from_nanos(first[0]);
        Ok(if first < NEAR { first.min(self.least_latency(48).await?) } else { first })
    }

    /// Two barriers in a row take a round trip, however far apart the ranks start.
    async fn least_latency(&self, barriers: usize) -> Result<Duration> {
        let mut ends = vec![Duration::ZERO; barriers];
        for end in &mut ends {
            self.barrier().await?;
            *end = self.driver.now();
        }
        Ok(ends.windows(3).map(|ends| ends[2].saturating_sub(ends[0]) / 2).min().unwrap_or_default())
    }

    async fn measure_bandwidth(&self, latency: Duration) -> Result<u64> {
        self.barrier().await?;
        let (begun, mut len) = (self.driver.now(), FIRST);
        loop {
            let (mut bytes, start) = (vec![1_u8; 2 * len], self.driver.now());
            self.all_gather(&mut bytes).await?;
            let now = self.driver.now();
            // The last is what TCP's slow start may have added.
            let times = [now.saturating_sub(start + latency), now.saturating_sub(begun), 6 * latency];
            // In integers, so that all ranks stop together however their threads round.
            let mut nanoseconds = times.map(|time| time.as_nanos() as u64);
            self.all_reduce(&mut nanoseconds, Op::Max).await?;
            let [took, total, slow_start] = nanoseconds.map(Duration::from_nanos);
            if len == LAST || took > LONG_ENOUGH + slow_start || total > TIME_LIMIT {
                return Ok((len as u64 * 1_000_000_000 / nanoseconds[0].max(1)).max(1));
            }
            len *= 4;
        }
    }
}
