//! Carries messages between the ranks' sockets and the hub's rules, and joins the ends of relayed links.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval};
use webccl_core::Clock;
use webccl_core::membership::TICK;
use webccl_core::wire::handshake::{self, Credentials, LinkId, Purpose, TextSocket};
use webccl_core::wire::{FromHub, Joining, MAX_CONTROL, ToHub, decode, encode};

use super::endpoint::Endpoint;
use super::refusals::Refusals;
use super::rounds::{ClientId, Rounds};
use super::site::Site;
use super::trace::Trace;
use crate::Rank;
use crate::system::lifelines::{self, Lifelines};
use crate::system::socket::{self, CLOSED, Connection, Permit, Stream};
use crate::system::{machine, notice};

type Socket = Connection<TokioIo<Upgraded>>;

/// The other end of a connection to the hub.
pub struct Remote {
    pub is_tls: bool,
    /// `None` if it is on this machine.
    pub address: Option<IpAddr>,
}

/// What all of the hub's connections share.
pub struct Server {
    pub credentials: Credentials,
    pub patience: Duration,
    pub endpoint: Endpoint,
    pub site: Site,
    pub clock: Clock,
    pub trace: Mutex<Option<Trace>>,
    /// The unused ticket of [`Hub::ticket_url`](crate::Hub::ticket_url), and when it was issued.
    pub ticket: Mutex<Option<(String, Instant)>>,
    pub refusals: Mutex<Refusals>,
    pub state: Mutex<State>,
    /// Sent at each tick, and when the last rank has gone.
    pub changed: watch::Sender<()>,
}

pub struct State {
    pub rounds: Rounds,
    /// See [`Joining::heartbeat_key`].
    pub heartbeat_keys: BTreeMap<u64, ClientId>,
    /// Ends of relayed links that wait for their other end, each with the round in which it was dialled.
    pub half_links: BTreeMap<(Option<u64>, LinkId), Socket>,
    /// Ticks since the group failed, or 0 while it is sound.
    pub failed_ticks: u32,
    /// For a hub inside rank 0: the last group's control sockets, which are watched until this group has formed.
    pub old_lifelines: Lifelines,
    /// This group's control sockets, which are kept for the next group's hub.
    pub new_lifelines: Lifelines,
    pub has_stopped: bool,
}

impl State {
    fn tick(&mut self) {
        let round = self.rounds.formed();
        if round.is_some() {
            self.old_lifelines = Lifelines::default();
        } else if let Some(rank) = self.old_lifelines.broken() {
            self.rounds.exited(rank, lifelines::GONE.into());
        }
        self.rounds.tick();
        let rules = self.rounds.rules();
        self.failed_ticks = rules.failure().map_or(0, |_| self.failed_ticks.saturating_add(1));
        self.half_links.retain(|&(dialled_in, link), _| (dialled_in, link.epoch) == (round, rules.epoch()));
    }
}

