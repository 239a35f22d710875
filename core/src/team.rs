use std::collections::BTreeSet;

use crate::Rank;
use crate::error::name_ranks;

/// The ranks that make calls together: the whole group, or a sub-group.
#[derive(Debug)]
pub struct Team {
    pub(crate) epoch: u32,
    pub(crate) id: u64,
    pub(crate) rank: Rank,
    /// Each member's rank in the whole group.
    pub(crate) members: Vec<Rank>,
    /// A sub-group's name or colour, as lines on standard error show it.
    label: Option<String>,
}

impl Team {
    pub(crate) const WHOLE: u64 = 0;
    pub(crate) const ALONE: u64 = 1;

    pub(crate) fn whole(epoch: u32, rank: Rank, size: usize) -> Self {
        Self { epoch, id: Self::WHOLE, rank, members: (0..size).collect(), label: None }
    }

    /// This rank's number in the team.
    pub fn rank(&self) -> Rank {
        self.rank
    }

    /// Each member's rank in the whole group, in the team's order.
    pub fn members(&self) -> &[Rank] {
        &self.members
    }

    /// The team of this rank alone.
    pub fn alone(&self) -> Self {
        Self { id: Self::ALONE, rank: 0, members: vec![self.members[self.rank]], label: None, ..*self }
    }

    /// The members with this rank's colour, ordered by key. `choices` holds each member's colour and
    /// key. `call` is the number of the call that gathered them, which tells two equal splits apart.
    pub fn split(&self, call: u64, choices: &[[i64; 2]]) -> Self {
        let [colour, _] = choices[self.rank];
        let mut chosen: Vec<_> = (0..choices.len()).filter(|&rank| choices[rank][0] == colour).collect();
        chosen.sort_by_key(|&rank| choices[rank][1]);
        Self {
            epoch: self.epoch,
            id: crate::fingerprint([self.id, call, colour as u64]),
            rank: chosen.iter().take_while(|&&rank| rank != self.rank).count(),
            members: chosen.iter().map(|&rank| self.members[rank]).collect(),
            label: Some(format!("of colour {colour}")),
        }
    }

    /// The team of `ranks`, in that order. `name` tells two teams of the same ranks apart.
    pub fn subset(&self, name: &str, ranks: &[Rank]) -> Result<Self, String> {
        let size = self.members.len();
        if ranks.iter().filter(|&&rank| rank < size).collect::<BTreeSet<_>>().len() != ranks.len() {
            return Err(format!("a sub-group needs different ranks below {size}, not {ranks:?}"));
        }
        let rank = ranks.iter().position(|&rank| rank == self.rank);
        let words = [self.id, 0, ranks.len() as u64].into_iter().chain(ranks.iter().map(|&rank| rank as u64));
        Ok(Self {
            epoch: self.epoch,
            id: crate::fingerprint(words.chain(name.bytes().map(u64::from))),
            rank: rank.ok_or_else(|| format!("rank {} is not in the sub-group {ranks:?}", self.rank))?,
            members: ranks.iter().map(|&rank| self.members[rank]).collect(),
            label: Some(format!("{name:?}")),
        })
    }

    /// Words to follow a call's description: none for the whole group.
    pub(crate) fn describe(&self) -> String {
        let place = |label| format!(" in the sub-group {label} ({})", name_ranks(&self.members));
        self.label.as_ref().map(place).unwrap_or_default()
    }
}
