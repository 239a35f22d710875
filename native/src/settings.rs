use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use webccl_core::Driver;
use webccl_core::wire::Joining;

use crate::{Error, MAX_RANKS, Preferences, Rank, ReducedOn, Result};

/// The longest name of a rank or a machine, in bytes.
const MAX_NAME: usize = 256;

/// Leaves room to count on, in JavaScript's numbers too.
const MAX_STEPS: u64 = 1 << 52;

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
    /// What the others know this rank by. The host's name by default.
    pub name: Option<String>,
    /// The same for ranks on one machine. Found out by default.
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
    /// Where rank 0 hosts the hub, if there is no URL.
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

    pub(crate) fn start(self, min_size: Option<usize>) -> Result<Arc<dyn Driver>> {
        let Self { rank, size, source: is_source, steps, mut preferences, .. } = self;
        preferences.measures &= preferences.figures == Preferences::default().figures;
        let [name, machine] = [&self.name, &self.machine].map(|text| text.clone().unwrap_or_default());
        if name.len().max(machine.len()) > MAX_NAME {
            return Err(Error::Setup(format!("a name has at most {MAX_NAME} bytes")));
        }
        let is_alone = self.url.is_none();
        #[cfg(not(target_arch = "wasm32"))]
        let is_alone = is_alone && self.rendezvous.is_none();
        let most = if is_alone { 1 } else { MAX_RANKS };
        if let Some(min_size) = min_size.filter(|min_size| !(1..=most).contains(min_size)) {
            let place = if is_alone { "with no hub, a" } else { "a" };
            return Err(Error::Setup(format!("{place} group's minimum size is 1 to {most}, not {min_size}")));
        }
        if min_size.is_none() && (is_source || steps > 0) {
            return Err(Error::Setup("`source` and `steps` are for elastic groups".into()));
        }
        if steps > MAX_STEPS {
            return Err(Error::Setup(format!("`steps` is at most {MAX_STEPS}, not {steps}")));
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
