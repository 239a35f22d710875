//! One group after another at one hub. Each round has rules of its own, which know of no other.
//!
//! A quick rank may come back while slow ones still close the last group, so the next round forms
//! beside the current one. It takes that one's place once it has formed, or the other is over.

use std::collections::BTreeMap;

use tokio::sync::mpsc::UnboundedSender;
use webccl_core::membership::{self, HubConfig, Seat};
use webccl_core::wire::handshake::NEXT_GROUP;
use webccl_core::wire::{FromHub, Joining, ToHub};

use crate::{Error, Rank, Result};

/// Names a control socket, in whichever round it has a seat.
pub type ClientId = u64;

/// What becomes of a rank that comes back for another group.
#[derive(Clone, Copy, PartialEq)]
pub enum Reopening {
    /// It is refused.
    Never,
    /// It gets a seat in the next round.
    Here,
    /// It is told to try again, since rank 0 starts a hub for each group.
    AtNextHub,
}

pub struct Rounds {
    config: HubConfig,
    reopening: Reopening,
    current: Round,
    next: Option<Round>,
    /// The first rank whose process has ended, without which no later round can form.
    exited: Option<(Rank, String)>,
    next_id: ClientId,
}

struct Round {
    number: u64,
    rules: membership::Hub,
    clients: BTreeMap<Seat, Client>,
    seats: BTreeMap<ClientId, Seat>,
    /// Whether a founder that claimed no rank, such as a tab, has closed the group and so may come back.
    expects_unnumbered: bool,
}

struct Client {
    id: ClientId,
    joining: Joining,
    outbox: UnboundedSender<FromHub>,
    is_founder: bool,
    /// Whether it may be here for the next group, though an elastic one has taken it for a newcomer.
    may_want_next: bool,
    status: Status,
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Waiting,
    Member,
    Left,
}

impl Round {
    fn new(number: u64, config: &HubConfig) -> Result<Self> {
        let rules = membership::Hub::new(config.clone())?;
        Ok(Self {
            number,
            rules,
            clients: BTreeMap::new(),
            seats: BTreeMap::new(),
            expects_unnumbered: false,
        })
    }

    fn has_formed(&self) -> bool {
        self.rules.epoch() > 0
    }

    /// Gives the client back if it is refused.
    fn add(&mut self, mut client: Client) -> Result<(), (Box<Client>, String)> {
        client.is_founder = !self.has_formed();
        match self.rules.join(client.joining.clone()) {
            Ok(seat) => {
                self.seats.insert(client.id, seat);
                self.clients.insert(seat, client);
                Ok(())
            }
            Err(reason) => Err((Box::new(client), reason)),
        }
    }

    fn remove(&mut self, id: ClientId) -> Option<(Seat, Client)> {
        self.clients.remove_entry(&self.seats.remove(&id)?)
    }

    fn members(&self) -> impl Iterator<Item = &Client> {
        self.clients.values().filter(|client| client.status == Status::Member)
    }

    /// Whether a joining rank may be one that has left this round's group, and now wants the next.
    fn is_done_with(&self, joining: &Joining) -> bool {
        let has_left = || match joining.rank {
            Some(rank) => self.members().all(|member| member.joining.rank != Some(rank)),
            None => self.expects_unnumbered,
        };
        self.has_formed() && (self.rules.is_over() || self.rules.failure().is_some() || has_left())
    }

    /// Sends what the rules have to say. Returns the clients that were waiting as newcomers when this
    /// group ended, and that belong in the next round instead.
    fn deliver(&mut self) -> Vec<Client> {
        let mut early = Vec::new();
        while let Some((seat, message)) = self.rules.poll_message() {
            let is_early = matches!(message, FromHub::Ended(_))
                && self.clients.get(&seat).is_some_and(|client| client.may_want_next)
                && self.members().next().is_none();
            let Some(client) = self.clients.get_mut(&seat) else { continue };
            if is_early {
                let id = client.id;
                early.extend(self.remove(id).map(|(_, client)| client));
                continue;
            }
            match message {
                FromHub::Welcome(_) => {
                    client.status = Status::Member;
                    client.may_want_next = false;
                }
                FromHub::Ended(_) => client.status = Status::Left,
                _ => {}
            }
            client.outbox.send(message).ok();
        }
        early
    }
}

