use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Collective;
use crate::algorithms::Algorithm;
use crate::arithmetic::{DType, OpKind, View, Wire};

/// Everything about a call on which ranks must agree. Every frame carries it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Signature {
    /// The kind of call. Both ends of a message say `Send`.
    pub collective: Collective,
    /// Whether a barrier is the one that opens an elastic group's `sync`.
    pub is_sync: bool,
    /// The type of the elements.
    pub dtype: DType,
    /// What they stand for.
    pub view: View,
    /// The operation of a reducing collective.
    pub op: Option<OpKind>,
    /// A scaled sum's factor, as bits, or the fingerprint of a custom operation's name.
    pub op_detail: u64,
    /// Elements in the whole buffer; 0 where counts are compared pair by pair.
    pub count: u64,
    /// The fingerprint of uneven counts and of a list's lengths; 0 when there are none.
    pub shape: u64,
    /// The root, or a message's tag.
    pub root: u32,
    /// How the elements travel.
    pub wire: Wire,
    /// The algorithm, which with `channels` names the schedule.
    pub algorithm: Algorithm,
    /// The number of rings.
    pub channels: u8,
    /// Elements in a full segment: a power of two.
    pub segment_len: u32,
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { collective, dtype, view, count, root, algorithm, channels, .. } = *self;
        let dtype = if view == View::Plain { dtype.to_string() } else { format!("{dtype} (as {view})") };
        match collective {
            Collective::Barrier => return f.write_str(if self.is_sync { "sync" } else { "barrier" }),
            _ if collective.is_message() => write!(f, "{count} {dtype} with tag {root}")?,
            _ if collective.counts_pairwise() => write!(f, "{collective} of {dtype}")?,
            _ => write!(f, "{collective} of {count} {dtype}")?,
        }
        if self.shape != 0 {
            write!(f, " in lengths with fingerprint {:08x}", self.shape as u32)?;
        }
        match self.op {
            Some(OpKind::ScaledSum) => write!(f, ", sum scaled by {}", f64::from_bits(self.op_detail))?,
            Some(OpKind::Custom) => write!(f, ", custom operation {:08x}", self.op_detail as u32)?,
            Some(op) => write!(f, ", {op}")?,
            None => {}
        }
        if collective.has_root() {
            write!(f, ", root {root}")?;
        }
        if self.wire != Wire::Exact {
            write!(f, ", as {} on the wire", self.wire)?;
        }
        match channels {
            _ if collective.is_message() => Ok(()),
            0 | 1 => write!(f, " ({algorithm})"),
            _ => write!(f, " ({algorithm}, {channels} channels)"),
        }
    }
}
