//! The hub's rules, without its sockets. This file has liveness and blame.

mod deadlock;
mod gates;
mod leaving;
mod seating;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use self::deadlock::Blockages;
use self::gates::Gate;
use super::survey::Survey;
use super::{TICK, is_overdue, is_worth_a_line, ticks};
use crate::wire::{Answer, Calls, FromHub, Joining, Route, ToHub, Wait};
use crate::{Error, MAX_RANKS, Rank};

/// Ticks for which a broken link waits for news of a lost rank, which would explain it.
const LINK_GRACE: u32 = 2;

/// Links that a member of an elastic group may lose, with no call agreed on in between.
const MOST_BROKEN_LINKS: u32 = 2;

/// How a hub runs its group.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HubConfig {
    /// The ranks that the group starts with.
    pub size: usize,
    /// Ranks below this are kept for those who claim them by number.
    pub reserved: usize,
    /// The founder in whose process the hub runs.
    pub inside: Option<Rank>,
    /// A rank that is silent for this long is lost. 15 s by default.
    pub timeout: Duration,
    /// A wait this long is worth a line on standard error. 30 s by default.
    pub patience: Duration,
    /// Whether ranks send spans for a trace.
    pub traces: bool,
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
            traces: false,
        }
    }
}

/// Names one control socket to the hub.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seat(u64);

/// Whoever is at the other end of a control socket.
#[derive(Default)]
struct Guest {
    joining: Joining,
    /// Set once it is admitted.
    id: usize,
    rank: Option<Rank>,
    silent_ticks: u32,
    has_state: bool,
    broken_links: u32,
    /// The route that each peer's link has come to, where that is not the first.
    routes: BTreeMap<Seat, Route>,
    /// After it has said farewell, the ranks that have yet to release it.
    held_by: Option<BTreeSet<Rank>>,
    /// Ticks for which it has waited to be admitted, or to be released.
    held_ticks: u32,
}

impl Guest {
    fn is_released(&self) -> bool {
        self.held_by.as_ref().is_some_and(BTreeSet::is_empty)
    }
}

/// One group's hub. Drivers feed it messages and ticks, and deliver what [`Hub::poll_message`] yields.
#[derive(Default)]
pub struct Hub {
    config: HubConfig,
    guests: BTreeMap<Seat, Guest>,
    next_seat: u64,
    next_id: usize,
    /// 0 until the group has formed.
    epoch: u32,
    /// This epoch's, by rank.
    seats: Vec<Seat>,
    /// Ticks since the first rank joined.
    age: u32,
    surveys: BTreeMap<(u64, u64), Survey>,
    blockages: Blockages,
    broken_link: Option<(Error, u32)>,
    /// What ended this epoch.
    failure: Option<Error>,
    voting: Gate,
    regrouping: Gate,
    /// Set once an elastic group has formed. The next four are for such groups.
    min_size: Option<usize>,
    steps: u64,
    has_synced: bool,
    /// With fewer holders than this left at the first `sync`, the state is lost.
    least_holders: usize,
    is_admitting: bool,
    outbox: VecDeque<(Seat, FromHub)>,
}

impl Default for HubConfig {
    fn default() -> Self {
        Self::new(1)
    }
}

impl Hub {
    /// A hub that waits for its ranks.
    pub fn new(config: HubConfig) -> Result<Self, Error> {
        if !(1..=MAX_RANKS).contains(&config.size) {
            return Err(Error::Setup(format!("a group has 1 to {MAX_RANKS} ranks, not {}", config.size)));
        }
        Ok(Self { config, ..Self::default() })
    }

    /// The next message to deliver.
    pub fn poll_message(&mut self) -> Option<(Seat, FromHub)> {
        self.outbox.pop_front()
    }

    /// Why the group failed, if it has and has not recovered.
    pub fn failure(&self) -> Option<&Error> {
        self.failure.as_ref().filter(|error| !(self.is_elastic() && error.is_churn()))
    }

    /// The number of memberships so far.
    pub fn epoch(&self) -> u32 {
        self.epoch
    }

    /// Whether the group is known to go on after a failure.
    pub fn is_resilient(&self) -> bool {
        self.is_elastic() || !self.regrouping.is_empty() || (self.epoch > 1 && self.failure.is_none())
    }

    fn is_elastic(&self) -> bool {
        self.min_size.is_some()
    }

    /// Whether the group has ended and all its ranks have hung up.
    pub fn is_over(&self) -> bool {
        self.guests.is_empty() && (self.epoch > 0 || self.failure.is_some())
    }

