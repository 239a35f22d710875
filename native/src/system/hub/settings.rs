use std::path::PathBuf;
use std::time::Duration;

use webccl_core::membership::HubConfig;

use crate::Result;
use crate::system::launchers;

/// How a hub runs.
///
/// ```
/// use webccl::{Hub, HubSettings};
///
/// let mut settings = HubSettings::new(4);
/// settings.reserved = 2; // tabs get ranks 2 and 3
/// settings.allowed_origins.push("http://localhost:5173".into());
/// let hub = Hub::start(settings)?;
/// println!("join at {}", hub.url());
/// # Ok::<(), webccl::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HubSettings {
    /// The ranks that the group starts with.
    pub size: usize,
    /// Ranks below this are kept for processes that claim them by number, so that tabs get the others.
    pub reserved: usize,
    /// `host:port`, with `0.0.0.0` or `[::]` for all of the machine's addresses. By default a free port
    /// on loopback. Anywhere else the hub speaks TLS.
    pub listen: String,
    /// The PEM files of a certificate chain and of its key, in place of a self-signed certificate.
    pub certificate: Option<(PathBuf, PathBuf)>,
    /// Speaks plain text beyond this machine.
    pub insecure: bool,
    /// The URL under which a reverse proxy offers the hub.
    pub public_url: Option<String>,
    /// Origins besides the hub's own, such as `http://localhost:5173`, whose pages may join.
    pub allowed_origins: Vec<String>,
    /// Whether ranks that have closed their group may open another. By default the hub serves one group.
    pub reopens: bool,
    /// A folder to serve instead of webccl's own page, to those who hold the hub's URL.
    pub page: Option<PathBuf>,
    /// A rank that is silent for this long is lost. 15 s by default.
    pub timeout: Duration,
    /// A wait this long is worth a line on standard error. 30 s by default.
    pub patience: Duration,
    /// A file to which to write all ranks' timeline, for Perfetto.
    pub trace: Option<PathBuf>,
}

impl HubSettings {
    /// The defaults for a group of `size`.
    pub fn new(size: usize) -> Self {
        let HubConfig { reserved, timeout, patience, .. } = HubConfig::new(size);
        Self {
            size,
            reserved,
            listen: "127.0.0.1:0".into(),
            certificate: None,
            insecure: false,
            public_url: None,
            allowed_origins: Vec::new(),
            reopens: false,
            page: None,
            timeout,
            patience,
            trace: None,
        }
    }

    /// The defaults, `WEBCCL_TIMEOUT` and `WEBCCL_TRACE`.
    pub fn from_env(size: usize) -> Result<Self> {
        let defaults = Self::new(size);
        let timeout = launchers::seconds("WEBCCL_TIMEOUT")?.unwrap_or(defaults.timeout);
        Ok(Self { timeout, trace: launchers::text(launchers::TRACE).map(Into::into), ..defaults })
    }
}
