//! The hub of `demo`, `run` and `serve`.

use std::path::PathBuf;

use anyhow::Result;
use webccl::{Hub, HubSettings};

use crate::streams::say;

#[derive(clap::Args)]
#[command(next_help_heading = "Hub")]
pub struct HubOptions {
    /// HOST:PORT, or 0.0.0.0:PORT for all addresses; by default a free port on loopback. Elsewhere it is TLS
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<String>,
    /// A certificate chain in PEM, instead of a self-signed certificate
    #[arg(long, value_name = "FILE", requires = "key")]
    cert: Option<PathBuf>,
    /// Its key in PEM
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
    /// Use plain text beyond this machine
    #[arg(long, conflicts_with = "cert")]
    pub insecure: bool,
    /// The URL under which a reverse proxy offers the hub
    #[arg(long, value_name = "URL")]
    public_url: Option<String>,
    /// Let pages of another origin join, such as http://localhost:5173; may be repeated
    #[arg(long, value_name = "ORIGIN")]
    allow_origin: Vec<String>,
    /// Open the page in a browser
    #[arg(long)]
    pub open: bool,
}

impl HubOptions {
    /// For a hub whose first ranks are this command's own, and whose others are for whoever comes.
    pub fn settings(&self, own: usize, others: usize, page: Option<PathBuf>) -> Result<HubSettings> {
        let mut settings = HubSettings::from_env(own.saturating_add(others))?;
        (settings.reserved, settings.page, settings.insecure) = (own, page, self.insecure);
        settings.listen = self.listen.clone().unwrap_or(settings.listen);
        settings.certificate = self.cert.clone().zip(self.key.clone());
        (settings.public_url, settings.allowed_origins) =
            (self.public_url.clone(), self.allow_origin.clone());
        Ok(settings)
    }

    pub fn start(&self, settings: HubSettings) -> Result<Hub> {
        let expects_others = settings.size > settings.reserved;
        let hub = Hub::start(settings)?;
        if hub.is_exposed() && (expects_others || self.open) {
            crate::qr::show(&hub.url());
        }
        if self.open
            && let Err(error) = open::that_detached(hub.ticket_url())
        {
            say(format_args!("webccl: cannot open a browser: {error}"));
        }
        Ok(hub)
    }
}

pub fn invitation(hub: &Hub, tabs: usize) -> String {
    let place = if tabs == 0 { "a browser".into() } else { crate::counted(tabs, "browser tab") };
    format!("Open this address in {place}: {}", hub.url())
}
