//! One collective at one size: its buffers, its call, and what it must give.

use std::ops::Range;

use anyhow::Result;
use webccl::{Collective, DType, Group, Op, Rank, Request, Stats};

use super::Bench;
use super::pattern::Pattern;
use crate::device::Device;
use crate::tensor::Tensor;

const ROOT: Rank = 0;

pub struct Case<'g> {
    group: &'g Group,
    rank: Rank,
    request: Request,
    element: (DType, Op),
    /// Elements in the whole buffer.
    pub count: usize,
    /// Each buffer with the element of the whole at which it starts. In place there is no output.
    input: (Tensor, usize),
    output: Option<(Tensor, usize)>,
}

impl<'g> Case<'g> {
    /// The buffers of `rank`, which is this one or a page that it checks.
    pub fn new(
        group: &'g Group,
        rank: Rank,
        gpu: Option<&Device>,
        &Bench { collective, dtype, op, wire, .. }: &Bench,
        count: usize,
        in_place: bool,
    ) -> Result<Self> {
        use Collective::*;
        anyhow::ensure!(!collective.is_message() || group.size() > 1, "{collective} needs at least 2 ranks");
        let count = if collective == AllToAll { count - count % group.size() } else { count };
        let buffer = |is_share: bool| {
            let range = if is_share && !in_place { share(count, group.size(), rank) } else { 0..count };
            Tensor::new(gpu, dtype, range.len()).map(|tensor| (tensor, range.start))
        };
        let input = buffer(matches!(collective, AllGather | Gather))?;
        let output = (!in_place || collective.is_message())
            .then(|| buffer(matches!(collective, ReduceScatter | Scatter)))
            .transpose()?;
        let request =
            Request { operator: Some(op.into()), root: Some(ROOT), wire, ..Request::new(collective) };
        Ok(Self { group, rank, request, element: (dtype, op), count, input, output })
    }

    /// The elements of the input, and of the output if there is one.
    pub fn counts(&mut self) -> Vec<usize> {
        let buffers = std::iter::once(&mut self.input).chain(&mut self.output);
        buffers.map(|(tensor, _)| tensor.bytes().len() / self.element.0.size()).collect()
    }

    pub fn input_bytes(&mut self) -> &mut [u8] {
        self.input.0.bytes()
    }

    pub fn result_bytes(&mut self) -> &mut [u8] {
        self.output.as_mut().unwrap_or(&mut self.input).0.bytes()
    }

    pub async fn fill(&mut self) -> Result<()> {
        let (tensor, start) = &mut self.input;
        Pattern::input(self.element, self.rank).fill(tensor.bytes(), *start);
        tensor.upload(self.group).await
    }

    pub async fn call(&mut self) -> Result<Stats> {
        let (group, input) = (self.group, self.input.0.buffer());
        Ok(match &mut self.output {
            Some((output, _)) if self.request.collective.is_message() => {
                let (next, before) =
                    ((group.rank() + 1) % group.size(), (group.rank() + group.size() - 1) % group.size());
                let (send, receive) = (group.send(input, next, 0), group.receive(output.buffer(), before, 0));
                futures::try_join!(send.wire(self.request.wire), receive.wire(self.request.wire))?.0
            }
            Some((output, _)) => group.call(self.request.clone(), (input, output.buffer())).await?,
            None => group.call(self.request.clone(), input).await?,
        })
    }

    /// Checks the result of one call on fresh input.
    pub async fn count_wrong(&mut self) -> Result<u64> {
        use Collective::*;
        let (me, size, count, element) = (self.rank, self.group.size(), self.count, self.element);
        let (share, input) = (|rank| share(count, size, rank), |rank| Pattern::input(element, rank));
        // Ranges of the whole, each with its pattern and the element of the pattern that it starts at.
        let as_placed = |range: Range<usize>, pattern| (range.start, range, pattern);
        let expected = match self.request.collective {
            Reduce | Gather if me != ROOT => vec![],
            AllReduce | Reduce | Barrier => vec![as_placed(0..count, Pattern::reduced(element, size))],
            ReduceScatter => vec![as_placed(share(me), Pattern::reduced(element, size))],
            Broadcast => vec![as_placed(0..count, input(ROOT))],
            Scatter => vec![as_placed(share(me), input(ROOT))],
            AllGather | Gather => (0..size).map(|rank| as_placed(share(rank), input(rank))).collect(),
            AllToAll => (0..size).map(|rank| (share(me).start, share(rank), input(rank))).collect(),
            Send | Receive => vec![as_placed(0..count, input((me + size - 1) % size))],
            other => unreachable!("{other} has no benchmark"),
        };
        let (tensor, start) = self.output.as_mut().unwrap_or(&mut self.input);
        let (bytes, size) = (tensor.download(self.group).await?, element.0.size());
        let wrong = |(first, range, pattern): &(usize, Range<usize>, Pattern)| {
            pattern.count_wrong(
                &bytes[(range.start - *start) * size..][..range.len() * size],
                *first,
                self.request.wire,
            )
        };
        Ok(expected.iter().map(wrong).sum())
    }
}

fn share(count: usize, size: usize, rank: Rank) -> Range<usize> {
    let start = |rank: Rank| count / size * rank + rank.min(count % size);
    start(rank)..start(rank + 1)
}
