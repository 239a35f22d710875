//! How ranks meet under a launcher that starts no hub: rank 0 runs it.

use std::sync::Arc;

use webccl_core::wire::handshake::Credentials;
use webccl_core::wire::{Address, is_loopback};

use crate::system::{launchers, token};
use crate::{Error, Hub, HubSettings, Result};

/// The place of a hub inside rank 0. Its token is `WEBCCL_TOKEN`, or the one in the user's own file, so
/// the address is no secret.
///
/// ```no_run
/// use webccl::{Group, Rendezvous, Settings};
///
/// # fn publish(_: String) {}
/// # fn look_up() -> String { String::new() }
/// # let (rank, size) = (0, 2);
/// # pollster::block_on(async {
/// // `publish` and `look_up` stand for the launcher's own way to pass a string from rank 0 to the others.
/// let rendezvous = if rank == 0 {
///     let rendezvous = Rendezvous::host("127.0.0.1", size, "my job")?;
///     publish(rendezvous.address());
///     rendezvous
/// } else {
///     Rendezvous::at(&look_up(), "my job")?
/// };
/// let group = Group::with_settings(Settings::at(rendezvous, rank, size)?).await?;
/// group.close().await
/// # }).unwrap();
/// ```
#[derive(Clone)]
pub struct Rendezvous {
    pub(crate) address: Address,
    pub(crate) credentials: Credentials,
    pub(crate) hub: Option<Arc<Hub>>,
    /// Its name, if the same processes meet here for each of their groups.
    pub(crate) standing: Option<String>,
}

impl Rendezvous {
    /// For rank 0: starts the hub of `size` ranks on a free port. `host` is a name or an address of this
    /// machine that all ranks know. Ranks of another `job` are refused.
    pub fn host(host: &str, size: usize, job: &str) -> Result<Self> {
        Self::of_host(host, 0, job)?.with_hub(size)
    }

    /// For the other ranks: the hub at what [`Rendezvous::address`] gave rank 0.
    pub fn at(address: &str, job: &str) -> Result<Self> {
        let address: Address = address.parse().map_err(Error::Setup)?;
        let token = token::find(means_this_machine(&address.hostname))?;
        Ok(Self {
            address,
            credentials: Credentials { token, job: Some(job.into()) },
            hub: None,
            standing: None,
        })
    }

    /// The hub's URL, without the token.
    pub fn address(&self) -> String {
        self.address.to_string()
    }

    /// The same for processes that share a loopback. If it is for all ranks, `127.0.0.1` will do as the host.
    pub fn machine() -> String {
        crate::system::machine::identity()
    }

    pub(crate) fn of_host(host: &str, port: u16, job: &str) -> Result<Self> {
        let is_plain = means_this_machine(host) || launchers::flag("WEBCCL_INSECURE")?;
        let scheme = if is_plain { "http" } else { "https" };
        Self::at(&format!("{scheme}://{}:{port}/", bracketed(host)), job)
    }

    pub(crate) fn has_hub(&self) -> bool {
        self.hub.as_ref().is_some_and(|hub| hub.is_running())
    }

    pub(crate) fn with_hub(mut self, size: usize) -> Result<Self> {
        let Address { hostname, port, is_tls, .. } = &self.address;
        let mut settings = HubSettings::from_env(size)?;
        settings.insecure = !is_tls;
        settings.listen = format!("{}:{port}", bracketed(hostname));
        let hub = Hub::launch(settings, Some(&self))?;
        self.address.port = hub.port();
        Ok(Self { hub: Some(Arc::new(hub)), ..self })
    }
}

fn means_this_machine(host: &str) -> bool {
    is_loopback(host) || host.contains("localhost")
}

fn bracketed(host: &str) -> String {
    if host.contains(':') && !host.starts_with('[') { format!("[{host}]") } else { host.into() }
}
