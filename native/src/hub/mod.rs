//! The hub's server: one port for the page, the control sockets and the relay.

mod http;
mod site;

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{oneshot, watch};
use tokio::time::{MissedTickBehavior, interval, timeout};
use webccl_core::membership::{self, HubConfig, Seat, TICK};
use webccl_core::wire::handshake::{self, Credentials, Purpose, TextSocket};
use webccl_core::wire::{FromHub, MAX_CONTROL, decode, encode};

use self::site::Site;
use crate::launchers::{self, Hosted};
use crate::socket::{self, Connection};
use crate::{Error, Rank, Result};

/// Ticks for which a failed group's hub waits for its ranks to hear of it.
const LINGER: u32 = 4;

type Socket = Connection<TokioIo<Upgraded>>;

/// How a hub runs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HubSettings {
    /// The ranks in the group.
    pub size: usize,
    /// Ranks below this are kept for processes that claim them by number, so that tabs get the others.
    pub reserved: usize,
    /// A loopback `host:port`. By default the system picks the port.
    pub listen: String,
    /// A folder to serve instead of webccl's own page.
    pub page: Option<PathBuf>,
    /// A rank that is silent for this long is lost. 15 s by default.
    pub timeout: Duration,
    /// A wait this long is worth a line on standard error. 30 s by default.
    pub patience: Duration,
}

impl HubSettings {
    /// The defaults for a group of `size`.
    pub fn new(size: usize) -> Self {
        let HubConfig { reserved, timeout, patience, .. } = HubConfig::new(size);
        Self { size, reserved, listen: "127.0.0.1:0".into(), page: None, timeout, patience }
    }

    /// The defaults, and `WEBCCL_TIMEOUT`.
    pub fn from_env(size: usize) -> Result<Self> {
        let defaults = Self::new(size);
        Ok(Self { timeout: launchers::timeout()?.unwrap_or(defaults.timeout), ..defaults })
    }
}

/// The server at which a group's ranks meet. It runs on a thread of its own until it is dropped.
pub struct Hub {
    address: SocketAddr,
    server: Arc<Server>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

struct Server {
    credentials: Credentials,
    site: Site,
    state: Mutex<State>,
    ended: watch::Sender<Option<Result<()>>>,
}

struct State {
    rules: membership::Hub,
    outboxes: BTreeMap<Seat, UnboundedSender<FromHub>>,
    /// Ends of relayed links that wait for their other end.
    half_links: BTreeMap<(Rank, Rank), Socket>,
    failed_ticks: u32,
}

impl Hub {
    /// Starts a hub with a new random token.
    pub fn start(settings: HubSettings) -> Result<Self> {
        Self::launch(settings, Credentials { token: hex::encode(socket::random()), job: None }, None)
    }

    pub(crate) fn inside_rank_0(settings: HubSettings, hosted: &Hosted) -> Result<Self> {
        Self::launch(
            HubSettings { listen: hosted.address.clone(), ..settings },
            hosted.credentials.clone(),
            Some(0),
        )
    }

    fn launch(settings: HubSettings, credentials: Credentials, inside: Option<Rank>) -> Result<Self> {
        let HubSettings { size, reserved, listen, page, timeout, patience } = settings;
        let mut config = HubConfig::new(size);
        (config.reserved, config.inside, config.timeout, config.patience) =
            (reserved, inside, timeout, patience);
        let state = State {
            rules: membership::Hub::new(config)?,
            outboxes: BTreeMap::new(),
            half_links: BTreeMap::new(),
            failed_ticks: 0,
        };
        let site = Site::new(page).map_err(Error::Setup)?;
        let server =
            Arc::new(Server { credentials, site, state: Mutex::new(state), ended: watch::Sender::new(None) });

        let addresses = socket::resolve(&listen).map_err(Error::Setup)?;
        let start = || {
            let listener = std::net::TcpListener::bind(&addresses[..])?;
            listener.set_nonblocking(true)?;
            let (address, (stop, stopped)) = (listener.local_addr()?, oneshot::channel());
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let listener = {
                let _inside = runtime.enter();
                tokio::net::TcpListener::from_std(listener)?
            };
            runtime.spawn(http::serve(listener, server.clone()));
            runtime.spawn(server.clone().keep_time());
            let thread = thread::Builder::new()
                .name("webccl-hub".into())
                .spawn(move || drop(runtime.block_on(stopped)))?;
            io::Result::Ok(Self { address, server, running: Some((stop, thread)) })
        };
        start().map_err(|error| Error::Setup(format!("cannot start the hub at {listen}: {error}")))
    }

