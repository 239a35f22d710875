use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use webccl_core::Driver;
use webccl_core::options::JoinOptions;
use webccl_core::wire::Joining;

use crate::{Error, Preferences, Rank, ReducedOn, Result};

/// How a rank finds and joins its group.
///
/// ```
/// use std::time::Duration;
/// use webccl::{Group, Settings};
///
/// # pollster::block_on(async {
/// let mut settings = Settings::from_env()?;
/// settings.deadline = Some(Duration::from_secs(60));
/// settings.preferences.reproducible = true;
/// let group = Group::with_settings(settings).await?;
/// group.close().await
/// # }).unwrap();
/// ```
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Settings {
    /// The hub's address, with the token as its fragment. With none, the rank is a group of one.
    pub url: Option<String>,
    /// The rank to be. With none, the hub picks a free one.
    pub rank: Option<Rank>,
    /// The size that the group must have.
    pub size: Option<usize>,
    /// What the others know this rank by. The machine's name by default.
    pub name: Option<String>,
    /// Identifies this rank's machine: ranks that give the same count as being on one. By default the system is asked.
    pub machine: Option<String>,
    /// The deadline of each call that names none of its own.
    pub deadline: Option<Duration>,
    /// Names this founder the one whose state an [`Elastic`](crate::Elastic) group starts from. Once the
    /// group has begun, a rank that sets it is turned away.
    pub source: bool,
    /// The step that this rank's state is from. An elastic group counts on from its source's.
    pub steps: u64,
    /// Allows plain text beyond this machine, where the hub's address is `http`.
    pub insecure: bool,
    /// Forces where GPU buffers are reduced, for all that the shaders can do.
    pub kernels: Option<ReducedOn>,
    /// What this rank wants of the planner.
    pub preferences: Preferences,
    /// Where rank 0 runs the hub, if there is no URL.
    #[cfg(not(target_arch = "wasm32"))]
    pub rendezvous: Option<crate::Rendezvous>,
}

impl Settings {
    /// The defaults, for the hub at `url`.
    pub fn for_url(url: impl Into<String>) -> Self {
        Self { url: Some(url.into()), ..Self::default() }
    }

    /// What the environment says: natively its variables, and in a browser the page's address.
    pub fn from_env() -> Result<Self> {
        #[cfg(not(target_arch = "wasm32"))]
        return crate::system::launchers::settings();
        #[cfg(target_arch = "wasm32")]
        Ok(Self { url: webccl_web::page_url(), ..Self::default() })
    }

    /// For a rank whose launcher has told it its place by other means. The rest is from the environment.
    #[cfg(not(target_arch = "wasm32"))]
    pub fn at(rendezvous: crate::Rendezvous, rank: Rank, size: usize) -> Result<Self> {
        let place =
            Self { rendezvous: Some(rendezvous), rank: Some(rank), size: Some(size), ..Self::default() };
        crate::system::launchers::tuned(place)
    }

    /// These settings, overridden by the options that a binding's caller has given.
    #[doc(hidden)]
    pub fn with_options(self, options: JoinOptions) -> Self {
        Self {
            preferences: options.preferences(self.preferences),
            name: options.name.or(self.name),
            rank: options.rank.or(self.rank),
            size: options.size.or(self.size),
            deadline: options.deadline.or(self.deadline),
            insecure: options.insecure.unwrap_or(self.insecure),
            kernels: options.kernels.or(self.kernels),
            source: options.source.unwrap_or(self.source),
            steps: options.steps.unwrap_or(self.steps),
            ..self
        }
    }

    pub(crate) fn start(self, min_size: Option<usize>) -> Result<Arc<dyn Driver>> {
        let Self { rank, size, source: is_source, steps, preferences, .. } = self;
        let [name, machine] = [&self.name, &self.machine].map(|text| text.clone().unwrap_or_default());
        let has_hub = self.url.is_some();
        #[cfg(not(target_arch = "wasm32"))]
        let has_hub = has_hub || self.rendezvous.is_some();
        // Running alone would give a result that looks right and is not.
        if !has_hub && (rank.is_some_and(|rank| rank != 0) || size.is_some_and(|size| size != 1)) {
            return Err(Error::Setup("with no hub, `rank` must be 0 and `size` must be 1".into()));
        }
        let joining = Joining {
            rank,
            size,
            name,
            machine,
            preferences,
            min_size,
            is_source,
            steps,
            ..Joining::default()
        };
        let joining = joining.checked(has_hub)?;
        #[cfg(not(target_arch = "wasm32"))]
        let driver = crate::system::driver::Driver::start(self, joining);
        #[cfg(target_arch = "wasm32")]
        let driver = webccl_web::Driver::start(self.url.as_deref(), self.insecure, joining, self.kernels);
        Ok(Arc::new(driver?))
    }
}

/// Leaves out the token.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("url", &self.url.as_ref().and_then(|url| url.split('#').next()))
            .field("rank", &self.rank)
            .field("size", &self.size)
            .field("name", &self.name)
            .field("machine", &self.machine)
            .field("deadline", &self.deadline)
            .field("source", &self.source)
            .field("steps", &self.steps)
            .field("insecure", &self.insecure)
            .field("kernels", &self.kernels)
            .field("preferences", &self.preferences)
            .finish_non_exhaustive()
    }
}
