//! The hub's server: one port for the page, the control sockets and the relay.

mod endpoint;
mod http;
mod refusals;
mod rounds;
mod server;
mod settings;
mod site;
mod trace;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};
use webccl_core::membership::HubConfig;
use webccl_core::wire::handshake::Credentials;

use self::endpoint::Endpoint;
use self::rounds::{Reopening, Rounds};
use self::server::{Server, State};
pub use self::settings::HubSettings;
use self::site::Site;
use self::trace::Trace;
use crate::system::lifelines::Lifelines;
use crate::system::socket::{self, Lobby};
use crate::system::{machine, notice, open_files};
use crate::{Error, Rank, Rendezvous, Result};

/// Ticks for which a hub inside a rank stays up after a failure, so that the other ranks hear of it.
const LINGER: u32 = 4;

/// The server at which a group's ranks meet. It runs on a thread of its own until it is dropped.
///
/// ```
/// use webccl::{Group, Hub, HubSettings};
///
/// # pollster::block_on(async {
/// let hub = Hub::start(HubSettings::new(1))?;
/// let group = Group::join(&hub.url()).await?; // other processes and tabs join by the same URL
/// group.close().await
/// # }).unwrap();
/// ```
pub struct Hub {
    server: Arc<Server>,
    running: Mutex<Option<(oneshot::Sender<()>, JoinHandle<()>)>>,
    /// See [`Rendezvous::standing`].
    standing: Option<String>,
}

impl Hub {
    /// Starts a hub with a new random token.
    pub fn start(settings: HubSettings) -> Result<Self> {
        Self::launch(settings, None)
    }

    /// With a rendezvous, the hub runs inside rank 0 and takes its token from there.
    pub(crate) fn launch(settings: HubSettings, rendezvous: Option<&Rendezvous>) -> Result<Self> {
        let mut config = HubConfig::new(settings.size);
        config.reserved = settings.reserved;
        config.timeout = settings.timeout;
        config.patience = settings.patience;
        config.inside = rendezvous.is_some().then_some(0);
        config.traces = settings.trace.is_some();
        let reopening = match rendezvous {
            Some(_) => Reopening::AtNextHub,
            None if settings.reopens => Reopening::Here,
            None => Reopening::Never,
        };
        let rounds = Rounds::new(config, reopening)?;
        let clock = machine::clock();
        let standing = rendezvous.and_then(|place| place.standing.clone());
        let old_lifelines = standing.as_deref().map(Lifelines::take).unwrap_or_default();
        open_files::make_room(settings.size);

        let setup = |error| Error::Setup(format!("cannot start the hub at {}: {error}", settings.listen));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(setup)?;
        let start = || {
            let _inside = runtime.enter();
            let addresses = endpoint::addresses(&settings.listen)?;
            let bind = |bound: io::Result<_>, address| bound.or_else(|_| Lobby::bind(address));
            let lobby = addresses.into_iter().fold(Err(io::ErrorKind::AddrNotAvailable.into()), bind)?;
            let endpoint = Endpoint::new(&settings, lobby.address()?).map_err(io::Error::other)?;
            let site = Site::new(settings.page.clone()).map_err(io::Error::other)?;
            let trace = settings.trace.as_ref().map(|path| {
                let failure =
                    |error| io::Error::other(format!("cannot write a trace to {}: {error}", path.display()));
                Trace::create(path, clock().as_nanos() as u64).map_err(failure)
            });
            let key = site.key.as_ref().map(|key| format!(".{}", key.value())).unwrap_or_default();
            let token = hex::encode(socket::random()) + &key;
            let state = State {
                rounds,
                heartbeat_keys: BTreeMap::new(),
                half_links: BTreeMap::new(),
                failed_ticks: 0,
                old_lifelines,
                new_lifelines: Lifelines::default(),
                has_stopped: false,
            };
            let server = Arc::new(Server {
                credentials: rendezvous
                    .map_or(Credentials { token, job: None }, |place| place.credentials.clone()),
                patience: settings.patience,
                endpoint,
                site,
                clock,
                trace: Mutex::new(trace.transpose()?),
                ticket: Mutex::new(None),
                refusals: Mutex::default(),
                state: Mutex::new(state),
                changed: watch::Sender::new(()),
            });
            runtime.spawn(http::serve(lobby, server.clone()));
            runtime.spawn(server.clone().run_ticks());
            Ok(server)
        };
        let started = start();
        // The thread takes the runtime even after an error, since dropping it here would panic if the caller
        // is inside a runtime of its own.
        let (stop, stopped) = oneshot::channel();
        let thread =
            thread::Builder::new().name("webccl-hub".into()).spawn(move || drop(runtime.block_on(stopped)));
        Ok(Self {
            server: started.map_err(setup)?,
            running: Mutex::new(Some((stop, thread.map_err(setup)?))),
            standing,
        })
    }

