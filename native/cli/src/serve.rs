use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use crate::hub::HubOptions;

/// Run a hub alone, for one group, and print the address to join
#[derive(clap::Args)]
pub struct Serve {
    /// Ranks in the group, or the founders of an elastic one
    #[arg(short = 'n', long)]
    ranks: usize,
    /// A folder to serve to tabs instead of the demo's page
    #[arg(long, value_name = "DIR")]
    page: Option<PathBuf>,
    #[command(flatten)]
    hub: HubOptions,
}

impl Serve {
    pub async fn execute(self) -> Result<()> {
        let hub = self.hub.start(self.hub.settings(0, self.ranks, self.page)?)?;
        writeln!(std::io::stdout(), "{}", hub.url())?;
        Ok(hub.ended().await?)
    }
}
