//! What a request means for this rank, or why it is refused.

use std::ops::Range;

use super::program::Packing;
use crate::arithmetic::{DType, Kernel, Op, Wire};
use crate::memory::{Access, Memory};
use crate::{Collective, Rank, Request, Team};

/// The kernel of a call that reduces or packs. The request's wire is checked even where `wire` replaces it.
pub fn kernel(request: &Request, dtype: DType, wire: Wire) -> Result<Option<Kernel>, String> {
    let collective = request.collective;
    let kernel = match (&request.operator, collective, request.wire) {
        (Some(operator), ..) if collective.reduces() => Kernel::new(dtype, operator),
        (None, ..) if collective.reduces() => return Err(format!("{collective} needs an operation")),
        (_, Collective::Barrier, Wire::Exact) => Kernel::new(dtype, &Op::Or.into()),
        (_, Collective::Barrier, _) => return Err("a barrier has no elements to compress".into()),
        (.., Wire::Exact) => return Ok(None),
        _ => Kernel::new(dtype, &Op::Sum.into()),
    };
    let kernel =
        kernel.and_then(|kernel| kernel.with_wire(request.wire)).map_err(|error| error.to_string())?;
    let kernel = Kernel { wire, ..kernel };
    Ok((collective.reduces() || wire == request.wire).then_some(kernel))
}

pub fn packing(collective: Collective, wire: Wire) -> Packing {
    match collective {
        _ if wire == Wire::Exact => Packing::Nothing,
        Collective::AllReduce => Packing::Results,
        _ if collective.reduces() => Packing::Operands,
        _ => Packing::Inputs,
    }
}

pub fn check_root(team: &Team, request: &Request) -> Result<Rank, String> {
    let (collective, size) = (request.collective, team.members.len());
    match request.root {
        _ if !collective.has_root() && !collective.is_message() => Ok(0),
        Some(root) if root >= size => {
            Err(format!("{collective} names rank {root}, but the group has {size} ranks"))
        }
        Some(root) if root == team.rank && collective.is_message() => {
            Err(format!("{collective} names its own rank"))
        }
        Some(root) => Ok(root),
        None if collective == Collective::Receive && size > 1 => Ok(team.rank),
        None if collective.has_root() => Err(format!("{collective} needs a root")),
        None => Err(format!("{collective} needs another rank")),
    }
}

/// The memories that this rank reads and those that it writes. It never touches the others.
pub fn roles(
    collective: Collective,
    wire: Wire,
    is_root: bool,
    memories: &[Memory],
    first_output: usize,
) -> Result<(Range<usize>, Range<usize>), String> {
    let mut inputs = 0..if first_output == 0 { memories.len() } else { first_output };
    let mut outputs = first_output..memories.len();
    let is_read_only = |memory: &Memory| memory.access() == Access::Read;
    if !collective.reduces() {
        inputs.end = 1;
    }
    match collective {
        Collective::Receive => inputs.end = 0,
        Collective::Broadcast | Collective::Scatter if !is_root => inputs.end = 0,
        Collective::Send => outputs.end = outputs.start,
        Collective::Reduce | Collective::Gather if !is_root => outputs.end = outputs.start,
        // The root must end with what the others receive.
        Collective::Broadcast if wire != Wire::Exact => {}
        // In place, the root's part is where it belongs already.
        Collective::Broadcast | Collective::Scatter if memories.len() == 1 => outputs.end = outputs.start,
        _ => {}
    }
    if memories[outputs.clone()].iter().any(is_read_only) {
        return Err(format!("{collective} writes its output, but the buffer is read-only"));
    }
    let mut dtypes = inputs.clone().chain(outputs.clone()).map(|index| memories[index].dtype);
    if let Some(first) = dtypes.next()
        && let Some(other) = dtypes.find(|&other| other != first)
    {
        return Err(format!("one buffer holds {first} and another {other}"));
    }
    for side in [&inputs, &outputs] {
        if let Some(pair) = memories[side.clone()].windows(2).find(|pair| pair[0].len != pair[1].len) {
            return Err(format!("one replica holds {} elements and another {}", pair[0].len, pair[1].len));
        }
    }
    Ok((inputs, outputs))
}
