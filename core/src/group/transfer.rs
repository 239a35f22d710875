//! How `sync` compares the founders' states, and brings the source's to those who lack it.

use std::ops::Range;
use std::task::Poll;
use std::time::Duration;

use futures::FutureExt;
use sha2::{Digest, Sha256};

use super::handle::Group;
use crate::arithmetic::{DType, Op, View};
use crate::memory::{Draft, State};
use crate::{Error, Rank, Result};

/// The first piece is short, as nothing is known of the links yet.
const SHORTEST_PIECE: u64 = 16 << 10;

/// A piece is at most this many times as long as one that has been timed.
const GROWTH: u64 = 8;

/// The most of its state that a rank which holds it copies to the host at a time.
const WINDOW: u64 = 8 << 20;

/// Local copies in flight, so that many small GPU buffers share a wait.
const COPIES: usize = 64;

/// Work on a state can take longer than any deadline. So it is done in pieces that each fit well within
/// one, and all members meet between pieces: the deadline then finds a rank that is stuck, and spares one that is slow.
struct Pace<'g> {
    group: &'g Group,
    /// The state's bytes, on a rank that works on it.
    total: Option<u64>,
    /// The last piece, and when it began.
    piece: Range<u64>,
    begun: Duration,
    /// The length that this rank wants for the next.
    wanted: u64,
}

impl<'g> Pace<'g> {
    fn new(group: &'g Group, total: Option<u64>) -> Self {
        let wanted = if group.deadline.is_some() { SHORTEST_PIECE } else { u64::MAX };
        Self { group, total, piece: 0..0, begun: Duration::ZERO, wanted }
    }

    /// The windows of the next piece, if any is left. It is the shortest that a member wants.
    async fn next(&mut self) -> Result<Option<impl Iterator<Item = Range<u64>> + use<>>> {
        let done = self.piece.end;
        let mut len = [self.total.map_or(self.wanted, |total| self.wanted.min(total - done))];
        self.group.all_reduce(&mut len, Op::Min).await?;

        // Only now is the slowest rank known to have finished the piece before.
        let now = self.group.driver.now();
        if let Some(deadline) = self.group.deadline.filter(|_| done > 0) {
            let (bytes, took) = (done - self.piece.start, now.saturating_sub(self.begun));
            // A deadline is noticed over a second late, so even the shortest leaves this much.
            let aim = (deadline / 4).max(Duration::from_millis(250));
            let fitting = bytes as f64 * aim.div_duration_f64(took);
            self.wanted =
                (fitting as u64).min(GROWTH * bytes).max(SHORTEST_PIECE).next_multiple_of(State::GRAIN);
        }
        let end = done.saturating_add(len[0]);
        (self.piece, self.begun) = (done..end, now);
        let windows = (done..end).step_by(WINDOW as usize).map(move |start| start..end.min(start + WINDOW));
        Ok((end > done).then_some(windows))
    }
}

impl Group {
    /// Fails the epoch unless the states of all `holders` are the same. Every member calls it.
    pub(super) async fn compare(&self, state: &mut State<'_>, holders: &[Rank]) -> Result<()> {
        let is_holder = holders.contains(&self.rank());
        let mut hasher = Sha256::new();
        hasher.update((state.layout().count() as u64).to_le_bytes());
        layout_words(state).iter().for_each(|word| hasher.update(word.to_le_bytes()));
        let (mut pace, mut bytes) = (Pace::new(self, is_holder.then(|| state.bytes())), Vec::new());
        while let Some(windows) = pace.next().await? {
            for window in windows.take_while(|_| is_holder) {
                self.read(state, window, &mut bytes).await?;
                hasher.update(&bytes);
            }
        }

        let mut digests = vec![<[u8; 32]>::from(hasher.finalize()); self.size()];
        self.all_gather(digests.as_flattened_mut()).await?;
        let first = holders[0];
        let Some(other) = holders.iter().find(|&&rank| digests[rank] != digests[first]) else {
            return Ok(());
        };
        let error = Error::no_single_source(&format!("rank {first} and rank {other} have different states"));
        // Through the hub, so that all members return it or none does.
        self.driver.update(|node| node.fail(error.clone()));
        Err(error)
    }