    fn guest(&mut self, rank: Rank) -> Option<&mut Guest> {
        self.guests.get_mut(self.seats.get(rank)?)
    }

    fn tell(&mut self, rank: Rank, message: FromHub) {
        if let Some(&seat) = self.seats.get(rank).filter(|seat| self.guests.contains_key(seat)) {
            self.outbox.push_back((seat, message));
        }
    }

    /// Ends the epoch. Every rank gets the first error.
    fn fail(&mut self, error: Error) {
        if self.failure.is_some() {
            return;
        }
        if self.epoch == 0 {
            self.dismiss_all(&error);
        }
        let listeners = self.guests.iter().filter(|(_, guest)| guest.rank.is_some() && !guest.is_released());
        self.outbox.extend(listeners.map(|(&seat, _)| (seat, FromHub::Failed(error.clone()))));
        self.blockages = Blockages::default();
        (self.failure, self.surveys, self.broken_link, self.voting) =
            (Some(error), BTreeMap::new(), None, Gate::default());
    }

    fn dismiss_all(&mut self, error: &Error) {
        let seats = std::mem::take(&mut self.guests).into_keys();
        self.outbox.extend(seats.map(|seat| (seat, FromHub::Ended(error.clone()))));
    }

    /// Ends the epoch. An elastic group goes on without those who are to blame.
    fn blame(&mut self, error: Error) {
        let (has_synced, holders) = (self.has_synced, self.holders());
        let is_newcomer = |rank: &Rank| has_synced && *rank >= holders;
        let worst_linked =
            if let Error::LinkLost { rank, peer, .. } = error { self.count_break(rank, peer) } else { None };
        let culprits: Vec<_> = match &error {
            _ if !self.is_elastic() => Vec::new(),
            Error::RankFailed { rank, .. } => vec![*rank],
            Error::LinkLost { .. } => worst_linked.into_iter().collect(),
            Error::Deadline { late, .. } if late.is_empty() => {
                (0..self.seats.len()).filter(is_newcomer).collect()
            }
            Error::Deadline { late, .. } => late.clone(),
            Error::Mismatch { calls, .. } => {
                let odd = calls.iter().filter(|(_, call)| *call != calls[0].1).map(|&(rank, _)| rank);
                if odd.clone().all(|rank| is_newcomer(&rank)) { odd.collect() } else { Vec::new() }
            }
            _ => Vec::new(),
        };
        for seat in culprits.iter().filter_map(|&rank| self.seats.get(rank).copied()).collect::<Vec<_>>() {
            self.expel(seat, error.to_string());
        }
        self.fail(error);
    }

    /// The second break sends a link through the hub. Returns an end that has had too many, the younger if both have.
    fn count_break(&mut self, one: Rank, other: Rank) -> Option<Rank> {
        let count = |rank| {
            let guest = self.guest(rank)?;
            guest.broken_links += 1;
            Some((guest.broken_links, rank))
        };
        let (breaks, rank) = [one, other].map(count).into_iter().max()??;
        if breaks > 1 {
            self.remember_route(one, other, Route::Relay);
        }
        (breaks > MOST_BROKEN_LINKS).then_some(rank)
    }

    /// Should it wake up, it learns what happened.
    fn expel(&mut self, seat: Seat, cause: String) {
        if self.guests.contains_key(&seat) {
            self.outbox.push_back((seat, FromHub::Ended(Error::Dropped(cause.clone()))));
            self.unseat(seat, cause);
        }
    }

    /// A founder's process has ended. If it had joined, its socket tells the hub more.
    pub fn exited(&mut self, rank: Rank, cause: String) {
        self.give_up(Error::RankLost { rank, cause });
    }

    /// Fails a group that has yet to form.
    pub fn give_up(&mut self, error: Error) {
        if self.epoch == 0 {
            self.fail(error);
        }
    }

    /// A control socket has closed.
    pub fn lost(&mut self, seat: Seat, cause: String) {
        self.unseat(seat, cause);
        self.review_gates();
    }

    fn unseat(&mut self, seat: Seat, cause: String) {
        // One that has no rank yet, such as a tab being reloaded, just frees its seat.
        if let Some(guest) = self.guests.remove(&seat)
            && let Some(rank) = if self.epoch == 0 { guest.joining.rank } else { guest.rank }
        {
            if guest.is_released() {
                (0..self.seats.len()).for_each(|leaver| self.release(leaver, rank));
            } else {
                self.fail(Error::RankLost { rank, cause });
            }
        }
    }

