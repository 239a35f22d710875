//! One membership, from a welcome to a failure or an admission. All that names ranks by number is here, so that
//! nothing of it outlives the numbering.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::leavers::Leavers;
use super::membership::Membership;
use super::router::{Broken, Router};
use crate::executor::{Executor, Fault};
use crate::meter::Meter;
use crate::plan::{Network, Planner};
use crate::wire::{Answer, Calls, Farewell, ToHub, Welcome};
use crate::{CallId, Error, Links, Rank, ReducedOn, Result, Team, Turn};

pub enum Health {
    Running,
    /// A peer made another call. Nothing moves until the hub has named all who did.
    Disputed,
    Failed(Failure),
}

pub struct Failure {
    pub error: Error,
    /// Whether the caller has seen it, or need not.
    pub is_seen: bool,
    /// Whether the hub has said that the epoch has failed, and so all ranks know.
    pub is_confirmed: bool,
}

pub struct Epoch {
    pub group: Welcome,
    pub team: Arc<Team>,
    pub health: Health,
    pub executor: Executor,
    pub router: Router,
    pub leavers: Leavers,
    /// Whether a caller has made the epoch's handle.
    pub has_handle: bool,
    /// See [`Node::follow_torch`](crate::Node::follow_torch).
    pub follows_torch: bool,
    /// The hub's answer to a vote: whether the group now admits newcomers.
    pub commit: Option<bool>,
    /// Calls that the hub has asked about, and that this rank has yet to make.
    asked: BTreeSet<(u64, u64)>,
}

impl Epoch {
    pub fn new(group: Welcome, kernels: Option<ReducedOn>, meter: Meter) -> Self {
        let (rank, size) = (group.rank, group.entries.len());
        let planner = Planner::new(Network::new(group.preferences, &group.entries), kernels);
        Self {
            team: Arc::new(Team::whole(group.epoch, rank, size)),
            health: Health::Running,
            executor: Executor::new(rank, size, group.epoch, planner, meter),
            router: Router::default(),
            leavers: Leavers::default(),
            has_handle: false,
            follows_torch: false,
            commit: None,
            asked: BTreeSet::new(),
            group,
        }
    }

    pub fn is_running(&self) -> bool {
        matches!(self.health, Health::Running)
    }

    pub fn failure(&self) -> Option<&Failure> {
        if let Health::Failed(failure) = &self.health { Some(failure) } else { None }
    }

    pub fn set_seen(&mut self, is_seen: bool) {
        if let Health::Failed(failure) = &mut self.health {
            failure.is_seen = is_seen;
        }
    }

    /// Ends the epoch on every rank, unless an earlier error has. Local calls go on.
    pub fn fail(&mut self, error: Error, membership: &mut Membership) {
        if self.failure().is_none() {
            membership.tell(ToHub::Fail(error.clone()));
            let error = error.with_history(&self.executor.ledger.history(self.group.rank));
            self.executor.fail(&error, true);
            self.health = Health::Failed(Failure { error, is_seen: false, is_confirmed: false });
            self.send_spans(membership);
        }
    }

    /// Local calls outlive the group's failure, but not one of this rank's own.
    pub fn fail_local_calls(&mut self) {
        let error = self.failure().map_or(Error::Closed, |failure| failure.error.clone());
        self.executor.fail(&error, false);
    }

    fn fail_if(&mut self, checked: Result<()>, membership: &mut Membership) {
        if let Err(error) = checked
            && self.is_running()
        {
            self.fail(error, membership);
        }
    }

    pub fn on_fault(&mut self, fault: Fault, membership: &mut Membership) {
        let me = self.group.rank;
        match fault {
            Fault::Local(cause) => {
                self.fail(Error::RankFailed { rank: me, cause }, membership);
                self.fail_local_calls();
            }
            Fault::Nonsense(peer, what) => {
                self.fail(Error::LinkLost { rank: me, peer, cause: format!("it sent {what}") }, membership)
            }
            Fault::Failed(error) => self.fail(error, membership),
            Fault::Disagreement { team, number, rank, theirs } => match self.executor.answer(team, number) {
                Some((calls, ours)) if ours != Answer::Forgotten => {
                    if self.is_running() {
                        self.health = Health::Disputed;
                    }
                    let answers = vec![(me, ours), (rank, Answer::Made(theirs))];
                    membership.tell(ToHub::Report { calls, answers, overdue: None });
                }
                _ => {
                    let sent = format!("{theirs} as call {number}");
                    let expected = "nothing more for that call".into();
                    self.fail(Error::Unexpected { sender: rank, sent, receiver: me, expected }, membership);
                }
            },
        }
    }