    /// The address to join, or to open in a browser. It holds the token, so keep it secret.
    pub fn url(&self) -> String {
        format!("http://{}/#{}", self.address, self.server.credentials.token)
    }

    /// Tells the hub that a rank's process has ended, so that no rank waits for it to join.
    pub fn exited(&self, rank: Rank, cause: String) {
        self.server.apply(|state| state.rules.exited(rank, cause));
    }

    /// Waits until every rank has left, or the group has failed and its ranks have been told.
    pub async fn ended(&self) -> Result<()> {
        let mut ended = self.server.ended.subscribe();
        ended.wait_for(Option::is_some).await.ok().and_then(|result| result.clone()).unwrap_or(Ok(()))
    }

    /// Why the group failed, if it has.
    pub fn failure(&self) -> Option<Error> {
        self.server.state.lock().rules.failure().cloned()
    }
}

impl Drop for Hub {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            thread.join().ok();
        }
    }
}

impl Server {
    /// Changes the state, and delivers what the rules then have to say.
    fn apply<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let state = &mut *self.state.lock();
        let result = change(state);
        while let Some((seat, message)) = state.rules.poll_message() {
            if let Some(outbox) = state.outboxes.get(&seat) {
                outbox.send(message).ok();
            }
        }
        if state.rules.is_over() || state.failed_ticks >= LINGER {
            self.ended.send_replace(Some(state.rules.failure().cloned().map_or(Ok(()), Err)));
        }
        result
    }

    async fn keep_time(self: Arc<Self>) {
        let mut clock = interval(TICK);
        clock.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            clock.tick().await;
            self.apply(|state| {
                state.rules.tick();
                state.failed_ticks += u32::from(state.rules.failure().is_some());
            });
        }
    }

    /// Serves a WebSocket from its handshake on.
    async fn serve(&self, mut socket: Socket) {
        let (outbox, inbox) = unbounded_channel();
        let (mut seat, mut link) = (None, None);
        let admit = |purpose| {
            self.apply(|state| {
                match purpose {
                    Purpose::Link { from, to } => link = Some((from, to)),
                    Purpose::Join(joining) => {
                        drop(state.outboxes.insert(*seat.insert(state.rules.join(joining)?), outbox))
                    }
                }
                Ok(())
            })
        };
        let handshake = timeout(
            10 * handshake::TIMEOUT,
            handshake::accept(&mut socket, &self.credentials, socket::random(), admit),
        );
        if let Err(cause) = handshake.await.unwrap_or_else(|_| Err("it stayed silent".into())) {
            tracing::debug!("dropped a connection: {cause}");
        }

        // A rank that was seated and then hung up is lost like any other.
        if let Some(seat) = seat {
            let Err(cause) = self.talk(seat, socket, inbox).await;
            self.apply(|state| {
                state.outboxes.remove(&seat);
                state.rules.lost(seat, cause);
            });
        } else if let Some((from, to)) = link {
            let pair = self.apply(|state| match state.half_links.remove(&(to, from)) {
                Some(other) => Some((socket, other)),
                None => state.half_links.insert((from, to), socket).and(None),
            });
            if let Some((one, other)) = pair {
                socket::splice(one, other).await;
            }
        }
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
                    let message = decode(&message?)?;
                    tracing::trace!(?seat, ?message, "to the hub");
                    self.apply(|state| state.rules.hear(seat, message));
                }
                Some(message) = inbox.recv() => socket.send_text(&encode(&message)).await?,
            }
        }
    }
}
