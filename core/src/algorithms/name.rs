//! The names by which callers force an algorithm, and ranks compare theirs.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, FromRepr, VariantArray};

/// An algorithm's name. Some serve several collectives.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Display,
    EnumString,
    FromRepr,
    VariantArray,
    Serialize,
    Deserialize,
)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
#[repr(u8)]
#[non_exhaustive]
pub enum Algorithm {
    /// Chunks travel around rings: the fewest bytes, and the most hops.
    Ring,
    /// Up and down two binary trees, each with half of the buffer.
    DoubleTree,
    /// Pairs exchange the whole buffer, log n times.
    RecursiveDoubling,
    /// Pairs exchange ever smaller parts, and then ever larger ones.
    HalvingDoubling,
    /// Each chunk goes straight to the rank that needs it.
    Direct,
    /// Within each machine, and then between them.
    Hierarchical,
    /// Shares travel in log n hops, for any n.
    Circulant,
    /// Along a tree whose reach doubles at each hop.
    Binomial,
    /// From each rank to the next.
    Chain,
    /// The root deals out parts, which the others exchange.
    ScatterAllGather,
    /// Half of the buffer goes down each side of a tree, and the sides swap.
    SplitBinaryTree,
    /// Each rank exchanges with each other.
    Pairwise,
    /// Signals go 1, 2, 4 and more ranks ahead.
    Dissemination,
}

impl Algorithm {
    /// All names, for a message.
    #[doc(hidden)]
    pub fn names() -> String {
        Self::VARIANTS.iter().map(Self::to_string).collect::<Vec<_>>().join(", ")
    }
}