    /// Takes a rank's message. Between asking to regroup and its next welcome a rank names no other,
    /// so every rank in a message is of the present epoch.
    pub fn hear(&mut self, seat: Seat, message: ToHub) {
        let Some(guest) = self.guests.get_mut(&seat) else { return };
        guest.silent_ticks = 0;
        let Some(rank) = guest.rank else { return };
        match message {
            ToHub::Pong | ToHub::Time(_) | ToHub::Trace { .. } => return,
            ToHub::Regroup { deadline } => self.regroup(rank, deadline),
            ToHub::Quit(cause) => self.unseat(seat, cause),
            _ if self.failure.is_some() => return,
            ToHub::Fail(error) => self.blame(error),
            ToHub::Summon { peer, route, tried } => {
                if !tried.is_empty() {
                    self.remember_route(rank, peer, route);
                }
                return self.tell(peer, FromHub::Summon { peer: rank, route, tried });
            }
            ToHub::Audit { peer, sent, is_answer } => {
                return self.tell(peer, FromHub::Audit { peer: rank, sent, is_answer });
            }
            ToHub::Report { calls, answers, overdue } => {
                self.report(calls, answers, overdue.map(|deadline| (rank, deadline)))
            }
            ToHub::Blocked(report) => return self.blockages.note(rank, report),
            ToHub::LinkLost { peer, cause } => {
                self.broken_link.get_or_insert((Error::LinkLost { rank, peer, cause }, 0));
            }
            ToHub::Vote { is_sync, deadline } => self.vote(rank, is_sync, deadline),
            ToHub::Leave(farewell) => self.leave(rank, &farewell),
            // The rank that hosts the hub stays until the others have hung up.
            ToHub::Release { leaver } if Some(leaver) == self.host() => {}
            ToHub::Release { leaver } => self.release(leaver, rank),
        }
        self.review_gates();
    }

    fn report(&mut self, calls: Calls, answers: Vec<(Rank, Answer)>, overdue: Option<(Rank, Duration)>) {
        let Calls { team, members, count: number } = calls;
        // A missed deadline is judged by fresh answers, as a rank may have frozen since its last.
        let known = self
            .surveys
            .remove(&(team, number))
            .filter(|survey| overdue.is_none() || survey.overdue.is_some());
        let is_new = known.is_none();
        let mut survey = known.unwrap_or_else(|| {
            Survey::new(if members.is_empty() { (0..self.seats.len()).collect() } else { members })
        });
        survey.overdue = survey.overdue.or(overdue);
        answers.into_iter().for_each(|(rank, answer)| survey.note(rank, answer));
        if is_new {
            survey.silent().into_iter().for_each(|rank| self.tell(rank, FromHub::Ask { team, number }));
        }
        self.judge((team, number), survey);
    }

    fn judge(&mut self, call: (u64, u64), survey: Survey) {
        match survey.verdict(call.1) {
            _ if self.failure.is_some() => {}
            None => drop(self.surveys.insert(call, survey)),
            Some(Err(error)) => self.blame(error),
            Some(Ok(())) => {}
        }
    }

    /// Lets one [`TICK`](super::TICK) pass.
    pub fn tick(&mut self) {
        let HubConfig { timeout, patience, .. } = self.config;
        self.age = if self.guests.is_empty() { 0 } else { self.age.wrapping_add(1) };
        let mut frozen = Vec::new();
        for (&seat, guest) in &mut self.guests {
            guest.silent_ticks += 1;
            if is_overdue(guest.silent_ticks, timeout) {
                frozen.push(seat);
            } else if self.age.is_multiple_of((ticks(timeout) / 8).clamp(1, 4)) {
                self.outbox.push_back((seat, FromHub::Ping { timeout }));
            }
        }
        for seat in frozen {
            self.expel(seat, format!("it has not answered for {timeout:?}; it is frozen or cut off"));
        }

        for (call, mut survey) in std::mem::take(&mut self.surveys) {
            survey.tick();
            if is_worth_a_line(survey.age, patience) {
                let late = FromHub::Late {
                    wait: Wait::Call { team: call.0, number: call.1 },
                    after: TICK * survey.age,
                    ranks: survey.silent(),
                };
                survey.answers.keys().for_each(|&rank| self.tell(rank, late.clone()));
            }
            self.judge(call, survey);
        }
        if let Some((error, age)) = self.broken_link.take() {
            if age + 1 >= LINK_GRACE { self.blame(error) } else { self.broken_link = Some((error, age + 1)) }
        }
        self.tick_blockages();
        self.tick_seating();
        self.tick_leavers();
        self.tick_gates();
        self.review_gates();
    }
}
