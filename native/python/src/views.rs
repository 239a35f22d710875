//! Calls on elements that stand for another type, such as complex numbers and 8-bit floats.

use webccl::{Collective, Op, Operator, Rank, Request, View, Wire};

use crate::span::Span;

/// Sets the request's view from the arrays that this rank uses, or says why the call has no meaning for them.
pub fn apply(
    request: &mut Request,
    (rank, size): (Rank, usize),
    sources: &[Span],
    targets: &[Span],
) -> Result<(), String> {
    let (collective, is_root) = (request.collective, request.root == Some(rank));
    let (sources, targets) = match collective {
        Collective::Scatter if !is_root => (&[][..], targets),
        Collective::Gather | Collective::Reduce if !is_root && !sources.is_empty() => (sources, &[][..]),
        _ => (sources, targets),
    };
    let mut spans = sources.iter().chain(targets);
    let Some(first) = spans.next() else { return Ok(()) };
    if let Some(other) = spans.find(|span| span.view != first.view) {
        return Err(format!("one array holds {} and another {}", first.type_name(), other.type_name()));
    }
    request.view = first.view;
    match (first.view, &request.operator) {
        (View::Plain, _) => Ok(()),
        (View::Complex, None | Some(Operator::BuiltIn(Op::Sum | Op::Avg | Op::ScaledSum(_)))) => {
            let is_gathered = matches!(collective, Collective::AllGather | Collective::Gather);
            count_parts(request, size, if is_gathered { targets } else { sources })
        }
        (View::Complex, _) => Err("complex numbers can only be summed or averaged".into()),
        (view, Some(_)) => Err(format!("arrays of {view} can be moved but not reduced; convert them first")),
        (view, None) if request.wire != Wire::Exact => Err(format!("arrays of {view} cannot be compressed")),
        _ => Ok(()),
    }
}

/// The caller counts complex numbers, and webccl their parts. No share may end between two parts of one.
fn count_parts(request: &mut Request, size: usize, whole: &[Span]) -> Result<(), String> {
    let numbers: usize = whole.iter().map(|span| span.bytes() / span.dtype.size() / 2).sum();
    if request.collective.has_shares() && request.counts.is_none() && !numbers.is_multiple_of(size) {
        if request.collective == Collective::AllToAll {
            return Err(format!("all-to-all cannot divide {numbers} complex numbers among {size} ranks"));
        }
        request.counts =
            Some((0..size).map(|rank| numbers / size + usize::from(rank < numbers % size)).collect());
    }
    for count in request.counts.iter_mut().chain(&mut request.receive_counts).flatten() {
        *count = count.saturating_mul(2);
    }
    Ok(())
}