impl Rounds {
    pub fn new(config: HubConfig, reopening: Reopening) -> Result<Self> {
        Ok(Self { current: Round::new(0, &config)?, config, reopening, next: None, exited: None, next_id: 0 })
    }

    /// The rules of the current round.
    pub fn rules(&self) -> &membership::Hub {
        &self.current.rules
    }

    /// The number of the round whose ranks can open links now.
    pub fn formed(&self) -> Option<u64> {
        self.current.has_formed().then_some(self.current.number)
    }

    fn all(&mut self) -> impl Iterator<Item = &mut Round> {
        [&mut self.current].into_iter().chain(&mut self.next)
    }

    /// Seats a rank, or says why not.
    pub fn join(&mut self, joining: Joining, outbox: UnboundedSender<FromHub>) -> Result<ClientId, String> {
        let id = self.next_id;
        self.next_id += 1;
        let may_want_next = self.reopening != Reopening::Never && self.current.is_done_with(&joining);
        let client =
            Client { id, joining, outbox, is_founder: false, may_want_next, status: Status::Waiting };
        match self.current.add(client) {
            Err((client, _)) if may_want_next => self.add_to_next(*client).map_err(|(_, reason)| reason),
            added => added.map_err(|(_, reason)| reason),
        }?;
        Ok(id)
    }

    fn add_to_next(&mut self, client: Client) -> Result<(), (Box<Client>, String)> {
        if self.reopening == Reopening::AtNextHub {
            return Err((Box::new(client), NEXT_GROUP.into()));
        }
        let next = self.next.get_or_insert_with(|| {
            let mut next =
                Round::new(self.current.number + 1, &self.config).expect("it suited the first round");
            if let Some((rank, cause)) = self.exited.clone() {
                next.rules.exited(rank, cause);
            }
            next
        });
        next.add(Client { may_want_next: false, ..client })
    }

    pub fn hear(&mut self, id: ClientId, message: ToHub) {
        let Some((seat, round)) = self.all().find_map(|round| Some((*round.seats.get(&id)?, round))) else {
            return;
        };
        if let (ToHub::Leave(_) | ToHub::Quit(_), Some(client)) = (&message, round.clients.get_mut(&seat)) {
            client.status = Status::Left;
            round.expects_unnumbered |= client.is_founder && client.joining.rank.is_none();
        }
        round.rules.hear(seat, message);
    }

    /// A control socket has closed.
    pub fn lost(&mut self, id: ClientId, cause: &str) {
        for round in self.all() {
            if let Some((seat, _)) = round.remove(id) {
                round.rules.lost(seat, cause.into());
            }
        }
    }

    /// A founder's process has ended.
    pub fn exited(&mut self, rank: Rank, cause: String) {
        self.all().for_each(|round| round.rules.exited(rank, cause.clone()));
        self.exited.get_or_insert((rank, cause));
    }

    /// No more ranks can be taken in, so a group that has yet to form never will.
    pub fn give_up(&mut self, error: &Error) {
        self.all().for_each(|round| round.rules.give_up(error.clone()));
    }

    pub fn tick(&mut self) {
        self.all().for_each(|round| round.rules.tick());
    }

    /// Sends what the rules have to say, and moves on to the next round if its time has come.
    pub fn deliver(&mut self) {
        for client in self.current.deliver() {
            if let Err((client, reason)) = self.add_to_next(client) {
                client.outbox.send(FromHub::Ended(Error::Setup(reason))).ok();
            }
        }
        let Some(next) = &mut self.next else { return };
        next.deliver();
        if next.has_formed() || self.current.rules.is_over() {
            let error = Error::Dropped("its founders have opened another group".into());
            for client in self.current.clients.values() {
                client.outbox.send(FromHub::Ended(error.clone())).ok();
            }
            self.current = self.next.take().expect("it is there");
        }
    }
}
