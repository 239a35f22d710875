use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use bytemuck::TransparentWrapper;
use webccl_core::{Driver, group};

#[cfg(doc)]
use crate::Buffer;
use crate::{Rank, Result, Settings};

/// The ranks that call collectives together, as one of them sees it.
///
/// ```
/// use webccl::{Group, Op};
///
/// # pollster::block_on(async {
/// let group = Group::from_env().await?;
/// let mut values = [1.0_f32, 2.0, 3.0];
/// group.all_reduce(&mut values, Op::Avg).await?;
/// group.close().await
/// # }).unwrap();
/// ```
///
/// The collectives are listed below, under [Methods from `Deref`](#deref-methods-Group).
///
/// A call's `buffers` are one [`Buffer`], to work in place, or an `(input, output)` pair. Where a
/// collective has a share for each rank, a buffer in place is the whole, and this rank's share lies at
/// its place in it. Even shares differ by one element at most, the longer ones first.
///
/// Dropping the last handle to a group closes it as [`Group::close`] does, blocking the thread, and
/// prints a failure that no call has returned.
#[derive(Clone, TransparentWrapper)]
#[repr(transparent)]
pub struct Group(group::Group);

/// The survivors of a failure: their new `group`, and in `ranks` each old rank's new one.
pub type Recovered = group::Recovered<Group>;

impl Group {
    /// Joins the group that the environment names, or with nothing set, makes a group of one.
    pub async fn from_env() -> Result<Self> {
        Self::with_settings(Settings::from_env()?).await
    }

    /// Joins the group of the hub at `url`, as any free rank.
    pub async fn join(url: &str) -> Result<Self> {
        Self::with_settings(Settings::for_url(url)).await
    }

    /// Joins a group, and waits until all its ranks have.
    pub async fn with_settings(settings: Settings) -> Result<Self> {
        let deadline = settings.deadline;
        Self::on(settings.start(None)?, deadline).await
    }

    /// The group of a driver's node, once it has formed. The simulator's ranks join this way.
    #[doc(hidden)]
    pub async fn on(driver: Arc<dyn Driver>, deadline: Option<Duration>) -> Result<Self> {
        group::Group::on(driver, deadline).await.map(Self)
    }

    /// Sets the deadline of this handle's calls that name none of their own. Its later sub-groups inherit it.
    pub fn set_deadline(&mut self, deadline: Option<Duration>) {
        self.0.set_deadline(deadline);
    }

    /// A collective that gives each rank the sub-group of those with its `colour`, ordered by `key` and
    /// then by rank. Sub-groups share the group's links, and a failure in one ends them all.
    pub async fn split(&self, colour: i64, key: i64) -> Result<Self> {
        self.0.split(colour, key).await.map(Self)
    }

    /// The sub-group of `ranks`, in that order. Only they call this, and nothing is sent. They must all give
    /// the same `name`: equal names and ranks make the same sub-group.
    pub fn subgroup(&self, name: &str, ranks: &[Rank]) -> Result<Self> {
        self.0.subgroup(name, ranks).map(Self)
    }

    /// After a failure, waits until each rank that is still alive has called this or closed, and gives
    /// those who called it one new group. This handle and its sub-groups refuse all calls from then on.
    ///
    /// Ranks may differ on whether their last calls ended, so start again from something that all have.
    pub async fn recover(&self) -> Result<Recovered> {
        Ok(self.0.recover().await?.map(Self))
    }

    /// Leaves, once this rank's background calls have ended and the other ranks have finished the calls
    /// that it took part in. Returns the group's failure, if it has one. On a sub-group it only drops
    /// the handle.
    pub async fn close(self) -> Result<()> {
        self.0.close().await
    }
}

/// The calls are the same on every platform, and so are defined in `webccl-core`.
impl Deref for Group {
    type Target = group::Group;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
