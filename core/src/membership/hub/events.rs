//! What a driver tells the hub: a client has joined, spoken or gone, or time has passed.

use super::client::Seat;
use super::state::Hub;
use crate::membership::ticks::{is_overdue, ticks};
use crate::wire::{FromHub, Joining, ToHub};
use crate::{Error, Rank};

impl Hub {
    /// Gives a founder or a newcomer a seat, or says why not.
    pub fn join(&mut self, joining: Joining) -> Result<Seat, String> {
        let seat = self.add_client(joining)?;
        self.advance();
        Ok(seat)
    }

    /// Takes a rank's message. Between asking to regroup and its next welcome a rank names no other,
    /// so every rank in a message is of the present epoch.
    pub fn hear(&mut self, seat: Seat, message: ToHub) {
        let Some(client) = self.clients.get_mut(&seat) else { return };
        client.silent_ticks = 0;
        let Some(rank) = client.rank else { return };
        match message {
            ToHub::Pong | ToHub::Time(_) | ToHub::Trace { .. } => return,
            ToHub::Regroup { deadline } => self.regroup(rank, deadline),
            ToHub::Quit(cause) => self.remove(seat, cause),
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
            ToHub::Blocked(report) => return self.pending.blockages.note(rank, report),
            ToHub::LinkLost { peer, cause } => {
                self.pending.broken_link.get_or_insert((Error::LinkLost { rank, peer, cause }, 0));
            }
            ToHub::Vote { is_sync, deadline } => self.vote(rank, is_sync, deadline),
            ToHub::Leave(farewell) => self.leave(rank, &farewell),
            // The hub's own rank is released only when the others have hung up, as the hub ends with it.
            ToHub::Release { leaver } if Some(leaver) == self.hub_rank() => {}
            ToHub::Release { leaver } => self.release(leaver, rank),
        }
        self.advance();
    }

    /// A control socket has closed.
    pub fn lost(&mut self, seat: Seat, cause: String) {
        self.remove(seat, cause);
        self.advance();
    }

    /// A founder's process has ended. Once the group has formed, this does nothing, as its socket reports the loss.
    pub fn exited(&mut self, rank: Rank, cause: String) {
        self.give_up(Error::RankLost { rank, cause });
    }

    /// Fails a group that has yet to form.
    pub fn give_up(&mut self, error: Error) {
        if self.epoch == 0 {
            self.fail(error);
        }
    }

    /// Lets one [`TICK`](crate::membership::TICK) pass.
    pub fn tick(&mut self) {
        self.age = if self.clients.is_empty() { 0 } else { self.age.wrapping_add(1) };
        self.tick_heartbeats();
        self.tick_surveys();
        self.tick_broken_link();
        self.tick_blockages();
        self.tick_joiners();
        self.tick_leavers();
        self.tick_arrivals();
        self.advance();
    }

    /// Pings every client several times within the time-out, and evicts those that have not answered.
    fn tick_heartbeats(&mut self) {
        let timeout = self.config.timeout;
        let mut frozen = Vec::new();
        for (&seat, client) in &mut self.clients {
            client.silent_ticks += 1;
            if is_overdue(client.silent_ticks, timeout) {
                frozen.push(seat);
            } else if self.age.is_multiple_of((ticks(timeout) / 8).clamp(1, 4)) {
                self.outbox.push_back((seat, FromHub::Ping { timeout }));
            }
        }
        for seat in frozen {
            self.evict(seat, format!("it has not answered for {timeout:?}; it is frozen or cut off"));
        }
    }

    /// Tells ranks that wait for each other about it.
    fn tick_blockages(&mut self) {
        self.pending.blockages.tick();
        if let Some(deadlock) = self.pending.blockages.new_deadlock(&self.pending.surveys) {
            for rank in deadlock.ranks {
                self.tell(rank, FromHub::Deadlock { after: deadlock.after, line: deadlock.line.clone() });
            }
        }
    }
}
