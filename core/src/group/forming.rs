//! Makes a [`Group`] when its first epoch begins, and again for each later epoch.

use std::sync::Arc;
use std::time::Duration;

use super::handle::{Group, Reading};
use crate::{Driver, Error, Node, Rank, Result};

/// The survivors of a failure.
#[derive(Debug)]
#[non_exhaustive]
pub struct Recovered<G = Group> {
    /// Their new group, in their old order.
    pub group: G,
    /// For each old rank its new one, or `None` if it has gone.
    pub ranks: Vec<Option<Rank>>,
}

impl<G> Recovered<G> {
    /// The same, with another kind of handle.
    pub fn map<H>(self, convert: impl FnOnce(G) -> H) -> Recovered<H> {
        Recovered { group: convert(self.group), ranks: self.ranks }
    }
}

impl Group {
    /// The group of a driver's node, once it has formed.
    pub async fn on(driver: Arc<dyn Driver>, deadline: Option<Duration>) -> Result<Self> {
        Self::formed(driver, deadline, Reading::default()).await
    }

    async fn formed(driver: Arc<dyn Driver>, deadline: Option<Duration>, reading: Reading) -> Result<Self> {
        let (team, formed) = driver.until(Node::poll_formed).await?;
        driver.with_node(Node::claim_epoch)?;
        let alone = Arc::new(team.alone());
        let group = Self { driver, formed: Arc::new(formed), deadline, reading, team, alone, is_whole: true };
        // If the probe fails, so has the group, and its first call says why.
        Ok(Self { reading: group.probe(reading).await.unwrap_or(reading), ..group })
    }

    /// After a failure, gives the ranks that call this one new group.
    pub async fn recover(&self) -> Result<Recovered> {
        if !self.is_whole || self.formed.min_size.is_some() {
            return Err(Error::Refused("only a whole group that is not elastic can recover".into()));
        }
        let group = self.next_epoch().await?;
        let survivors = group.roster();
        let ranks = self
            .roster()
            .iter()
            .map(|old| survivors.binary_search_by_key(&old.id, |new| new.id).ok())
            .collect();
        Ok(Recovered { group, ranks })
    }

    /// The group of the next epoch.
    pub(crate) async fn next_epoch(&self) -> Result<Self> {
        self.driver.update(|node| node.regroup(&self.team, self.deadline));
        Self::formed(self.driver.clone(), self.deadline, self.reading).await
    }
}
