//! A call's arrays, as webccl's buffers.

use std::collections::HashMap;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use webccl::{Buffer, Buffers, Collective, Fused, Rank, Request, View, Wire};
use webccl_core::memory::{Memories, Region, RegionSet};

use crate::snapshot::Snapshot;
use crate::span::Span;

pub struct Arrays {
    /// The input, or with no `output`, the buffer to work on in place.
    first: Box<dyn Buffer>,
    output: Option<Box<dyn Buffer>>,
    /// Those among the buffers.
    snapshots: Vec<Snapshot>,
}

impl Arrays {
    /// Makes webccl refuse the call, which then takes its place in the order of calls all the same.
    pub fn refused(cause: String) -> Self {
        Self { first: Box::new(Refusal(cause)), output: None, snapshots: Vec::new() }
    }

    /// `sources` are only read. With none, the call works in place on `targets`.
    pub fn new(
        request: &Request,
        place: (Rank, usize),
        sources: Option<Vec<Span>>,
        targets: Option<Vec<Span>>,
    ) -> PyResult<Self> {
        let is_own_share = |share: &[Span], whole: &[Span]| match (share, whole, &request.counts) {
            ([share], [whole], None) => is_share_of(share, whole, place),
            _ => false,
        };
        let is_written = writes_targets(request, place);
        match (request.collective, sources, targets) {
            (Collective::Receive, None, Some(targets)) => {
                check_outputs(&targets, is_written)?;
                Ok(Self::of(targets, |_, _| false))
            }
            (_, None, targets) => Self::in_place(targets.unwrap_or_default(), is_written),
            (_, Some(sources), None) => Ok(Self::of(read_only(sources), |_, _| false)),
            (Collective::AllGather, Some(share), Some(whole)) if is_own_share(&share, &whole) => {
                Self::in_place(whole, is_written)
            }
            (Collective::ReduceScatter, Some(whole), Some(share)) if is_own_share(&share, &whole) => {
                Self::in_place(whole, is_written)
            }
            (_, Some(sources), Some(targets)) => {
                check_outputs(&targets, is_written)?;
                let outputs = Outputs::of(&targets);
                let input = Self::of(read_only(sources), |_, source| is_written && outputs.overlap(source));
                Ok(Self { output: Some(Self::of(targets, |_, _| false).first), ..input })
            }
        }
    }

    /// An array that comes several times, as tied weights do, is written once. Its earlier entries still take
    /// part, as snapshots, since another rank may have different arrays there.
    fn in_place(spans: Vec<Span>, is_written: bool) -> PyResult<Self> {
        check_outputs(&spans, is_written)?;
        if spans.len() < 2 {
            return Ok(Self::of(spans, |_, _| false));
        }
        let last: HashMap<_, _> =
            spans.iter().enumerate().map(|(index, span)| (span.place(), index)).collect();
        Ok(Self::of(spans, |index, span| is_written && last[&span.place()] != index))
    }

    /// One buffer of all the spans, with a snapshot in place of each host span that needs one.
    fn of(spans: Vec<Span>, needs_snapshot: impl Fn(usize, &Span) -> bool) -> Self {
        let (is_list, mut snapshots) = (spans.len() > 1, Vec::new());
        let mut parts = spans.into_iter().enumerate().map(|(index, span)| -> Box<dyn Buffer> {
            if span.is_on_host() && needs_snapshot(index, &span) {
                let snapshot = Snapshot::of(span);
                snapshots.push(snapshot.clone());
                Box::new(snapshot)
            } else if span.is_on_host() && is_list {
                // A list takes no read-only slices.
                Box::new(span)
            } else {
                span.into_buffer()
            }
        });
        let first = if is_list {
            Box::new(Fused::new(parts))
        } else {
            parts.next().unwrap_or_else(|| Box::new(Vec::<u8>::new()))
        };
        Self { first, output: None, snapshots }
    }
}

/// An elastic group's state. Its arrays are copied one at a time, so they may share memory.
pub fn output(spans: Vec<Span>) -> PyResult<Box<dyn Buffer>> {
    // A single read-only array will do for a rank that only hands its state out.
    check_outputs(&spans, !matches!(&spans[..], [only] if !only.is_writable))?;
    let mut parts: Vec<_> = spans.into_iter().map(|span| Viewed(span.view, span.into_buffer())).collect();
    Ok(match parts.len() {
        0 => Box::new(Vec::<u8>::new()),
        1 => Box::new(parts.remove(0)),
        _ => Box::new(Fused::new(parts)),
    })
}

/// A part of a state, whose view ranks compare as they do its type.
struct Viewed(View, Box<dyn Buffer>);

impl Buffer for Viewed {
    fn lend<'a>(&'a mut self, into: &mut Memories<'a>) -> Result<(), String> {
        self.1.lend(into)
    }

    fn view(&self) -> View {
        self.0
    }
}

fn is_share_of(share: &Span, whole: &Span, (rank, size): (Rank, usize)) -> bool {
    [share, whole].iter().all(|span| span.is_slice() && span.is_writable)
        && share.dtype == whole.dtype
        && share.bytes() * size == whole.bytes()
        && share.address() == whole.address() + rank * share.bytes()
}

fn writes_targets(request: &Request, (rank, size): (Rank, usize)) -> bool {
    let is_root = request.root == Some(rank);
    match request.collective {
        Collective::Reduce | Collective::Gather => is_root,
        // With compression, the root must end with what the others receive.
        Collective::Broadcast => !is_root || (request.wire != Wire::Exact && size > 1),
        _ => true,
    }
}

fn read_only(mut spans: Vec<Span>) -> Vec<Span> {
    spans.iter_mut().for_each(|span| span.is_writable = false);
    spans
}

fn check_outputs(spans: &[Span], is_written: bool) -> PyResult<()> {
    for (index, span) in spans.iter().enumerate().filter(|_| is_written) {
        let cause = match spans.len() {
            1 if !span.is_writable => "the call writes its output, but the array is read-only".into(),
            _ if !span.is_writable => format!("array {index} of the list is read-only"),
            _ if span.overlaps_itself() => "an array whose elements share memory cannot be written".into(),
            _ => continue,
        };
        return Err(PyValueError::new_err(cause));
    }
    Ok(())
}

/// The memory that a call writes. Most calls have one output, which needs no index.
enum Outputs {
    One(Region),
    Many(RegionSet),
}

impl Outputs {
    fn of(spans: &[Span]) -> Self {
        if let [only] = spans {
            return Self::One(only.region());
        }
        let mut regions = RegionSet::default();
        spans.iter().for_each(|span| regions.insert(span.region(), 0));
        Self::Many(regions)
    }

    fn overlap(&self, span: &Span) -> bool {
        match self {
            Self::One(region) => region.overlaps(&span.region()),
            Self::Many(regions) => regions.overlaps(&span.region()),
        }
    }
}

struct Refusal(String);

impl Buffer for Refusal {
    fn lend<'a>(&'a mut self, _: &mut Memories<'a>) -> Result<(), String> {
        Err(self.0.clone())
    }
}

impl Buffers for Arrays {
    fn lend_all<'a>(&'a mut self, into: &mut Memories<'a>) -> Result<usize, String> {
        self.first.lend(into)?;
        let inputs = into.len();
        self.output.as_mut().map_or(Ok(0), |output| output.lend(into).map(|()| inputs))
    }

    fn prepare(&mut self) -> Result<(), String> {
        self.snapshots.iter().try_for_each(Snapshot::take)
    }

    fn originals(&self, into: &mut Vec<Region>) {
        into.extend(self.snapshots.iter().map(Snapshot::original));
    }
}
