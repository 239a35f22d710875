//! The network thread: the control socket, the clock, and opening links.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tokio::net::TcpStream;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval, sleep};
use webccl_core::membership::{HubConfig, TICK};
use webccl_core::plan::shared_ring_bytes;
use webccl_core::wire::handshake::{self, LinkId, Purpose, TextSocket};
use webccl_core::wire::{
    Address, FromHub, Joining, MAX_CONTROL, ToHub, Welcome, decode, encode, is_loopback,
};
use webccl_core::{Action, Error};

use super::link::{Link, Mapping};
use super::listener::listen;
use crate::system::launchers;
use crate::system::socket::{Connection, Dialler, Stream, Unreached};

/// How long a rank's address may stay silent before the next route is tried. It allows for one lost packet.
const RANK_PATIENCE: Duration = Duration::from_secs(2);

#[allow(clippy::large_enum_variant, reason = "events are few")]
pub enum Event {
    Hub(FromHub),
    HubLost(String),
    Linked(LinkId, Link),
    DialFailed(LinkId, String),
    Tick,
}

pub type Notify = Arc<dyn Fn(Event) + Send + Sync>;

pub struct Network {
    pub hub: Address,
    /// Whether rank 0 hosts the hub, which may then not have started yet.
    pub is_hosted: bool,
    pub dialler: Dialler,
    pub notify: Notify,
}

/// Runs until `actions` is closed.
pub fn start(
    network: Option<Network>,
    joining: Joining,
    mut actions: UnboundedReceiver<Action>,
    notify: Notify,
) -> io::Result<JoinHandle<()>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.spawn(keep_time(notify));
    thread::Builder::new().name("webccl-network".into()).spawn(move || {
        runtime.block_on(async {
            if let Some(network) = network.map(Arc::new) {
                let joined = tokio::select! {
                    joined = network.join(joining) => joined,
                    None = actions.recv() => return,
                };
                (network.notify)(match joined {
                    Ok(control) => network.talk(control, &mut actions).await.unwrap_or_else(Event::HubLost),
                    Err(cause) => Event::Hub(FromHub::Ended(network.refusal(&cause))),
                });
            }
            while actions.recv().await.is_some() {}
        });
        // A name server may be slow to answer.
        runtime.shutdown_background();
    })
}

/// Returns the size of this epoch's rings in shared memory, if it has any.
fn welcomed(group: &Welcome) -> Option<usize> {
    if !group.traces && group.epoch == 1 && launchers::text(launchers::TRACE).is_some() {
        crate::system::notice(
            "webccl: there will be no trace, as WEBCCL_TRACE is not set where the hub runs",
        );
    }
    group.preferences.shares_memory.then(|| shared_ring_bytes(group.ranks_here()))
}

async fn keep_time(notify: Notify) {
    let mut clock = interval(TICK);
    clock.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        clock.tick().await;
        notify(Event::Tick);
    }
}

impl Network {
    fn refusal(&self, cause: &str) -> Error {
        let advice = if self.is_hosted && cause == handshake::WRONG_TOKEN {
            "; without a shared home folder, set WEBCCL_TOKEN to one secret on all machines"
        } else {
            ""
        };
        Error::Setup(format!("cannot join the hub at {}: {cause}{advice}", self.hub.authority()))
    }

    async fn reach_hub(&self) -> Result<TcpStream, String> {
        let (patience, mut since) = (HubConfig::new(1).patience, Some(Instant::now()));
        loop {
            let tried = match self.dialler.connect(&self.hub, handshake::TIMEOUT).await {
                Err(Unreached { tried, may_pass: true }) if self.is_hosted => tried,
                result => return result.map_err(|unreached| unreached.tried),
            };
            if since.take_if(|since| since.elapsed() > patience).is_some() {
                crate::system::notice(&format!(
                    "webccl: after {patience:?}, the group waits for rank 0 to start the hub at {} ({tried})",
                    self.hub.authority()
                ));
            }
            sleep(Duration::from_millis(if since.is_some() { 20 } else { 500 })).await;
        }
    }

    async fn join(self: &Arc<Self>, mut joining: Joining) -> Result<Connection<Stream>, String> {
        let stream = self.reach_hub().await?;
        let contact = stream.local_addr().and_then(|own| listen(self, own.ip()));
        joining.contact = contact.map_err(|error| format!("cannot listen for links: {error}"))?;
        self.dialler.introduce(stream, &self.hub, true, Purpose::Join(joining)).await
    }

    /// Serves the control socket until the hub's last word, which it returns.
    async fn talk(
        self: &Arc<Self>,
        mut control: Connection<Stream>,
        actions: &mut UnboundedReceiver<Action>,
    ) -> Result<Event, String> {
        let (mut dials, mut ring_bytes) = (JoinSet::new(), None);
        loop {
            let reply = tokio::select! {
                message = control.receive(MAX_CONTROL) => {
                    let message = decode(&message?)?;
                    tracing::trace!(?message, "from the hub");
                    match &message {
                        FromHub::Ended(_) | FromHub::Released => return Ok(Event::Hub(message)),
                        FromHub::Welcome(group) => (dials, ring_bytes) = (JoinSet::new(), welcomed(group)),
                        _ => {}
                    }
                    let reply = matches!(message, FromHub::Ping { .. }).then_some(ToHub::Pong);
                    (self.notify)(Event::Hub(message));
                    reply
                }
                action = actions.recv() => match action.ok_or("the group was closed")? {
                    Action::Tell(message) => Some(message),
                    Action::Dial { link, url } => {
                        dials.spawn(self.clone().dial(link, url, ring_bytes));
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

    async fn dial(self: Arc<Self>, link: LinkId, url: Option<String>, ring_bytes: Option<usize>) {
        let dialled = async {
            let address = url.as_ref().map_or(Ok(self.hub.clone()), |url| url.parse())?;
            let patience = if url.is_some() { RANK_PATIENCE } else { handshake::TIMEOUT };
            let stream =
                self.dialler.connect(&address, patience).await.map_err(|unreached| unreached.tried)?;
            let ring_bytes = ring_bytes.filter(|_| url.is_some() && is_loopback(&address.host));
            let shared = ring_bytes.and_then(|bytes| Mapping::make(bytes).ok());
            let purpose = if shared.is_some() { Purpose::LocalLink(link) } else { Purpose::Link(link) };
            let open = async {
                let mut connection = self.dialler.introduce(stream, &address, url.is_none(), purpose).await?;
                let Some((mapping, offer)) = shared else { return Ok((connection, None)) };
                connection.send_text(&offer.text).await?;
                let is_taken: bool = decode(&connection.receive_text().await?)?;
                Ok((connection, is_taken.then_some(mapping)))
            };
            open.await.map_err(|cause: String| format!("{}: {cause}", address.authority()))
        };
        match dialled.await {
            Ok((connection, mapping)) => self.linked(link, connection, mapping),
            Err(cause) => (self.notify)(Event::DialFailed(link, cause)),
        }
    }

    /// Hands a link over to whoever runs the node.
    pub fn linked(&self, id: LinkId, connection: Connection<Stream>, mapping: Option<Mapping>) {
        tracing::debug!(?id, is_shared = mapping.is_some(), "linked");
        (self.notify)(match Link::new(connection, mapping) {
            Ok(link) => Event::Linked(id, link),
            Err(error) => Event::DialFailed(id, error.to_string()),
        });
    }
}
