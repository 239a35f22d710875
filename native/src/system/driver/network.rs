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
use webccl_core::wire::handshake::{self, LinkId, Purpose, TextSocket};
use webccl_core::wire::{Address, FromHub, Joining, MAX_CONTROL, Route, ToHub, Welcome, decode, encode};
use webccl_core::{Action, Error};

use super::listener::listen;
use super::transport::{self, Dial, Link};
use crate::system::lifelines::{self, Lifelines};
use crate::system::socket::{CLOSED, Connection, Dialler, Stream, Unreached};
use crate::system::{launchers, open_files};

/// A hub that stops hangs up on a rank once. Whatever keeps doing so is no hub.
const MOST_HANG_UPS: u32 = 3;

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
    /// Whether the hub runs in rank 0's process, and so may not have started yet.
    pub is_hub_in_rank_0: bool,
    /// Set for the other ranks, if rank 0 runs the hub of each of their groups there. See [`Lifelines`].
    pub standing: Option<String>,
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
                let Some(last) = network.join_and_serve(joining, &mut actions).await else { return };
                (network.notify)(last);
            }
            while actions.recv().await.is_some() {}
        });
        // A name server may be slow to answer.
        runtime.shutdown_background();
    })
}

fn prepare_for(group: &Welcome) {
    open_files::make_room(group.entries.len());
    if !group.traces && group.epoch == 1 && launchers::text(launchers::TRACE).is_some() {
        crate::system::notice(
            "webccl: there will be no trace, as WEBCCL_TRACE is not set where the hub runs",
        );
    }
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
        let advice = if self.is_hub_in_rank_0 && cause == handshake::WRONG_TOKEN {
            "; without a shared home folder, set WEBCCL_TOKEN to one secret on all machines"
        } else {
            ""
        };
        Error::Setup(format!("cannot join the hub at {}: {cause}{advice}", self.hub.authority()))
    }

    /// Joins, and serves the control socket. Returns the hub's last word, unless the rank gives up first.
    async fn join_and_serve(
        self: &Arc<Self>,
        mut joining: Joining,
        actions: &mut UnboundedReceiver<Action>,
    ) -> Option<Event> {
        // Rank 0 takes this rank for gone if it lets go of these before the group has formed.
        let lifelines = self.standing.as_deref().map(Lifelines::take).unwrap_or_default();
        loop {
            let joined = tokio::select! {
                joined = self.join(&mut joining, &lifelines) => joined,
                None = actions.recv() => return None,
            };
            let last = match joined {
                Ok(control) => self.serve(control, actions).await.unwrap_or_else(Event::HubLost),
                Err(cause) => Event::Hub(FromHub::Ended(self.refusal(&cause))),
            };
            match last {
                // An elastic group took this rank for a newcomer, and then closed. The next hub may be long in coming.
                Event::Hub(FromHub::Ended(Error::Setup(reason))) if reason == handshake::NEXT_GROUP => {
                    (self.notify)(Event::Hub(FromHub::Ping { timeout: Duration::MAX }));
                }
                last => return Some(last),
            }
        }
    }

    /// A hub inside rank 0 may have yet to start, and the last group's may have yet to stop.
    async fn join(&self, joining: &mut Joining, lifelines: &Lifelines) -> Result<Connection<Stream>, String> {
        let (patience, mut since) = (HubConfig::new(1).patience, Some(Instant::now()));
        let mut hang_ups = 0;
        loop {
            let tried = match self.dialler.connect(&self.hub, handshake::TIMEOUT).await {
                Ok(stream) => match self.introduce(stream, joining).await {
                    Err(cause) if self.is_hub_in_rank_0 && cause == handshake::NEXT_GROUP => cause,
                    Err(cause) if self.is_hub_in_rank_0 && cause == CLOSED && hang_ups < MOST_HANG_UPS => {
                        hang_ups += 1;
                        cause
                    }
                    result => return result,
                },
                Err(Unreached { tried, is_temporary: true }) if self.is_hub_in_rank_0 => tried,
                Err(unreached) => return Err(unreached.tried),
            };
            if let Some(rank) = lifelines.broken() {
                return Err(Error::RankLost { rank, cause: lifelines::GONE.into() }.to_string());
            }
            if since.take_if(|since| since.elapsed() > patience).is_some() {
                crate::system::notice(&format!(
                    "webccl: after {patience:?}, the group waits for rank 0 to start the hub at {} ({tried})",
                    self.hub.authority()
                ));
            }
            sleep(Duration::from_millis(if since.is_some() { 20 } else { 500 })).await;
        }
    }

    async fn introduce(
        &self,
        stream: TcpStream,
        joining: &mut Joining,
    ) -> Result<Connection<Stream>, String> {
        if joining.contact.local.is_none() {
            let notify = self.notify.clone();
            let on_link = Arc::new(move |id, link| notify(Event::Linked(id, link)));
            let credentials = &self.dialler.credentials;
            let contact =
                stream.local_addr().and_then(|own| listen(own.ip(), self.hub.is_tls, credentials, on_link));
            joining.contact = contact.map_err(|error| format!("cannot listen for links: {error}"))?;
        }
        self.dialler.introduce(stream, &self.hub, true, Purpose::Join(joining.clone())).await
    }

    /// Hangs up with an empty message instead, so that the socket can stay open as a lifeline.
    async fn keep_lifeline(&self, mut control: Connection<Stream>) {
        let mut lifelines = Lifelines::default();
        if let Some(rendezvous) = &self.standing
            && lifelines.add(0, &control.stream)
            && control.send_text("").await.is_ok()
        {
            lifelines.keep(rendezvous);
        }
    }

    /// Serves the control socket until the hub's last word, which it returns.
    async fn serve(
        self: &Arc<Self>,
        mut control: Connection<Stream>,
        actions: &mut UnboundedReceiver<Action>,
    ) -> Result<Event, String> {
        let (mut dials, mut group) = (JoinSet::new(), Arc::default());
        loop {
            let reply = tokio::select! {
                message = control.receive(MAX_CONTROL) => {
                    let message = decode(&message?)?;
                    tracing::trace!(?message, "from the hub");
                    match &message {
                        FromHub::Ended(_) => return Ok(Event::Hub(message)),
                        FromHub::Released => {
                            self.keep_lifeline(control).await;
                            return Ok(Event::Hub(message));
                        }
                        FromHub::Welcome(welcome) => {
                            prepare_for(welcome);
                            group = Arc::new(welcome.clone());
                            // This cancels the dials of the epoch before.
                            dials = JoinSet::new();
                        }
                        _ => {}
                    }
                    let reply = matches!(message, FromHub::Ping { .. }).then_some(ToHub::Pong);
                    (self.notify)(Event::Hub(message));
                    reply
                }
                action = actions.recv() => match action.ok_or("the group was closed")? {
                    Action::Tell(message) => Some(message),
                    Action::Dial { link, route, url } => {
                        dials.spawn(self.clone().dial(link, route, url, Arc::clone(&group)));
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

    async fn dial(self: Arc<Self>, id: LinkId, route: Route, url: Option<String>, group: Arc<Welcome>) {
        let dialled = async {
            let address = url.map_or(Ok(self.hub.clone()), |url| url.parse())?;
            transport::dial(&Dial { id, route, address, group: &group, dialler: &self.dialler }).await
        };
        (self.notify)(match dialled.await {
            Ok(link) => Event::Linked(id, link),
            Err(cause) => Event::DialFailed(id, cause),
        });
    }
}
