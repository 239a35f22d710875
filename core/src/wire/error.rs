//! How an [`Error`] travels between a rank and the hub. The public type promises no format, so this one can change.

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Error, Rank, Signature};

/// For `#[serde(with)]`. It fails to compile if it lacks one of the error's variants.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Error")]
pub enum ErrorFormat {
    Refused(String),
    Setup(String),
    Mismatch { call: u64, calls: Vec<(Rank, Signature)>, history: String },
    Deadline { rank: Rank, after: Duration, late: Vec<Rank>, call: String },
    Unexpected { sender: Rank, sent: String, receiver: Rank, expected: String },
    RankLost { rank: Rank, cause: String },
    RankFailed { rank: Rank, cause: String },
    ClosedEarly { rank: Rank, detail: String },
    LinkLost { rank: Rank, peer: Rank, cause: String },
    HubLost { inside: Option<Rank>, cause: String },
    Dropped(String),
    TooFew { size: usize, min_size: usize },
    Closed,
}

/// The same for an error that may be absent.
#[derive(Serialize, Deserialize)]
pub struct OptionFormat(#[serde(with = "ErrorFormat")] Error);

impl OptionFormat {
    pub fn write<S: Serializer>(error: &Option<Error>, serializer: S) -> Result<S::Ok, S::Error> {
        error.clone().map(Self).serialize(serializer)
    }

    pub fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Error>, D::Error> {
        Ok(Option::deserialize(deserializer)?.map(|Self(error)| error))
    }
}
