use std::fmt;

use webccl_core::wire::Joining;

use crate::{Driver, Preferences, Rank, ReducedOn, Result};

/// How a rank finds and joins its group.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Settings {
    /// The hub's address, with the token as its fragment. With none, the rank is a group of one.
    pub url: Option<String>,
    /// The rank to be. With none, the hub picks a free one.
    pub rank: Option<Rank>,
    /// The size that the group must have.
    pub size: Option<usize>,
    /// The same for ranks on one machine. The host name by default.
    pub machine: Option<String>,
    /// Forces where GPU buffers are reduced, for all that the shaders can do.
    pub kernels: Option<ReducedOn>,
    /// What this rank wants of the planner.
    pub preferences: Preferences,
    /// Set where a launcher gave no URL, so that rank 0 hosts the hub.
    #[cfg(not(target_arch = "wasm32"))]
    pub(crate) hosted: Option<crate::launchers::Hosted>,
}

impl Settings {
    /// The defaults, for the hub at `url`.
    pub fn for_url(url: impl Into<String>) -> Self {
        Self { url: Some(url.into()), ..Self::default() }
    }

    /// What the environment says: natively its variables, and in a browser the page's address.
    pub fn from_env() -> Result<Self> {
        #[cfg(not(target_arch = "wasm32"))]
        return crate::launchers::settings();
        #[cfg(target_arch = "wasm32")]
        Ok(Self { url: webccl_web::page_url(), ..Self::default() })
    }

    pub(crate) fn start(self) -> Result<Driver> {
        let Self { rank, size, preferences, .. } = self;
        let joining =
            Joining { rank, size, address: None, machine: self.machine.unwrap_or_default(), preferences };
        #[cfg(not(target_arch = "wasm32"))]
        return Driver::start(self.url.as_deref(), self.hosted, joining, self.kernels);
        #[cfg(target_arch = "wasm32")]
        Driver::start(self.url.as_deref(), joining, self.kernels)
    }
}

/// Leaves out the token.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("url", &self.url.as_ref().and_then(|url| url.split('#').next()))
            .field("rank", &self.rank)
            .field("size", &self.size)
            .field("machine", &self.machine)
            .field("kernels", &self.kernels)
            .field("preferences", &self.preferences)
            .finish()
    }
}
