//! The network thread: the control socket, the clock, and opening links.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use hyper::Uri;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};
use webccl_core::membership::{HubConfig, TICK};
use webccl_core::wire::handshake::{self, Credentials, Purpose, TextSocket};
use webccl_core::wire::{FromHub, Joining, MAX_CONTROL, ToHub, decode, encode};
use webccl_core::{Action, Error, MAX_RANKS, Rank};

use crate::launchers::Hosted;
use crate::socket::{self, Connection, Role};

pub enum Event {
    Hub(FromHub),
    HubLost(String),
    Linked(Rank, Connection<std::net::TcpStream>),
    LinkLost(Rank, String),
    Tick,
}

type Notify = Arc<dyn Fn(Event) + Send + Sync>;

pub struct HubAddress {
    /// `host:port`.
    name: String,
    addresses: Vec<SocketAddr>,
    credentials: Credentials,
    /// Whether the hub may not have started yet.
    is_awaited: bool,
}

impl HubAddress {
    pub fn parse(url: &str) -> Result<Self, String> {
        let (address, credentials) = Credentials::from_url(url)?;
        let uri = address.parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "ws")));
        let host_and_port =
            uri.and_then(|uri| Some(format!("{}:{}", uri.host()?, uri.port_u16().unwrap_or(80))));
        let name = host_and_port.ok_or_else(|| {
            format!("the hub's address {address:?} is not like http://127.0.0.1:PORT/#TOKEN")
        })?;
        Ok(Self { addresses: socket::resolve(&name)?, name, credentials, is_awaited: false })
    }

    pub fn hosted(Hosted { address, credentials }: Hosted) -> Result<Self, String> {
        Ok(Self { addresses: socket::resolve(&address)?, name: address, credentials, is_awaited: true })
    }

    async fn connect(&self) -> io::Result<TcpStream> {
        let (patience, mut since) = (HubConfig::new(1).patience, Some(Instant::now()));
        loop {
            match TcpStream::connect(&self.addresses[..]).await {
                Err(error) if self.is_awaited && error.kind() == io::ErrorKind::ConnectionRefused => {}
                result => return result,
            }
            if since.take_if(|since| since.elapsed() > patience).is_some() {
                super::notice(&format!(
                    "webccl: after {patience:?}, the group waits for rank 0 to start the hub at {}",
                    self.name
                ));
            }
            sleep(Duration::from_millis(20)).await;
        }
    }
}

/// Runs until `actions` is closed.
pub fn start(
    hub: Option<HubAddress>,
    joining: Joining,
    mut actions: UnboundedReceiver<Action>,
    notify: Notify,
) -> io::Result<JoinHandle<()>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.spawn(keep_time(notify.clone()));
    thread::Builder::new().name("webccl-network".into()).spawn(move || {
        runtime.block_on(async {
            if let Some(hub) = hub {
                let network = Arc::new(Network { hub, notify });
                let joined = tokio::select! {
                    joined = network.join(joining) => joined,
                    None = actions.recv() => return,
                };
                (network.notify)(match joined {
                    Ok(control) => network.talk(control, &mut actions).await.unwrap_or_else(Event::HubLost),
                    Err(cause) => Event::Hub(FromHub::Failed(Error::Setup(format!(
                        "cannot join the hub at {}: {cause}",
                        network.hub.name
                    )))),
                });
            }
            while actions.recv().await.is_some() {}
        });
    })
}

async fn keep_time(notify: Notify) {
    let mut clock = interval(TICK);
    clock.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        clock.tick().await;
        notify(Event::Tick);
    }
}

struct Network {
    hub: HubAddress,
    notify: Notify,
}

impl Network {
    async fn join(self: &Arc<Self>, mut joining: Joining) -> Result<Connection<TcpStream>, String> {
        let stream = self.hub.connect().await.map_err(|error| error.to_string())?;
        // Peers reach this rank the way that it reaches the hub.
        let listen = async {
            let listener = TcpListener::bind((stream.local_addr()?.ip(), 0)).await?;
            io::Result::Ok((listener.local_addr()?, listener))
        };
        let (address, listener) =
            listen.await.map_err(|error| format!("cannot listen for links: {error}"))?;
        tokio::spawn(self.clone().accept(listener));
        joining.address = Some(address.to_string());
        if joining.machine.is_empty() {
            joining.machine = gethostname::gethostname().to_string_lossy().into();
        }
        let joining =
            timeout(handshake::TIMEOUT, self.introduce(stream, &self.hub.name, Purpose::Join(joining)));
        joining.await.map_err(|_| "it does not answer")?
    }

