//! A frame is one binary WebSocket message: this header, then for data one segment of one chunk.

use bytemuck::{Pod, Zeroable};
use strum::FromRepr;

use crate::algorithms::Algorithm;
use crate::arithmetic::{DType, OpKind, View, Wire};
use crate::{CallId, Collective, Rank, Signature};

/// Names a call in the same way at both ends of a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Collective {
        team: u64,
        number: u64,
    },
    /// Messages are numbered for each pair and direction, across all teams.
    Sent {
        to: Rank,
        number: u64,
    },
    Received {
        from: Rank,
        number: u64,
    },
    /// A receive that has no message yet, and so a name at this end only.
    Posted(CallId),
}

impl Key {
    pub fn number(self) -> u64 {
        match self {
            Self::Collective { number, .. } | Self::Sent { number, .. } | Self::Received { number, .. } => {
                number
            }
            Self::Posted(_) => 0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr)]
#[repr(u8)]
pub enum Kind {
    /// Returns credit, and is about no call.
    Credit,
    /// Data in a segment that the receiver has opened.
    Granted,
    /// Data that the sender paid for with credit.
    Eager,
    /// Announces a message, so that receives match in the order of the sends.
    Offer,
    /// The sender is out of credit, and wants to hear of each segment that the receiver opens.
    Ask,
    /// The answer to that.
    Grant,
    /// An offer of a message whose buffer an earlier call still uses. An ask follows when that has ended.
    HeldOffer,
}

/// How far a chunk has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr)]
#[repr(u8)]
pub enum Form {
    Raw,
    Partial,
    Final,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    pub kind: u8,
    /// 0 for a collective, 1 for a message from the frame's sender, 2 for one to it.
    direction: u8,
    pub form: u8,
    /// With [`SYNC`] added for the barrier of a `sync`.
    collective: u8,
    /// The type in the low four bits, and the view in the high ones.
    dtype: u8,
    /// 255 for none.
    op: u8,
    algorithm: u8,
    channels: u8,
    pub epoch: u32,
    /// Credit handed back, in bytes.
    pub credit: u32,
    pub team: u64,
    number: u64,
    count: u64,
    op_detail: u64,
    shape: u64,
    root: u32,
    /// See [`Meter::stamp`](crate::meter::Meter::stamp).
    pub sent_at: u32,
    /// The sender has opened this many of the call's segments.
    pub opened: u32,
    pub segment: u32,
    pub chunk: u32,
    /// The buffers that have contributed to the payload.
    pub contributions: u16,
    wire: u8,
    /// Of the elements in a full segment.
    segment_log2: u8,
    pub share_len: u64,
}

const SYNC: u8 = 0x80;

impl Header {
    /// What all frames of a call have in common.
    pub fn of_call(key: Key, team: u64, signature: &Signature) -> Self {
        let &Signature {
            collective,
            is_sync,
            dtype,
            view,
            op,
            op_detail,
            count,
            shape,
            root,
            wire,
            algorithm,
            channels,
            segment_len,
        } = signature;
        Self {
            direction: match key {
                Key::Collective { .. } => 0,
                Key::Sent { .. } => 1,
                Key::Received { .. } | Key::Posted(_) => 2,
            },
            collective: collective as u8 | if is_sync { SYNC } else { 0 },
            dtype: dtype as u8 | (view as u8) << 4,
            op: op.map_or(u8::MAX, |op| op as u8),
            wire: wire as u8,
            algorithm: algorithm as u8,
            channels,
            team,
            number: key.number(),
            count,
            op_detail,
            shape,
            root,
            segment_log2: segment_len.ilog2() as u8,
            ..Self::zeroed()
        }
    }

    pub fn with_kind(self, kind: Kind) -> Self {
        Self { kind: kind as u8, ..self }
    }

    pub fn split(frame: &[u8]) -> Option<(Self, &[u8])> {
        let (header, payload) = frame.split_at_checked(size_of::<Self>())?;
        Some((bytemuck::pod_read_unaligned(header), payload))
    }

    /// The call as the frame's receiver knows it.
    pub fn key(&self, sender: Rank) -> Option<Key> {
        let Self { team, number, .. } = *self;
        match self.direction {
            0 => Some(Key::Collective { team, number }),
            1 => Some(Key::Received { from: sender, number }),
            2 => Some(Key::Sent { to: sender, number }),
            _ => None,
        }
    }

    pub fn signature(&self) -> Option<Signature> {
        let Self { op_detail, count, shape, root, channels, .. } = *self;
        Some(Signature {
            collective: Collective::from_repr(self.collective & !SYNC)?,
            is_sync: self.collective & SYNC != 0,
            dtype: DType::from_repr(self.dtype & 0xf)?,
            view: View::from_repr(self.dtype >> 4)?,
            op: if self.op == u8::MAX { None } else { Some(OpKind::from_repr(self.op)?) },
            op_detail,
            count,
            shape,
            root,
            wire: Wire::from_repr(self.wire)?,
            algorithm: Algorithm::from_repr(self.algorithm)?,
            channels,
            segment_len: 1_u32.checked_shl(self.segment_log2.into())?,
        })
    }
}
