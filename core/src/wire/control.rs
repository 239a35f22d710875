//! What a rank and the hub tell each other. It has a socket of its own, so never waits behind data.

#![allow(missing_docs, reason = "a message's comment explains its fields")]

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::error::{ErrorFormat, OptionFormat};
use super::route::Route;
use crate::preferences::Preferences;
use crate::{Error, MAX_RANKS, Rank, Signature};

/// The longest name of a rank or a machine, in bytes.
const MAX_NAME: usize = 256;

/// Leaves room to count on, in JavaScript's numbers too.
const MAX_STEPS: u64 = 1 << 52;

/// What a rank says of itself when it joins.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Joining {
    /// The rank that it claims, if any.
    pub rank: Option<Rank>,
    /// The size that it expects, if any.
    pub size: Option<usize>,
    pub name: String,
    pub contact: Contact,
    /// The same for all ranks on one machine. The hub fills it in for a tab.
    pub machine: String,
    pub preferences: Preferences,
    /// Set by a member of an elastic group.
    pub min_size: Option<usize>,
    /// Whether it names itself the source of an elastic group's state.
    pub is_source: bool,
    /// The step that its state is from.
    pub steps: u64,
    /// A tab's random key. An HTTP request with `?heartbeat=KEY` counts as its [`ToHub::Pong`], since Firefox
    /// stops a Worker's sockets while the page is blocked, but not its requests.
    pub heartbeat_key: Option<u64>,
}

impl Joining {
    /// Refuses settings that make no sense, and keeps figures that the user has given from being measured.
    pub fn checked(mut self, has_hub: bool) -> Result<Self, Error> {
        self.preferences.measures &= self.preferences.figures == Preferences::default().figures;
        if self.name.len().max(self.machine.len()) > MAX_NAME {
            return Err(Error::Setup(format!("a name has at most {MAX_NAME} bytes")));
        }
        let most = if has_hub { MAX_RANKS } else { 1 };
        if let Some(min_size) = self.min_size.filter(|min_size| !(1..=most).contains(min_size)) {
            let place = if has_hub { "a" } else { "with no hub, a" };
            return Err(Error::Setup(format!("{place} group's minimum size is 1 to {most}, not {min_size}")));
        }
        if self.min_size.is_none() && (self.is_source || self.steps > 0) {
            return Err(Error::Setup("`source` and `steps` are for elastic groups".into()));
        }
        if self.steps > MAX_STEPS {
            return Err(Error::Setup(format!("`steps` is at most {MAX_STEPS}, not {}", self.steps)));
        }
        Ok(self)
    }
}

/// The URLs at which a rank accepts links. A tab has none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Contact {
    /// For ranks on its machine.
    pub local: Option<String>,
    /// For native ranks elsewhere.
    pub remote: Option<String>,
}

/// A participant, who stays the same while ranks are numbered anew.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Member {
    /// A founder's first rank. Newcomers count on from there, and no number is used twice.
    pub id: usize,
    /// What it calls itself: by default its host's name.
    pub name: String,
}

/// One rank of a [`Welcome`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Entry {
    pub member: Member,
    pub contact: Contact,
    pub machine: u32,
    /// Whether it has yet to be given an elastic group's state.
    pub lacks_state: bool,
}

impl Entry {
    /// Whether it can only dial out, as in any JavaScript runtime.
    pub(crate) fn is_tab(&self) -> bool {
        self.contact.local.is_none()
    }
}

/// The group, as the hub commits it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Welcome {
    pub rank: Rank,
    /// Counts the memberships that the hub has committed.
    pub epoch: u32,
    pub entries: Arc<[Entry]>,
    /// Peers to which the earlier routes have failed before, each with the route to start at.
    pub routes: Vec<(Rank, Route)>,
    pub preferences: Preferences,
    /// The rank in whose process the hub runs.
    pub hub_inside: Option<Rank>,
    /// A wait this long is worth a line on standard error.
    pub patience: Duration,
    /// What ended the epoch before.
    #[serde(serialize_with = "OptionFormat::write", deserialize_with = "OptionFormat::read")]
    pub cause: Option<Error>,
    /// Set in an elastic group.
    pub min_size: Option<usize>,
    /// Whether an elastic group has had its first `sync`. Until then its holders' states may differ.
    pub has_synced: bool,
    /// The all-reduces that an elastic group has agreed on.
    pub steps: u64,
    /// Whether the hub writes a trace.
    pub traces: bool,
}

