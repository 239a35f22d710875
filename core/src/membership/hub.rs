//! The hub's rules, without its sockets.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use super::survey::Survey;
use super::{is_overdue, ticks};
use crate::plan::Preferences;
use crate::wire::{Answer, Calls, Farewell, FromHub, Joining, ToHub, Wait, Welcome};
use crate::{Error, MAX_RANKS, Rank};

/// Ticks for which a broken link waits for news of a lost rank, which would explain it.
const LINK_GRACE: u32 = 2;

/// How a hub runs its group.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HubConfig {
    /// The ranks in the group.
    pub size: usize,
    /// Ranks below this are kept for those who claim them by number.
    pub reserved: usize,
    /// The rank in whose process the hub runs.
    pub inside: Option<Rank>,
    /// A rank that is silent for this long is lost. 15 s by default.
    pub timeout: Duration,
    /// A wait this long is worth a line on standard error. 30 s by default.
    pub patience: Duration,
}

impl HubConfig {
    /// The defaults for a group of `size`.
    pub fn new(size: usize) -> Self {
        Self {
            size,
            reserved: 0,
            inside: None,
            timeout: Duration::from_secs(15),
            patience: Duration::from_secs(30),
        }
    }
}

/// Names one control socket to the hub.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seat(u64);

struct Member {
    /// Once the group has formed, its `rank` is set.
    joining: Joining,
    silent_ticks: u32,
    /// After it has said farewell, the ranks that have yet to release it.
    held_by: Option<BTreeSet<Rank>>,
    held_ticks: u32,
}

impl Member {
    fn is_released(&self) -> bool {
        self.held_by.as_ref().is_some_and(BTreeSet::is_empty)
    }
}

/// One group's hub. Drivers feed it messages and ticks, and deliver what [`Hub::poll_message`] yields.
pub struct Hub {
    config: HubConfig,
    members: BTreeMap<Seat, Member>,
    next_seat: u64,
    /// By rank; empty until the group has formed.
    seats: Vec<Seat>,
    /// Ticks since the first rank joined.
    age: u32,
    surveys: BTreeMap<(u64, u64), Survey>,
    broken_link: Option<(Error, u32)>,
    failure: Option<Error>,
    outbox: VecDeque<(Seat, FromHub)>,
}

impl Hub {
    /// A hub that waits for its ranks.
    pub fn new(config: HubConfig) -> Result<Self, Error> {
        if !(1..=MAX_RANKS).contains(&config.size) {
            return Err(Error::Setup(format!("a group has 1 to {MAX_RANKS} ranks, not {}", config.size)));
        }
        Ok(Self {
            config,
            members: BTreeMap::new(),
            next_seat: 0,
            seats: Vec::new(),
            age: 0,
            surveys: BTreeMap::new(),
            broken_link: None,
            failure: None,
            outbox: VecDeque::new(),
        })
    }

    /// The next message to deliver.
    pub fn poll_message(&mut self) -> Option<(Seat, FromHub)> {
        self.outbox.pop_front()
    }

    /// Why the group failed, if it has.
    pub fn failure(&self) -> Option<&Error> {
        self.failure.as_ref()
    }

    /// Whether the group has ended and all its ranks have hung up.
    pub fn is_over(&self) -> bool {
        self.members.is_empty() && (!self.seats.is_empty() || self.failure.is_some())
    }

    /// Seats a rank, or says why not.
    pub fn join(&mut self, joining: Joining) -> Result<Seat, String> {
        let HubConfig { size, reserved, .. } = self.config;
        if let Some(failure) = &self.failure {
            return Err(format!("the group has failed: {failure}"));
        }
        if let Some(expected) = joining.size.filter(|&expected| expected != size) {
            return Err(format!("the group has {size} ranks, but this rank expects {expected}"));
        }
        let claims = || self.members.values().map(|member| member.joining.rank);
        let takes_open_seat = |claim: Option<Rank>| claim.is_none_or(|rank| rank >= reserved);
        match joining.rank {
            Some(rank) if rank >= size => return Err(format!("rank {rank} is not in a group of {size}")),
            Some(rank) if claims().any(|claim| claim == Some(rank)) => {
                return Err(format!("rank {rank} has joined already"));
            }
            claim
                if !self.seats.is_empty()
                    || takes_open_seat(claim)
                        && claims().filter(|&claim| takes_open_seat(claim)).count() + reserved >= size =>
            {
                return Err(format!("the group of {size} is full"));
            }
            _ => {}
        }
        let preferences = self
            .members
            .values()
            .try_fold(joining.preferences, |merged, member| merged.merge(member.joining.preferences))?;

        let seat = Seat(self.next_seat);
        self.next_seat += 1;
        self.members.insert(seat, Member { joining, silent_ticks: 0, held_by: None, held_ticks: 0 });
        self.outbox.push_back((seat, FromHub::Ping { timeout: self.config.timeout }));
        if self.members.len() == size {
            self.form(preferences);
        }
        Ok(seat)
    }

