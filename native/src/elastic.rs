use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use bytemuck::TransparentWrapper;
use webccl_core::{Driver, group};

use crate::{Group, Result, Settings};

/// A group that goes on while members join, leave and fail.
///
/// ```
/// use webccl::{Elastic, Op};
///
/// # pollster::block_on(async {
/// let mut group = Elastic::from_env(1).await?;
/// let mut weights = [0.0_f32; 4];
/// while group.steps() < 100 {
///     group.sync(&mut weights).await?; // admits newcomers, and brings them the weights
///     let mut gradient = weights.map(|weight| weight - 1.0);
///     group.all_reduce(&mut gradient, Op::Avg).await?;
///     weights = std::array::from_fn(|index| weights[index] - 0.1 * gradient[index]);
/// }
/// group.close().await
/// # }).unwrap();
/// ```
///
/// The hub's size is the number of founders. Dropping an unfinished call takes this rank out of the group.
pub struct Elastic(group::Elastic);

impl Elastic {
    /// Joins the elastic group that the environment names, or with nothing set, makes a group of one.
    pub async fn from_env(min_size: usize) -> Result<Self> {
        Self::with_settings(Settings::from_env()?, min_size).await
    }

    /// Joins the elastic group of the hub at `url`.
    pub async fn join(url: &str, min_size: usize) -> Result<Self> {
        Self::with_settings(Settings::for_url(url), min_size).await
    }

    /// A founder waits for the other founders, and the largest `min_size` among them holds. A newcomer
    /// waits until the members call `sync`, and should then call it at once, as they wait for it.
    pub async fn with_settings(settings: Settings, min_size: usize) -> Result<Self> {
        let deadline = settings.deadline;
        Self::on(settings.start(Some(min_size))?, deadline).await
    }

    /// The elastic group of a driver's node, once this rank is in it. The simulator's ranks join this way.
    #[doc(hidden)]
    pub async fn on(driver: Arc<dyn Driver>, deadline: Option<Duration>) -> Result<Self> {
        group::Elastic::on(driver, deadline).await.map(Self)
    }

    /// The present membership, for its ranks and for ordinary calls. Those are not retried: when one fails,
    /// go on to the next elastic call, which all members must reach.
    pub fn group(&self) -> &Group {
        Group::wrap_ref(self.0.group())
    }

    /// Leaves. The others go on without this rank.
    pub async fn close(self) -> Result<()> {
        self.0.close().await
    }
}

/// The calls are the same on every platform, and so are defined in `webccl-core`.
impl Deref for Elastic {
    type Target = group::Elastic;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Elastic {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl fmt::Debug for Elastic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