impl Welcome {
    /// The ranks on this rank's machine, itself included.
    pub fn ranks_here(&self) -> usize {
        let home = self.entries.get(self.rank).map(|entry| entry.machine);
        self.entries.iter().filter(|entry| Some(entry.machine) == home).count()
    }
}

/// What a rank did as one of its calls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Answer {
    Made(Signature),
    Refused(String),
    /// It was too long ago.
    Forgotten,
    /// It has not come that far, as an earlier call holds it up.
    Behind,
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
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Wait {
    Join,
    Call { team: u64, number: u64 },
    Admission,
    Vote,
    Close,
}

/// A rank whose caller waits, and on which nothing has moved for a while.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Blocked {
    /// For how long.
    pub ticks: u32,
    /// The awaited calls, in words, and what each needs of other ranks.
    pub calls: Vec<(String, Obstacle)>,
    /// The team and number of collectives that it has begun, but that wait for its earlier calls.
    pub held: Vec<(u64, u64)>,
    /// For each linked peer, the frames sent and received.
    pub frames: Vec<(Rank, (u64, u64))>,
}

/// What a call needs of other ranks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Obstacle {
    /// That all of the team take part in this collective.
    Collective { team: u64, number: u64 },
    /// That one of these makes the other end of a message.
    Message(Vec<Rank>),
}

/// What a trace shows.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Activity {
    Call(Signature),
    /// No call could move, and this rank had yet to send what ended that.
    Wait(Rank),
    /// A frame was on its way from this rank.
    Transfer(Rank),
    HostKernel,
    /// These three last from when the job was queued until its batch had ended.
    Download,
    DeviceKernel,
    Upload,
    /// There were too many spans to keep.
    Gap,
}

/// An activity, its call's number, its bytes, its start and its end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Span(pub Activity, pub u64, pub usize, pub u64, pub u64);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ToHub {
    Pong,
    /// Asks for the time, and gives the rank's own. The hub's driver deals with this and the next.
    Time(u64),
    Trace {
        rank: Rank,
        member: Member,
        spans: Vec<Span>,
    },
    /// Tells `peer` that the link between them is wanted by this route, after what was `tried`.
    Summon {
        peer: Rank,
        route: Route,
        tried: Vec<String>,
    },
    /// Tells `peer` how many frames should have reached it.
    Audit {
        peer: Rank,
        sent: u64,
        is_answer: bool,
    },
    /// What ranks did as the last of `calls`. The first report starts a survey of the team.
    Report {
        calls: Calls,
        answers: Vec<(Rank, Answer)>,
        /// The call's deadline, once that has passed.
        overdue: Option<Duration>,
    },
    Blocked(Blocked),
    /// Ends the group, unless a rank's loss explains it better.
    LinkLost {
        peer: Rank,
        cause: String,
    },
    Fail(#[serde(with = "ErrorFormat")] Error),
    /// This rank gives up its place in an elastic group, for this reason.
    Quit(String),
    /// This rank has the result of an all-or-nothing call.
    Vote {
        is_sync: bool,
        deadline: Option<Duration>,
    },
    /// This rank is done with the epoch, and waits for the next.
    Regroup {
        deadline: Option<Duration>,
    },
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
    /// The time that was in the question, and the hub's.
    Time(u64, u64),
    Welcome(Welcome),
    Summon {
        peer: Rank,
        route: Route,
        tried: Vec<String>,
    },
    Audit {
        peer: Rank,
        sent: u64,
        is_answer: bool,
    },
    /// Asks for a report on a call, once the rank has made it.
    Ask {
        team: u64,
        number: u64,
    },
    /// Ranks that this one has long been waiting for.
    Late {
        wait: Wait,
        after: Duration,
        ranks: Vec<Rank>,
    },
    /// This rank and others wait for each other, as `line` says.
    Deadlock {
        after: Duration,
        line: String,
    },
    /// A leaver's farewell, cut down to what concerns this rank.
    Left {
        leaver: Rank,
        farewell: Farewell,
    },
    /// Every rank has released this one, which may now close its links.
    Released,
    /// Every rank has voted. With `admits`, all regroup to take in newcomers.
    Commit {
        admits: bool,
    },
    /// The epoch is over. Ranks may regroup.
    Failed(#[serde(with = "ErrorFormat")] Error),
    /// The hub's last word to a rank that is not, or no longer, a member.
    Ended(#[serde(with = "ErrorFormat")] Error),
}