    fn unclaimed(&self) -> Vec<Rank> {
        let claimed: BTreeSet<_> = self.members.values().filter_map(|member| member.joining.rank).collect();
        (0..self.config.size).filter(|rank| !claimed.contains(rank)).collect()
    }

    fn form(&mut self, preferences: Preferences) {
        let mut free = self.unclaimed().into_iter();
        self.members
            .values_mut()
            .for_each(|member| member.joining.rank = member.joining.rank.or_else(|| free.next()));
        self.seats = self.members.keys().copied().collect();
        self.seats.sort_by_key(|seat| self.members[seat].joining.rank);

        let joinings = || self.seats.iter().map(|seat| &self.members[seat].joining);
        let mut machines = BTreeMap::new();
        let mut machine = |name| {
            let next = machines.len() as u32;
            *machines.entry(name).or_insert(next)
        };
        let welcome = Welcome {
            rank: 0,
            epoch: 1,
            addresses: joinings().map(|joining| joining.address.clone()).collect(),
            machines: joinings().map(|joining| machine(&joining.machine)).collect(),
            preferences,
            hub_inside: self.config.inside,
            patience: self.config.patience,
        };
        (0..self.config.size)
            .for_each(|rank| self.tell(rank, FromHub::Welcome(Welcome { rank, ..welcome.clone() })));
    }

    fn tell(&mut self, rank: Rank, message: FromHub) {
        if let Some(&seat) = self.seats.get(rank).filter(|seat| self.members.contains_key(seat)) {
            self.outbox.push_back((seat, message));
        }
    }

    /// Ends the group. Every rank gets the first error.
    pub fn fail(&mut self, error: Error) {
        if self.failure.is_none() {
            let listeners = self.members.iter().filter(|(_, member)| !member.is_released());
            self.outbox.extend(listeners.map(|(&seat, _)| (seat, FromHub::Failed(error.clone()))));
            self.failure = Some(error);
        }
    }

    /// A rank's process has ended. If it had joined, its socket tells the hub more.
    pub fn exited(&mut self, rank: Rank, cause: String) {
        if self.seats.is_empty() {
            self.fail(Error::RankLost { rank, cause });
        }
    }

    /// A control socket has closed.
    pub fn lost(&mut self, seat: Seat, cause: String) {
        // One that has no rank yet, such as a tab being reloaded, just frees its seat.
        if let Some(member) = self.members.remove(&seat)
            && let Some(rank) = member.joining.rank
        {
            if member.is_released() {
                (0..self.seats.len()).for_each(|leaver| self.release(leaver, rank));
            } else {
                self.fail(Error::RankLost { rank, cause });
            }
        }
    }

    /// Takes a rank's message.
    pub fn hear(&mut self, seat: Seat, message: ToHub) {
        let Some(member) = self.members.get_mut(&seat) else { return };
        member.silent_ticks = 0;
        let Some(rank) = member.joining.rank.filter(|_| !self.seats.is_empty() && self.failure.is_none())
        else {
            return;
        };
        match message {
            ToHub::Pong => {}
            ToHub::Summon { peer } => self.tell(peer, FromHub::Dial { peer: rank }),
            ToHub::Report { calls, answers } => self.report(calls, answers),
            ToHub::LinkLost { peer, cause } => {
                self.broken_link.get_or_insert((Error::LinkLost { rank, peer, cause }, 0));
            }
            ToHub::Fail(error) => self.fail(error),
            ToHub::Leave(farewell) => self.leave(rank, &farewell),
            // The rank that hosts the hub stays until the others have hung up.
            ToHub::Release { leaver } if Some(leaver) == self.config.inside => {}
            ToHub::Release { leaver } => self.release(leaver, rank),
        }
    }