impl Server {
    /// Changes the state, and delivers what the rules then have to say.
    pub fn apply<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let state = &mut *self.state.lock();
        let result = change(state);
        state.rounds.deliver();
        if state.has_stopped || state.rounds.rules().is_over() {
            self.changed.send_replace(());
        }
        result
    }

    pub async fn run_ticks(self: Arc<Self>) {
        let mut clock = interval(TICK);
        clock.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            clock.tick().await;
            self.apply(State::tick);
            self.changed.send_replace(());
        }
    }

    /// Serves a WebSocket from its handshake on.
    pub async fn serve(&self, mut socket: Socket, remote: &Remote, mut permit: Permit) -> Result<(), String> {
        // The round is read before the handshake. A rank that dials a link cannot have moved on to a later
        // round yet, as it has still to answer the challenge.
        let round = self.state.lock().rounds.formed();
        let (outbox, inbox) = unbounded_channel();
        let mut client = None;
        let admit = |purpose| match purpose {
            Purpose::Link(link) => Ok(Some(link)),
            Purpose::Transport(..) => Err("this is the hub, not a rank".into()),
            Purpose::Join(joining) => self.apply(|state| {
                let (heartbeat, rank) = (joining.heartbeat_key, joining.rank);
                let id = state.rounds.join(self.with_machine(joining, remote), outbox)?;
                client = Some((id, rank));
                state.heartbeat_keys.extend(heartbeat.map(|heartbeat| (heartbeat, id)));
                Ok(None)
            }),
        };
        let certificate =
            self.endpoint.identity.as_ref().filter(|_| remote.is_tls).map(|identity| &*identity.fingerprint);
        let accept = async {
            let accepted =
                handshake::accept(&mut socket, &self.credentials, socket::random(), certificate, admit);
            accepted.await.map_err(|refusal| {
                self.refusals.lock().report(&refusal, remote.address);
                refusal.to_string()
            })
        };
        let link = permit.run_with_timeout(accept).await;
        drop(permit);

        // Even if the handshake failed after the rules took the rank in, they must hear that it is lost.
        if let Some((id, rank)) = client {
            let ended = self.serve_control(id, rank, &mut socket, inbox).await;
            self.apply(|state| {
                if let (Ok(()), Some(rank)) = (&ended, rank)
                    && let Ok(parts) = socket.stream.into_inner().downcast::<TokioIo<Stream>>()
                {
                    state.new_lifelines.add(rank, parts.io.inner());
                }
                state.heartbeat_keys.retain(|_, known| *known != id);
                state.rounds.lost(id, ended.as_ref().err().map_or(CLOSED, String::as_str));
            });
        } else if let Some(link) = link? {
            let pair = self.apply(|state| match state.half_links.remove(&(round, link.reversed())) {
                Some(other) => Some((socket, other)),
                None => state.half_links.insert((round, link), socket).and(None),
            });
            if let Some((one, other)) = pair {
                socket::splice(one, other).await;
            }
        }
        Ok(())
    }

    /// Takes a tab's heartbeat that has come as an HTTP request, in place of a `Pong` on its socket.
    pub fn heartbeat(&self, key: u64) {
        self.apply(|state| state.heartbeat_keys.get(&key).map(|&id| state.rounds.hear(id, ToHub::Pong)));
    }

    /// Fills in the machine of a tab, which does not know its own. Behind a proxy the address says nothing,
    /// so each tab there counts as a machine of its own.
    fn with_machine(&self, mut joining: Joining, remote: &Remote) -> Joining {
        if joining.machine.is_empty() {
            joining.machine = match remote.address {
                _ if self.endpoint.is_proxied => hex::encode(socket::random()),
                Some(address) => address.to_string(),
                None => machine::identity(),
            };
        }
        joining
    }

    /// Deals with what needs a clock or a file, and gives the rest to the rules.
    fn hear(&self, id: ClientId, message: ToHub) -> Option<FromHub> {
        match message {
            ToHub::Time(asked) => return Some(FromHub::Time(asked, (self.clock)().as_nanos() as u64)),
            ToHub::Trace { rank, member, spans } => {
                let mut trace = self.trace.lock();
                if let Err(error) = trace.as_mut()?.append(rank, &member, spans) {
                    notice(&format!("webccl: the trace ends here: {error}"));
                    *trace = None;
                }
            }
            message => {
                tracing::trace!(id, ?message, "to the hub");
                self.apply(|state| state.rounds.hear(id, message));
            }
        }
        None
    }

    /// Carries a control socket's messages until it closes, which is an error, or until the rank sends an
    /// empty message to keep the socket as a lifeline.
    async fn serve_control(
        &self,
        id: ClientId,
        rank: Option<Rank>,
        socket: &mut Socket,
        mut inbox: UnboundedReceiver<FromHub>,
    ) -> Result<(), String> {
        loop {
            tokio::select! {
                message = socket.receive(MAX_CONTROL) => {
                    let message = message?;
                    if message.is_empty() {
                        return Ok(());
                    }
                    if let Some(answer) = self.hear(id, decode(&message)?) {
                        socket.send_text(&encode(&answer)).await?;
                    }
                }
                Some(message) = inbox.recv() => {
                    // A rank that returns to an elastic group lets go of the lifeline that it left with.
                    if let (FromHub::Welcome(_), Some(rank)) = (&message, rank) {
                        self.state.lock().new_lifelines.remove(rank);
                    }
                    socket.send_text(&encode(&message)).await?;
                }
            }
        }
    }
}
