//! The ways in which two ranks can open a link, and the kinds of link that result.

use serde::{Deserialize, Serialize};

use crate::Rank;

/// What carries a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, Serialize)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum LinkKind {
    /// Memory that both ranks map.
    SharedMemory,
    /// A connection within one machine.
    Loopback,
    /// A connection between two machines.
    Network,
    /// Two connections that the hub joins.
    Relayed,
}

/// Who dials where to open a link. Routes are tried in this order, and travel as their numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::FromRepr)]
#[serde(into = "u8", try_from = "u8")]
#[repr(u8)]
pub enum Route {
    /// The higher rank dials the lower one's loopback address.
    HigherDialsLoopback,
    /// The lower rank dials the higher one's loopback address.
    LowerDialsLoopback,
    /// The higher rank dials the lower one's network address.
    HigherDialsNetwork,
    /// The lower rank dials the higher one's network address.
    LowerDialsNetwork,
    /// Both dial the hub, which joins their sockets.
    Relay,
}

impl Route {
    pub(crate) const FIRST: Self = Self::HigherDialsLoopback;

    /// The route to try when this one has failed.
    pub(crate) fn next(self) -> Option<Self> {
        Self::from_repr(self as u8 + 1)
    }

    /// Which of two ranks dials, and which listens. On the relay, both dial and neither listens.
    pub(crate) fn dialler_and_listener(self, one: Rank, other: Rank) -> Option<(Rank, Rank)> {
        let (lower, higher) = (one.min(other), one.max(other));
        match self {
            Self::HigherDialsLoopback | Self::HigherDialsNetwork => Some((higher, lower)),
            Self::LowerDialsLoopback | Self::LowerDialsNetwork => Some((lower, higher)),
            Self::Relay => None,
        }
    }

    /// The kind of link that results, if frames stay on the socket that was dialled.
    pub fn socket_kind(self) -> LinkKind {
        match self {
            Self::HigherDialsLoopback | Self::LowerDialsLoopback => LinkKind::Loopback,
            Self::HigherDialsNetwork | Self::LowerDialsNetwork => LinkKind::Network,
            Self::Relay => LinkKind::Relayed,
        }
    }
}

impl From<Route> for u8 {
    fn from(route: Route) -> Self {
        route as Self
    }
}

impl TryFrom<u8> for Route {
    type Error = &'static str;

    fn try_from(number: u8) -> Result<Self, Self::Error> {
        Self::from_repr(number).ok_or("there is no such route")
    }
}