    async fn introduce(
        &self,
        stream: TcpStream,
        name: &str,
        purpose: Purpose,
    ) -> Result<Connection<TcpStream>, String> {
        let mut connection = socket::dial(stream, name).await?;
        handshake::dial(&mut connection, &self.hub.credentials, socket::random(), purpose).await?;
        Ok(connection)
    }

    /// Serves the control socket until the hub's last word, which it returns.
    async fn talk(
        self: &Arc<Self>,
        mut control: Connection<TcpStream>,
        actions: &mut UnboundedReceiver<Action>,
    ) -> Result<Event, String> {
        let mut rank = 0;
        loop {
            let reply = tokio::select! {
                message = control.receive(MAX_CONTROL) => {
                    let message = decode(&message?)?;
                    tracing::trace!(?message, "from the hub");
                    match &message {
                        FromHub::Failed(_) | FromHub::Released => return Ok(Event::Hub(message)),
                        FromHub::Welcome(welcome) => rank = welcome.rank,
                        _ => {}
                    }
                    let reply = matches!(message, FromHub::Ping { .. }).then_some(ToHub::Pong);
                    (self.notify)(Event::Hub(message));
                    reply
                }
                action = actions.recv() => match action.ok_or("the group was closed")? {
                    Action::Tell(message) => Some(message),
                    Action::Dial { peer, address } => {
                        tokio::spawn(self.clone().dial(rank, peer, address));
                        None
                    }
                    Action::Notice(_) => None,
                },
            };
            // If the hub has gone, its last words may still be unread.
            if let Some(reply) = reply {
                control.send_text(&encode(&reply)).await.ok();
            }
        }
    }

    /// No time-out is needed: if the peer is frozen, the hub says so.
    async fn dial(self: Arc<Self>, from: Rank, to: Rank, address: Option<String>) {
        let name = address.as_deref().unwrap_or(&self.hub.name);
        let dialled = async {
            let stream =
                TcpStream::connect(&socket::resolve(name)?[..]).await.map_err(|error| error.to_string())?;
            self.introduce(stream, name, Purpose::Link { from, to }).await
        };
        match dialled.await {
            Ok(connection) => self.linked(to, connection),
            Err(cause) => (self.notify)(Event::LinkLost(to, format!("cannot open it at {name}: {cause}"))),
        }
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        loop {
            let (stream, network) = (socket::accept(&listener).await, self.clone());
            // Long enough for a busy tab; if it is busy for longer, the hub has declared it frozen.
            tokio::spawn(timeout(10 * handshake::TIMEOUT, async move {
                match network.admit(stream).await {
                    Ok((peer, connection)) => network.linked(peer, connection),
                    Err(cause) => tracing::debug!("dropped a stray connection: {cause}"),
                }
            }));
        }
    }

    async fn admit(&self, stream: TcpStream) -> Result<(Rank, Connection<TcpStream>), String> {
        let socket = tokio_tungstenite::accept_async(stream).await.map_err(|error| error.to_string())?;
        let mut connection = Connection::new(socket.into_inner(), Role::Server);
        let peer = handshake::accept(&mut connection, &self.hub.credentials, socket::random(), |purpose| {
            match purpose {
                Purpose::Link { from, .. } if from < MAX_RANKS => Ok(from),
                _ => Err("this is a rank, not the hub".into()),
            }
        });
        Ok((peer.await?, connection))
    }

    fn linked(&self, peer: Rank, Connection { stream, reader, role }: Connection<TcpStream>) {
        tracing::debug!(peer, "linked");
        (self.notify)(match stream.into_std() {
            Ok(stream) => Event::Linked(peer, Connection { stream, reader, role }),
            Err(error) => Event::LinkLost(peer, error.to_string()),
        });
    }
}
