//! A call's arrays, as webccl's buffers.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use webccl::{Buffer, Buffers, Collective, Fused, Rank, Request};
use webccl_core::memory::Memories;

use crate::span::Span;

/// One buffer to work in place, or an input and an output.
pub struct Arrays(Box<dyn Buffer>, Option<Box<dyn Buffer>>);

impl Arrays {
    /// Makes webccl refuse the call, which then takes its place in the order of calls all the same.
    pub fn refused(cause: String) -> Self {
        Self(Box::new(Refusal(cause)), None)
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
        let in_place = |spans| Ok(Self(output(spans)?, None));
        match (request.collective, sources, targets) {
            (_, None, targets) => in_place(targets.unwrap_or_default()),
            (_, Some(sources), None) => Ok(Self(input(sources), None)),
            (Collective::AllGather, Some(share), Some(whole)) if is_own_share(&share, &whole) => {
                in_place(whole)
            }
            (Collective::ReduceScatter, Some(whole), Some(share)) if is_own_share(&share, &whole) => {
                in_place(whole)
            }
            (_, Some(mut sources), Some(targets)) => {
                for source in sources.iter_mut().filter(|source| source.is_on_host()) {
                    let read = source.extent();
                    let mut written = targets.iter().map(Span::extent);
                    if written.any(|written| written.start < read.end && read.start < written.end) {
                        *source = source.snapshot()?;
                    }
                }
                Ok(Self(input(sources), Some(output(targets)?)))
            }
        }
    }
}

fn is_share_of(share: &Span, whole: &Span, (rank, size): (Rank, usize)) -> bool {
    [share, whole].iter().all(|span| span.is_contiguous() && span.is_writable)
        && share.dtype == whole.dtype
        && share.bytes() * size == whole.bytes()
        && share.extent().start == whole.extent().start + rank * share.bytes()
}

fn input(mut spans: Vec<Span>) -> Box<dyn Buffer> {
    spans.iter_mut().for_each(|span| span.is_writable = false);
    joined(spans)
}

/// Only webccl knows whether this rank writes it, and refuses the call if so and it is a read-only slice.
pub fn output(mut spans: Vec<Span>) -> PyResult<Box<dyn Buffer>> {
    let is_list = spans.len() > 1;
    for (index, span) in spans.iter_mut().enumerate() {
        if !span.is_writable && is_list {
            return Err(PyValueError::new_err(format!("array {index} of the list is read-only")));
        } else if !span.is_writable && !span.is_contiguous() {
            *span = span.snapshot()?;
        } else if span.overlaps_itself() {
            return Err(PyValueError::new_err("an array whose elements share memory cannot be written"));
        }
    }
    Ok(joined(spans))
}

fn joined(mut spans: Vec<Span>) -> Box<dyn Buffer> {
    match spans.len() {
        0 => Box::new(Vec::<u8>::new()),
        1 => spans.remove(0).into_buffer(),
        _ if spans.iter().all(Span::is_on_host) => Box::new(Fused::new(spans)),
        _ => Box::new(Fused::new(spans.into_iter().map(Span::into_buffer))),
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
        self.0.lend(into)?;
        let inputs = into.len();
        self.1.as_mut().map_or(Ok(0), |output| output.lend(into).map(|()| inputs))
    }
}
