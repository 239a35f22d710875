//! What a rank and the hub tell each other. It has a socket of its own, so never waits behind data.

#![allow(missing_docs, reason = "a message's comment explains its fields")]

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::plan::Preferences;
use crate::{Error, Rank, Signature};

/// What a rank says of itself when it joins.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Joining {
    /// The rank that it claims, if any.
    pub rank: Option<Rank>,
    /// The size that it expects, if any.
    pub size: Option<usize>,
    /// Where it accepts links, as `host:port`. A tab accepts none.
    pub address: Option<String>,
    /// The same for all ranks on one machine.
    pub machine: String,
    pub preferences: Preferences,
}

/// The group, as the hub commits it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Welcome {
    pub rank: Rank,
    /// Counts the memberships that the hub has committed.
    pub epoch: u32,
    pub addresses: Vec<Option<String>>,
    pub machines: Vec<u32>,
    pub preferences: Preferences,
    /// The rank in whose process the hub runs.
    pub hub_inside: Option<Rank>,
    /// A wait this long is worth a line on standard error.
    pub patience: Duration,
}

/// What a rank did as one of its calls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Answer {
    Made(Signature),
    Refused(String),
    /// It was too long ago.
    Forgotten,
}

/// The calls that a rank made in one team. `members` is empty for the whole group.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Calls {
    pub team: u64,
    pub members: Vec<Rank>,
    pub count: u64,
}

/// What has passed between a rank and one peer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub data_frames_sent: u64,
    pub messages_sent: u64,
    pub messages_received: u64,
}

/// All that a leaving rank did, so that the others can tell whether it is leaving too soon.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Farewell {
    pub calls: Vec<Calls>,
    pub tallies: Vec<(Rank, Tally)>,
}

/// What ranks can be late for.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Wait {
    Join,
    Call { team: u64, number: u64 },
    Close,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ToHub {
    Pong,
    /// Asks the hub to tell `peer` to dial the link between them.
    Summon {
        peer: Rank,
    },
    /// What ranks did as the last of `calls`. The first report starts a survey of the team.
    Report {
        calls: Calls,
        answers: Vec<(Rank, Answer)>,
    },
    /// Ends the group, unless a rank's loss explains it better.
    LinkLost {
        peer: Rank,
        cause: String,
    },
    Fail(Error),
    Leave(Farewell),
    /// This rank has finished, and agreed with, all that `leaver` did.
    Release {
        leaver: Rank,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FromHub {
    /// Drivers answer this themselves, since a node may be busy. Silence for `timeout` means that the hub,
    /// or a rank, is lost.
    Ping {
        timeout: Duration,
    },
    Welcome(Welcome),
    Dial {
        peer: Rank,
    },
    /// Asks for a report on a call, once the rank has made it.
    Ask {
        team: u64,
        number: u64,
    },
    /// Ranks that this one has long been waiting for.
    Late {
        wait: Wait,
        ranks: Vec<Rank>,
    },
    /// A leaver's farewell, cut down to what concerns this rank.
    Left {
        leaver: Rank,
        farewell: Farewell,
    },
    /// Every rank has released this one, which may now close its links.
    Released,
    Failed(Error),
}