    fn report(&mut self, Calls { team, members, count: number }: Calls, answers: Vec<(Rank, Answer)>) {
        let members = if members.is_empty() { (0..self.config.size).collect() } else { members };
        let known = self.surveys.remove(&(team, number));
        let is_new = known.is_none();
        let mut survey = known.unwrap_or_else(|| Survey::new(members));
        answers.into_iter().for_each(|(rank, answer)| survey.note(rank, answer));
        if is_new {
            survey.silent().into_iter().for_each(|rank| self.tell(rank, FromHub::Ask { team, number }));
        }
        self.judge((team, number), survey);
    }

    fn judge(&mut self, call: (u64, u64), survey: Survey) {
        match survey.verdict(call.1) {
            None => drop(self.surveys.insert(call, survey)),
            Some(Err(error)) => self.fail(error),
            Some(Ok(())) => {}
        }
    }

    fn leave(&mut self, leaver: Rank, farewell: &Farewell) {
        let present: BTreeSet<_> = self.members.values().filter_map(|member| member.joining.rank).collect();
        for &rank in present.iter().filter(|&&rank| rank != leaver) {
            let shared = |calls: &&Calls| calls.members.is_empty() || calls.members.contains(&rank);
            let farewell = Farewell {
                calls: farewell.calls.iter().filter(shared).cloned().collect(),
                tallies: farewell.tallies.iter().filter(|(peer, _)| *peer == rank).copied().collect(),
            };
            self.tell(rank, FromHub::Left { leaver, farewell });
        }
        self.members.entry(self.seats[leaver]).and_modify(|member| member.held_by = Some(present));
        self.release(leaver, leaver);
    }

    fn release(&mut self, leaver: Rank, by: Rank) {
        if let Some(member) = self.seats.get(leaver).and_then(|seat| self.members.get_mut(seat))
            && let Some(held_by) = &mut member.held_by
            && held_by.remove(&by)
            && held_by.is_empty()
        {
            self.tell(leaver, FromHub::Released);
        }
    }

    /// Lets one [`TICK`](super::TICK) pass.
    pub fn tick(&mut self) {
        let HubConfig { timeout, patience, .. } = self.config;
        self.age = if self.members.is_empty() { 0 } else { self.age.wrapping_add(1) };
        let mut frozen = Vec::new();
        for (&seat, member) in &mut self.members {
            member.silent_ticks += 1;
            if let Some(held_by) = member.held_by.as_ref().filter(|held_by| !held_by.is_empty()) {
                member.held_ticks += 1;
                if member.held_ticks == ticks(patience) {
                    self.outbox.push_back((
                        seat,
                        FromHub::Late { wait: Wait::Close, ranks: held_by.iter().copied().collect() },
                    ));
                }
            }
            if is_overdue(member.silent_ticks, timeout) {
                frozen.push(seat);
            } else if self.age.is_multiple_of((ticks(timeout) / 8).clamp(1, 4)) {
                self.outbox.push_back((seat, FromHub::Ping { timeout }));
            }
        }
        for seat in frozen {
            self.lost(seat, format!("it has not answered for {timeout:?}; it is frozen or cut off"));
            // Should it wake up, it learns what happened.
            let unseated = || {
                Error::Setup(format!("the hub gave up on this rank, which did not answer for {timeout:?}"))
            };
            self.outbox.push_back((seat, FromHub::Failed(self.failure.clone().unwrap_or_else(unseated))));
        }

        if self.seats.is_empty() && self.age == ticks(patience) {
            // Those who claimed no rank will get the last ones.
            let mut ranks = self.unclaimed();
            ranks.truncate(self.config.size - self.members.len());
            self.outbox.extend(
                self.members
                    .keys()
                    .map(|&seat| (seat, FromHub::Late { wait: Wait::Join, ranks: ranks.clone() })),
            );
        }
        for (call, mut survey) in std::mem::take(&mut self.surveys) {
            survey.tick();
            if survey.age == ticks(patience) {
                let ranks = survey.silent();
                survey.answers.keys().for_each(|&rank| {
                    self.tell(
                        rank,
                        FromHub::Late {
                            wait: Wait::Call { team: call.0, number: call.1 },
                            ranks: ranks.clone(),
                        },
                    )
                });
            }
            self.judge(call, survey);
        }
        if let Some((error, age)) = self.broken_link.take() {
            if age + 1 >= LINK_GRACE { self.fail(error) } else { self.broken_link = Some((error, age + 1)) }
        }
    }
}
