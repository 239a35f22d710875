use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use webccl::{Hub, HubSettings};

/// Run a hub alone, for one group, and print the address to join
#[derive(clap::Args)]
pub struct Serve {
    /// Ranks in the group
    #[arg(long)]
    ranks: usize,
    /// A loopback HOST:PORT; by default any free port
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<String>,
    /// A folder to serve to tabs instead of the demo's page
    #[arg(long, value_name = "DIR")]
    page: Option<PathBuf>,
}

impl Serve {
    pub async fn execute(self) -> Result<()> {
        let mut settings = HubSettings::from_env(self.ranks)?;
        (settings.listen, settings.page) = (self.listen.unwrap_or(settings.listen), self.page);
        let hub = Hub::start(settings)?;
        writeln!(std::io::stdout(), "{}", hub.url())?;
        Ok(hub.ended().await?)
    }
}

/// A hub whose first ranks are this command's own, and whose others are tabs.
pub fn hub_for(ranks: usize, tabs: usize, page: Option<PathBuf>) -> Result<Hub> {
    let mut settings = HubSettings::from_env(ranks.saturating_add(tabs))?;
    (settings.reserved, settings.page) = (ranks, page);
    Ok(Hub::start(settings)?)
}

pub fn invitation(hub: &Hub, tabs: usize) -> String {
    format!("Open this address in {}: {}", crate::counted(tabs, "browser tab"), hub.url())
}