    /// Puts the state of `source` into the `copy` of each of `newcomers`. Every member calls it.
    pub(super) async fn transfer(
        &self,
        state: &mut State<'_>,
        copy: &mut [u8],
        source: Rank,
        newcomers: &[Rank],
    ) -> Result<()> {
        if self.rank() != source && !newcomers.contains(&self.rank()) {
            let mut pace = Pace::new(self, None);
            while pace.next().await?.is_some() {}
            return Ok(());
        }
        let team = self.subgroup("webccl newcomers", &[&[source], newcomers].concat())?;
        team.check_layout(layout_words(state)).await?;
        let (mut pace, mut bytes) = (Pace::new(self, Some(state.bytes())), Vec::new());
        while let Some(windows) = pace.next().await? {
            for window in windows {
                if self.rank() == source {
                    self.read(state, window, &mut bytes).await?;
                    team.broadcast(&mut bytes[..], 0).await?;
                } else {
                    team.broadcast(&mut copy[window.start as usize..window.end as usize], 0).await?;
                }
            }
        }
        Ok(())
    }

    /// Takes this rank out of the group, unless its state has the types and lengths of rank 0's.
    async fn check_layout(&self, ours: Vec<u64>) -> Result<()> {
        let (mut count, mut theirs) = ([ours.len() as u64 / 2], ours.clone());
        self.broadcast(&mut count, 0).await?;
        let cause = if count[0] != ours.len() as u64 / 2 {
            format!("its state is a list of {}, but the group's is one of {}", ours.len() / 2, count[0])
        } else {
            self.broadcast(&mut theirs[..], 0).await?;
            let mut pairs = ours.chunks(2).zip(theirs.chunks(2)).enumerate();
            let Some((index, (ours, theirs))) = pairs.find(|(_, (ours, theirs))| ours != theirs) else {
                return Ok(());
            };
            format!(
                "buffer {index} of its state has {}, but the group's has {}",
                describe(ours),
                describe(theirs)
            )
        };
        Err(self.driver.update(|node| node.drop_out(&cause)))
    }

    async fn read(&self, state: &mut State<'_>, window: Range<u64>, into: &mut Vec<u8>) -> Result<()> {
        into.resize((window.end - window.start) as usize, 0);
        self.copy_all(state.read(window.start, into).map_err(|cause| self.quit(&cause))?).await
    }

    pub(super) fn quit(&self, cause: &str) -> Error {
        self.driver.update(|node| node.quit(cause))
    }

    /// Runs local broadcasts. A rank that cannot leaves the group.
    pub(super) async fn copy_all(&self, drafts: impl IntoIterator<Item = Draft<'_>>) -> Result<()> {
        let mut waiting = drafts.into_iter().map(|draft| self.copy_local(draft));
        loop {
            let (mut calls, mut result) = (waiting.by_ref().take(COPIES).collect::<Vec<_>>(), Ok(()));
            if calls.is_empty() {
                return Ok(());
            }
            std::future::poll_fn(|context| {
                calls.retain_mut(|call| match call.poll_unpin(context) {
                    Poll::Pending => true,
                    Poll::Ready(outcome) => {
                        result = result.clone().and(outcome.map(drop));
                        false
                    }
                });
                if calls.is_empty() { Poll::Ready(()) } else { Poll::Pending }
            })
            .await;
            result.map_err(|error| self.quit(&error.to_string()))?;
        }
    }
}

/// Two for each buffer: its type with its view in the second byte, and its elements.
fn layout_words(state: &State) -> Vec<u64> {
    state.layout().flat_map(|(dtype, view, len)| [dtype as u64 | (view as u64) << 8, len]).collect()
}

fn describe(words: &[u64]) -> String {
    let dtype = DType::from_repr(words[0] as u8).map_or("elements".into(), |dtype| dtype.to_string());
    let view = View::from_repr((words[0] >> 8) as u8).filter(|&view| view != View::Plain);
    format!("{} {dtype}{}", words[1], view.map(|view| format!(" (as {view})")).unwrap_or_default())
}
