//! How ranks meet under a launcher that starts no hub: rank 0 hosts it.

use std::io::Write;
use std::sync::Arc;

use webccl_core::wire::handshake::Credentials;
use webccl_core::wire::{Address, is_loopback};

use crate::system::{launchers, socket};
use crate::{Error, Hub, HubSettings, Result};

/// The place of a hub inside rank 0. Its token is `WEBCCL_TOKEN`, or the one in the user's own file, so
/// the address is no secret.
#[derive(Clone)]
pub struct Rendezvous {
    pub(crate) address: Address,
    pub(crate) credentials: Credentials,
    pub(crate) hub: Option<Arc<Hub>>,
}

impl Rendezvous {
    /// For rank 0: starts the hub of `size` ranks on a free port. `host` is a name or an address of this
    /// machine that all ranks know. Ranks of another `job` are refused.
    pub fn host(host: &str, size: usize, job: &str) -> Result<Self> {
        Self::of_host(host, 0, job)?.with_hub(size)
    }

    /// For the other ranks: the hub at what [`Rendezvous::address`] gave rank 0.
    pub fn at(address: &str, job: &str) -> Result<Self> {
        let token = match launchers::text("WEBCCL_TOKEN") {
            Some(token) => token,
            None => user_token().map_err(|error| {
                Error::Setup(format!("cannot keep a token file ({error}); set WEBCCL_TOKEN"))
            })?,
        };
        let credentials = Credentials { token, job: Some(job.into()) };
        Ok(Self { address: address.parse().map_err(Error::Setup)?, credentials, hub: None })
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
        let scheme = if is_loopback(host) || host.contains("localhost") || launchers::flag("WEBCCL_INSECURE")?
        {
            "http"
        } else {
            "https"
        };
        Self::at(&format!("{scheme}://{}:{port}/", bracketed(host)), job)
    }

    pub(crate) fn with_hub(mut self, size: usize) -> Result<Self> {
        let Address { host, port, is_tls, .. } = &self.address;
        let mut settings = HubSettings::from_env(size)?;
        settings.insecure = !is_tls;
        settings.listen = format!("{}:{port}", bracketed(host));
        let hub = Hub::launch(settings, Some(self.credentials.clone()))?;
        self.address.port = hub.port();
        Ok(Self { hub: Some(Arc::new(hub)), ..self })
    }
}

fn bracketed(host: &str) -> String {
    if host.contains(':') && !host.starts_with('[') { format!("[{host}]") } else { host.into() }
}

/// The token in the user's own file, which the first rank to need it makes.
fn user_token() -> std::io::Result<String> {
    let folder =
        dirs::config_dir().ok_or_else(|| std::io::Error::other("there is no home folder"))?.join("webccl");
    let path = folder.join("token");
    if !path.exists() {
        std::fs::create_dir_all(&folder)?;
        // Temporary files are private, and appear under their name whole or not at all.
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(hex::encode(socket::random()).as_bytes())?;
        match file.persist_noclobber(&path) {
            Err(failure) if failure.error.kind() != std::io::ErrorKind::AlreadyExists => {
                return Err(failure.error);
            }
            _ => {}
        }
    }
    let token = std::fs::read_to_string(&path)?.trim().to_owned();
    if token.is_empty() {
        Err(std::io::Error::other(format!("{} is empty", path.display())))
    } else {
        Ok(token)
    }
}
