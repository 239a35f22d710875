//! Where chunks lie in a call's buffers.

use std::ops::Range;

use crate::schedule::{Chunk, Place};
use crate::{Collective, Request, Team};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Input,
    Output,
}

/// A chunk, or one segment of it, in elements.
#[derive(Clone, Copy)]
pub struct Piece {
    /// Where it starts in this rank's input and output, if it is there.
    pub starts: [u64; 2],
    pub len: u64,
    /// The length of the share that it is part of, which sender and receiver compare.
    pub share_len: u64,
}

impl Piece {
    pub fn segment(self, segment: u32, segment_len: u32) -> Self {
        let skipped = (u64::from(segment) * u64::from(segment_len)).min(self.len);
        let starts = self.starts.map(|start| start.wrapping_add(skipped));
        Self { starts, len: (self.len - skipped).min(segment_len.into()), ..self }
    }
}

#[derive(Clone, PartialEq)]
enum Shares {
    /// The first shares get one more element than the others.
    Even { total: u64, shares: u64 },
    /// Where each share starts, and where the last ends.
    Uneven(Vec<u64>),
}

impl Shares {
    fn new(counts: Option<&[usize]>, total: u64, shares: usize) -> Result<Self, String> {
        let Some(counts) = counts else { return Ok(Self::Even { total, shares: shares as u64 }) };
        if counts.len() != shares {
            return Err(format!("there are {} counts for {shares} ranks", counts.len()));
        }
        let mut starts = vec![0_u64];
        for (share, &count) in counts.iter().enumerate() {
            starts.push(starts[share].checked_add(count as u64).ok_or("the counts are too large")?);
        }
        let even = Self::Even { total: starts[shares], shares: shares as u64 };
        Ok(if (0..shares).all(|share| even.range(share).start == starts[share]) {
            even
        } else {
            Self::Uneven(starts)
        })
    }

    fn range(&self, share: usize) -> Range<u64> {
        match self {
            &Self::Even { total, shares } => split(total, shares, share as u64),
            Self::Uneven(starts) => starts[share]..starts[share + 1],
        }
    }

    fn len(&self, share: usize) -> u64 {
        let range = self.range(share);
        range.end - range.start
    }

    fn total(&self) -> u64 {
        match self {
            Self::Even { total, .. } => *total,
            Self::Uneven(starts) => starts[starts.len() - 1],
        }
    }

    fn longest(&self) -> u64 {
        match self {
            Self::Even { .. } => self.len(0),
            Self::Uneven(starts) => starts.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0),
        }
    }
}

fn split(total: u64, parts: u64, part: u64) -> Range<u64> {
    let start = |part: u64| total / parts * part + part.min(total % parts);
    start(part)..start(part + 1)
}

pub struct Layout {
    collective: Collective,
    size: usize,
    /// For the input and the output: the shares, and the first element that the buffer holds.
    sides: [(Shares, u64); 2],
}

impl Layout {
    /// Lays out buffers of these lengths (`None` where this rank uses none), or says why they do not fit.
    pub fn new(
        team: &Team,
        request: &Request,
        [input, output]: [Option<u64>; 2],
        in_place: bool,
    ) -> Result<Self, String> {
        use Collective::*;
        let (collective, rank, size) = (request.collective, team.rank, team.members.len());
        let own_share_only =
            [matches!(collective, AllGather | Gather), matches!(collective, ReduceScatter | Scatter)];
        let own_share_only = own_share_only.map(|only| only && !in_place);

        let whole =
            [input, output].into_iter().zip(own_share_only).find_map(|(len, only)| len.filter(|_| !only));
        let total = whole.unwrap_or_else(|| input.or(output).unwrap_or(0) * size as u64);
        let counts = request.counts.as_deref();
        let sent = match collective {
            AllToAll if counts.is_none() && !total.is_multiple_of(size as u64) => {
                return Err(format!(
                    "all-to-all cannot divide {total} elements among {size} ranks; give counts"
                ));
            }
            Barrier if total > 0 => return Err("a barrier takes no elements".into()),
            _ if collective.has_shares() => Shares::new(counts, total, size)?,
            _ if counts.is_some() => return Err(format!("{collective} takes no counts")),
            _ => Shares::new(None, total, 1)?,
        };
        let received = match request.receive_counts.as_deref() {
            Some(counts) if collective == AllToAll => Shares::new(Some(counts), 0, size)?,
            Some(_) => return Err(format!("{collective} takes no receive counts")),
            None => sent.clone(),
        };
        if collective == AllToAll && sent.len(rank) != received.len(rank) {
            return Err("all-to-all must send itself as many elements as it receives from itself".into());
        }
        if in_place && sent != received {
            return Err(
                "all-to-all in place must send each rank as many elements as it receives from it".into()
            );
        }

        let side = |name: &str, shares: Shares, len: Option<u64>, only: bool| {
            let (start, needed) =
                if only { (shares.range(rank).start, shares.len(rank)) } else { (0, shares.total()) };
            match len {
                Some(len) if len != needed => {
                    Err(format!("the {name} of {collective} holds {len} elements, but must hold {needed}"))
                }
                _ => Ok((shares, start)),
            }
        };
        let sides = [
            side("input", sent, input, own_share_only[0])?,
            side("output", received, output, own_share_only[1])?,
        ];
        Ok(Self { collective, size, sides })
    }

    pub fn total(&self) -> u64 {
        self.sides[0].0.total()
    }

    /// The fingerprint of uneven counts that all ranks must share, or 0.
    pub fn shape(&self) -> u64 {
        match &self.sides[0].0 {
            Shares::Uneven(starts) if !self.collective.counts_pairwise() => {
                crate::fingerprint(starts.iter().copied())
            }
            _ => 0,
        }
    }

    pub fn longest_share(&self) -> u64 {
        self.sides[0].0.longest().max(self.sides[1].0.longest())
    }

    /// A chunk, with each share split into `parts`. `side` is the buffer that gives its length.
    pub fn chunk(&self, side: Side, chunk: Chunk, parts: usize) -> Piece {
        let shares = Place::shares_of(self.collective, self.size, parts, chunk);
        let locate = |side: Side| {
            let (all, first) = &self.sides[side as usize];
            let share = all.range(shares[side as usize]);
            (share.start.wrapping_sub(*first), share.end - share.start)
        };
        let (_, share_len) = locate(side);
        // Parts start at multiples of 4 elements, which are whole words on a GPU.
        let quads = split(share_len.div_ceil(4), parts as u64, (chunk % parts) as u64);
        let [start, end] = [quads.start, quads.end].map(|quad| (4 * quad).min(share_len));
        let starts = [Side::Input, Side::Output].map(|side| locate(side).0.wrapping_add(start));
        Piece { starts, len: end - start, share_len }
    }
}
