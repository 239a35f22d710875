//! Says in words what a call waits for.

use super::call::{ActiveCall, Hold};
use super::lifecycle::Executor;
use crate::wire::{Key, Obstacle};
use crate::{Rank, Team};

/// How many steps are followed from one held call to the next.
const LONGEST_CHAIN: usize = 8;

impl ActiveCall {
    /// As in "a send of 3 f32 with tag 1".
    pub fn describe(&self) -> String {
        let (signature, place) = (self.plan.signature, self.team.describe());
        match self.progress.key {
            Key::Collective { number, .. } => format!("call {number}, {signature}{place},"),
            Key::Sent { .. } => format!("a send of {signature}{place}"),
            Key::Posted(_) | Key::Received { .. } => format!("a receive of {signature}{place}"),
        }
    }

    /// The ranks that it deals with. None stands for any.
    pub fn peers(&self) -> &[Rank] {
        match &self.hold {
            Some(Hold::Unmatched(address)) => address.from.as_slice(),
            _ => &self.plan.program.peers,
        }
    }

    /// Whether it waits for other ranks, and not just for earlier calls of this one.
    pub fn is_running(&self) -> bool {
        match (self.hold, self.progress.key) {
            (Some(Hold::Memory | Hold::Earlier), _) => false,
            (Some(Hold::Unmatched(_) | Hold::Sender), _) | (_, Key::Sent { .. }) => true,
            (None, _) => self.allotment.is_some(),
        }
    }
}

impl Executor {
    /// The earlier call that keeps this one from running, or this one. `None` is a call of another group.
    pub fn first_blocker<'a>(&'a self, mut call: &'a ActiveCall) -> Option<&'a ActiveCall> {
        for _ in 0..LONGEST_CHAIN {
            call = match (call.hold, call.progress.key, &call.claim) {
                (Some(Hold::Memory), _, Some(claim)) => {
                    let ticket = claim.first_blocker();
                    self.calls()
                        .find(|call| call.claim.as_ref().is_some_and(|claim| claim.ticket == ticket))?
                }
                (_, Key::Collective { team, .. }, _) if !call.is_running() => self.queue.first_of(team)?,
                _ => break,
            };
        }
        Some(call)
    }

    /// If a receive's sender has offered a message that it does not take, a clause that says so.
    pub fn passed_over(&self, call: &ActiveCall) -> Option<String> {
        let Some(Hold::Unmatched(address)) = call.hold else { return None };
        let offer = self.queue.mailbox.passed_over(address)?;
        let place = if offer.team == address.team { "" } else { " in another group" };
        Some(format!(
            "rank {}'s message with tag {}{place} has come, and has no receive",
            offer.from, offer.tag
        ))
    }

    /// What only other ranks can do for a call, or for the call that it is held behind.
    pub fn obstacle(&self, call: &ActiveCall) -> Option<(String, Obstacle)> {
        let blocker = self.first_blocker(call)?;
        let obstacle = match (blocker.hold, blocker.progress.key) {
            (_, Key::Collective { team, number }) if team != Team::ALONE => {
                Obstacle::Collective { team, number }
            }
            (Some(Hold::Unmatched(address)), _) if address.from.is_none() => {
                let others = blocker.team.members.iter().filter(|&&member| member != self.rank);
                Obstacle::Message(others.copied().collect())
            }
            (Some(Hold::Unmatched(_) | Hold::Sender), _) => Obstacle::Message(blocker.peers().to_vec()),
            (None, Key::Sent { to, .. }) if !blocker.has_been_granted() => Obstacle::Message(vec![to]),
            _ => return None,
        };
        let mut words = call.describe();
        if blocker.progress.id != call.progress.id {
            words = format!("{}, behind {}", words.trim_end_matches(','), blocker.describe());
        }
        let hint = self.passed_over(blocker).map(|hint| format!(" ({hint})"));
        Some((words + &hint.unwrap_or_default(), obstacle))
    }

    /// The collectives that this rank has begun and holds back, which the hub would otherwise count as under way.
    pub fn held_collectives(&self) -> impl Iterator<Item = (u64, u64)> {
        self.calls().filter(|call| !call.is_running()).filter_map(|call| match call.progress.key {
            Key::Collective { team, number } => Some((team, number)),
            _ => None,
        })
    }
}