    /// Gives the executor a turn, and says whether anything moved.
    pub fn advance(&mut self, turn: &mut Turn<impl Links>, membership: &mut Membership) -> bool {
        let mut moved = false;
        if !matches!(self.health, Health::Disputed) {
            match self.executor.advance(turn) {
                Ok(any) => moved = any,
                Err(fault) => self.on_fault(fault, membership),
            }
        }
        while let Some(peer) = self.executor.next_unlinked() {
            if self.failure().is_none() {
                self.router.want(&self.group, peer, &mut membership.actions);
            }
        }
        if self.leavers.holds_any() {
            self.review_leavers(membership);
        }
        moved
    }

    /// A call has begun, or has been refused. The hub may have asked about it, and it may need a leaver.
    pub fn note_call(&mut self, team: &Team, id: CallId, membership: &mut Membership) {
        while let Some(&(team, number)) = self.asked.range((team.id, 0)..=(team.id, u64::MAX)).next()
            && self.report(team, number, None, membership)
        {
            self.asked.remove(&(team, number));
        }
        if !self.leavers.is_empty() {
            self.fail_if(self.leavers.check(team, &self.executor), membership);
            self.end_stranded_receives(Some(id), membership);
        }
    }

    /// The hub asks what this rank did as a call. If it has not come that far, it answers when it has.
    pub fn answer(&mut self, team: u64, number: u64, membership: &mut Membership) {
        if !self.report(team, number, None, membership) {
            self.asked.insert((team, number));
            if self.executor.is_in_collective() {
                let calls = Calls { team, members: Vec::new(), count: number };
                let answers = vec![(self.group.rank, Answer::Behind)];
                membership.tell(ToHub::Report { calls, answers, overdue: None });
            }
        }
    }

    /// Tells the hub what this rank did as a call, if it has come that far.
    pub fn report(
        &self,
        team: u64,
        number: u64,
        overdue: Option<Duration>,
        membership: &mut Membership,
    ) -> bool {
        let Some((calls, answer)) = self.executor.answer(team, number) else { return false };
        membership.tell(ToHub::Report { calls, answers: vec![(self.group.rank, answer)], overdue });
        true
    }

    pub fn note_leaver(&mut self, leaver: Rank, farewell: &Farewell, membership: &mut Membership) {
        let checked = self.leavers.add(leaver, farewell, &self.executor);
        self.fail_if(checked, membership);
        self.review_leavers(membership);
    }

    fn review_leavers(&mut self, membership: &mut Membership) {
        if !self.is_running() {
            return;
        }
        let (released, has_fallen_silent) = self.leavers.review(&self.executor);
        if has_fallen_silent {
            self.end_stranded_receives(None, membership);
        }
        if self.is_running() {
            released.into_iter().for_each(|leaver| membership.tell(ToHub::Release { leaver }));
        }
    }

    fn end_stranded_receives(&mut self, id: Option<CallId>, membership: &mut Membership) {
        for (key, error) in self.leavers.stranded_receives(id, &self.executor) {
            if !self.follows_torch {
                return self.fail_if(Err(error), membership);
            }
            self.executor.withdraw(key, &error);
        }
    }

    /// The hub decides whether the link or its other end is to blame. A released leaver closes its links.
    pub fn link_lost(&self, peer: Rank, cause: String, membership: &mut Membership) {
        if self.failure().is_none() && !self.leavers.is_released(peer) {
            membership.tell(ToHub::LinkLost { peer, cause });
        }
    }

    /// A peer has said, through the hub, how many frames it has sent to this rank.
    pub fn audited(
        &mut self,
        peer: Rank,
        sent: u64,
        is_answer: bool,
        tick: u32,
        membership: &mut Membership,
    ) {
        if !self.is_running() {
            return;
        }
        let (ours, received) = self.executor.frames(peer);
        if !is_answer {
            membership.tell(ToHub::Audit { peer, sent: ours, is_answer: true });
        }
        if let Err(Broken(cause)) = self.router.audited(peer, sent, received, tick, membership.timeout()) {
            self.link_lost(peer, cause, membership);
        }
    }

    pub fn ask_time(&mut self, membership: &mut Membership) {
        let meter = self.executor.meter();
        meter.is_unanswered = true;
        membership.tell(ToHub::Time(meter.now()));
    }

    pub fn send_spans(&mut self, membership: &mut Membership) {
        if let Some(spans) = self.executor.meter().take_spans() {
            let rank = self.group.rank;
            membership.tell(ToHub::Trace { rank, member: self.group.entries[rank].member.clone(), spans });
            self.ask_time(membership);
        }
    }
}
