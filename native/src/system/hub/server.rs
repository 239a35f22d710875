//! Carries messages between the ranks' sockets and the hub's rules, and joins the ends of relayed links.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval};
use webccl_core::Clock;
use webccl_core::membership::{self, Seat, TICK};
use webccl_core::wire::handshake::{self, Credentials, LinkId, Purpose, TextSocket};
use webccl_core::wire::{FromHub, Joining, MAX_CONTROL, ToHub, decode, encode};

use super::front::Front;
use super::http::Visit;
use super::site::Site;
use super::trace::Trace;
use crate::system::socket::{self, Connection, Stay};
use crate::system::{machine, notice};

type Socket = Connection<TokioIo<Upgraded>>;

pub struct Server {
    pub credentials: Credentials,
    pub patience: Duration,
    pub front: Front,
    pub site: Site,
    pub clock: Clock,
    pub trace: Mutex<Option<Trace>>,
    pub ticket: Mutex<Option<(String, Instant)>>,
    pub state: Mutex<State>,
    /// Sent at each tick, and when the last rank has gone.
    pub changed: watch::Sender<()>,
}

pub struct State {
    pub rules: membership::Hub,
    pub outboxes: BTreeMap<Seat, UnboundedSender<FromHub>>,
    /// See [`Joining::pulse`].
    pub pulses: BTreeMap<u64, Seat>,
    /// Ends of relayed links that wait for their other end.
    pub half_links: BTreeMap<LinkId, Socket>,
    pub failed_ticks: u32,
}

impl Server {
    /// Changes the state, and delivers what the rules then have to say.
    pub fn apply<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let state = &mut *self.state.lock();
        let result = change(state);
        while let Some((seat, message)) = state.rules.poll_message() {
            if let Some(outbox) = state.outboxes.get(&seat) {
                outbox.send(message).ok();
            }
        }
        if state.rules.is_over() {
            self.changed.send_replace(());
        }
        result
    }

    pub async fn keep_time(self: Arc<Self>) {
        let mut clock = interval(TICK);
        clock.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            clock.tick().await;
            self.apply(|state| {
                state.rules.tick();
                state.failed_ticks =
                    state.rules.failure().map_or(0, |_| state.failed_ticks.saturating_add(1));
                state.half_links.retain(|link, _| link.epoch == state.rules.epoch());
            });
            self.changed.send_replace(());
        }
    }

    /// Serves a WebSocket from its handshake on.
    pub async fn serve(&self, mut socket: Socket, visit: &Visit, mut stay: Stay) -> Result<(), String> {
        let (outbox, inbox) = unbounded_channel();
        let mut seat = None;
        let admit = |purpose| match purpose {
            Purpose::Link(link) => Ok(Some(link)),
            Purpose::LocalLink(_) => Err("this is the hub, not a rank".into()),
            Purpose::Join(joining) => self.apply(|state| {
                let pulse = joining.pulse;
                state.outboxes.insert(*seat.insert(state.rules.join(self.place(joining, visit))?), outbox);
                state.pulses.extend(pulse.zip(seat));
                Ok(None)
            }),
        };
        let certificate =
            self.front.identity.as_ref().filter(|_| visit.is_tls).map(|identity| &*identity.fingerprint);
        let link = stay
            .greet(handshake::accept(&mut socket, &self.credentials, socket::random(), certificate, admit))
            .await;
        drop(stay);

        // A rank that was seated and then hung up is lost like any other.
        if let Some(seat) = seat {
            let Err(cause) = self.talk(seat, socket, inbox).await;
            self.apply(|state| {
                state.outboxes.remove(&seat);
                state.pulses.retain(|_, known| *known != seat);
                state.rules.lost(seat, cause);
            });
        } else if let Some(link) = link? {
            let pair = self.apply(|state| match state.half_links.remove(&link.reversed()) {
                Some(other) => Some((socket, other)),
                None => state.half_links.insert(link, socket).and(None),
            });
            if let Some((one, other)) = pair {
                socket::splice(one, other).await;
            }
        }
        Ok(())
    }

    pub fn feel_pulse(&self, key: u64) {
        self.apply(|state| state.pulses.get(&key).map(|&seat| state.rules.hear(seat, ToHub::Pong)));
    }

    /// A tab does not know its machine. One that has come through a proxy could be on any.
    fn place(&self, mut joining: Joining, visit: &Visit) -> Joining {
        if joining.machine.is_empty() {
            joining.machine = match visit.from {
                _ if self.front.is_proxied => hex::encode(socket::random()),
                Some(address) => address.to_string(),
                None => machine::identity(),
            };
        }
        joining
    }

    /// Deals with what needs a clock or a file, and gives the rest to the rules.
    fn hear(&self, seat: Seat, message: ToHub) -> Option<FromHub> {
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
                tracing::trace!(?seat, ?message, "to the hub");
                self.apply(|state| state.rules.hear(seat, message));
            }
        }
        None
    }

    async fn talk(
        &self,
        seat: Seat,
        mut socket: Socket,
        mut inbox: UnboundedReceiver<FromHub>,
    ) -> Result<std::convert::Infallible, String> {
        loop {
            tokio::select! {
                message = socket.receive(MAX_CONTROL) => {
                    if let Some(answer) = self.hear(seat, decode(&message?)?) {
                        socket.send_text(&encode(&answer)).await?;
                    }
                }
                Some(message) = inbox.recv() => socket.send_text(&encode(&message)).await?,
            }
        }
    }
}