    /// The address to join, or to open in a browser. It holds the token, so keep it secret.
    pub fn url(&self) -> String {
        format!("{}#{}", self.server.endpoint.public, self.server.credentials.token)
    }

    /// [`Hub::url`] for programs on this machine, which need no proxy and often no TLS.
    pub fn local_url(&self) -> String {
        format!("{}#{}", self.server.endpoint.local, self.server.credentials.token)
    }

    /// An address without the token, for a browser's command line. It leads to [`Hub::local_url`] once,
    /// within a minute.
    pub fn ticket_url(&self) -> String {
        let ticket = hex::encode(socket::random());
        *self.server.ticket.lock() = Some((ticket.clone(), Instant::now()));
        format!("{}?ticket={ticket}", self.server.endpoint.local)
    }

    /// Whether other machines can reach the hub.
    pub fn is_exposed(&self) -> bool {
        self.server.endpoint.is_exposed
    }

    pub(crate) fn port(&self) -> u16 {
        self.server.endpoint.local.port
    }

    /// Tells the hub that a rank's process has ended, so that no rank waits for it to join.
    pub fn exited(&self, rank: Rank, cause: String) {
        self.server.apply(|state| state.rounds.exited(rank, cause));
    }

    /// Waits until every rank has left, and returns the failure that the group did not recover from.
    pub async fn ended(&self) -> Result<()> {
        self.until(|state| state.rounds.rules().is_over() || state.failed_ticks >= 2 * LINGER).await;
        if let Some(error) = self.failure().filter(|_| !self.server.state.lock().rounds.rules().is_over()) {
            notice(&format!("webccl: {error}; the hub stays until the other ranks have recovered or closed"));
        }
        self.until(|state| state.rounds.rules().is_over()).await;
        self.failure().map_or(Ok(()), Err)
    }

    /// Waits until no rank needs the hub. After a failure, only those who recover at once do.
    pub(crate) async fn released(&self) {
        let start = Instant::now();
        let patience = self.server.patience;
        let is_free = |state: &State| {
            state.has_stopped
                || state.rounds.rules().is_over()
                || (state.failed_ticks >= LINGER && !state.rounds.rules().is_resilient())
        };
        self.until(|state| is_free(state) || start.elapsed() > patience).await;
        if !is_free(&self.server.state.lock()) {
            notice(&format!(
                "webccl: after {patience:?}, the rank that runs the hub waits for all others to close"
            ));
        }
        self.until(is_free).await;
    }

    /// Frees the port at once, though handles of the group may live on.
    pub(crate) fn stop(&self) {
        let Some((stop, thread)) = self.running.lock().take() else { return };
        drop(stop);
        thread.join().ok();
        self.server.apply(|state| {
            state.has_stopped = true;
            state.old_lifelines = Lifelines::default();
            state.half_links.clear();
            if let Some(rendezvous) = &self.standing {
                std::mem::take(&mut state.new_lifelines).keep(rendezvous);
            }
        });
    }

    pub(crate) fn is_running(&self) -> bool {
        !self.server.state.lock().has_stopped
    }

    async fn until(&self, holds: impl Fn(&State) -> bool) {
        let mut changes = self.server.changed.subscribe();
        while !holds(&self.server.state.lock()) && changes.changed().await.is_ok() {}
    }

    /// Whether the group goes on without a lost rank: it is elastic, or its ranks are recovering or have.
    pub fn is_resilient(&self) -> bool {
        self.server.state.lock().rounds.rules().is_resilient()
    }

    /// Why the group failed, if it has.
    pub fn failure(&self) -> Option<Error> {
        self.server.state.lock().rounds.rules().failure().cloned()
    }
}

impl Drop for Hub {
    fn drop(&mut self) {
        self.stop();
    }
}
