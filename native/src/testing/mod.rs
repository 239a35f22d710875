//! Runs a group inside one process, for `cargo test`.
//!
//! ```
//! use webccl::{Op, testing};
//!
//! let sums = testing::run(3, async |group| {
//!     let mut sum = [group.rank() as f32];
//!     group.all_reduce(&mut sum, Op::Sum).await.unwrap();
//!     sum[0]
//! });
//! assert_eq!(sums, [3.0; 3]);
//! ```

#[doc(hidden)]
pub mod samples;

use std::io::Write;
use std::panic::resume_unwind;

use crate::{Error, Group, Hub, HubSettings, Settings};

/// Runs `rank` as each of `size` ranks, on a thread each and over real loopback links, and returns what
/// they return, in the order of the ranks. A panic in one fails the others' calls, and is passed on.
/// A failure of the group that no call returned is a panic too.
pub fn run<T: Send>(size: usize, rank: impl AsyncFn(Group) -> T + Sync) -> Vec<T> {
    run_with(HubSettings::new(size), |_| {}, rank)
}

/// [`run`] with the hub's settings, and a function that adjusts each rank's.
pub fn run_with<T: Send>(
    hub: HubSettings,
    adjust: impl Fn(&mut Settings),
    rank: impl AsyncFn(Group) -> T + Sync,
) -> Vec<T> {
    let size = hub.size;
    let hub = Hub::start(hub).expect("the hub starts");
    let settings: Vec<_> = (0..size)
        .map(|rank| {
            let mut settings = Settings { rank: Some(rank), ..Settings::for_url(hub.url()) };
            adjust(&mut settings);
            settings
        })
        .collect();
    let run_rank = async |settings| {
        let group = Group::with_settings(settings).await.expect("the group forms");
        let driver = group.driver().clone();
        (rank(group).await, driver.close().await.is_some_and(|(_, was_seen)| was_seen))
    };
    let mut results: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = settings
            .into_iter()
            .map(|settings| scope.spawn(|| pollster::block_on(run_rank(settings))))
            .collect();
        threads.into_iter().map(|thread| thread.join()).collect()
    });

    // The panic that ended the group comes before those that followed from it.
    if let Some(Error::RankFailed { rank, .. }) = hub.failure()
        && results[rank].is_err()
    {
        results.swap(0, rank);
    }
    let (values, seen): (_, Vec<_>) =
        results.into_iter().map(|result| result.unwrap_or_else(|panic| resume_unwind(panic))).unzip();
    match hub.failure() {
        Some(error) if !seen.contains(&true) => panic!("no rank noticed that the group failed: {error}"),
        _ => values,
    }
}

/// A new device on the default adapter, which needs no display. Without one it calls [`skip`].
///
/// ```
/// use webccl::{Op, testing};
///
/// let Some(gpu) = testing::gpu() else { return };
/// let sums = testing::run(3, async |group| {
///     let buffer = gpu.upload(&[group.rank() as f32]);
///     group.all_reduce(gpu.slice::<f32>(&buffer, ..), Op::Sum).await.unwrap();
///     let mut sum = [0.0_f32];
///     group.broadcast_local(gpu.slice::<f32>(&buffer, ..), &mut sum).await.unwrap();
///     sum[0]
/// });
/// assert_eq!(sums, [3.0; 3]);
/// ```
#[cfg(feature = "gpu")]
pub fn gpu() -> Option<crate::Gpu> {
    // Some drivers crash when several threads load them at once, as parallel tests would.
    static OPENING: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let _alone = OPENING.lock();
    pollster::block_on(crate::Gpu::open()).inspect_err(|error| skip(&error.to_string())).ok()
}

/// Says why the running test cannot run, past the test harness's capture. Where the variable `CI` is set
/// it panics instead, so that a missing driver cannot pass for success.
pub fn skip(reason: &str) {
    let thread = std::thread::current();
    let line = format!("SKIPPED {}: {reason}", thread.name().unwrap_or("a test"));
    assert!(std::env::var_os("CI").is_none_or(|value| value.is_empty()), "{line}");
    writeln!(std::io::stderr(), "{line}").ok();
}
