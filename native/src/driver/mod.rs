//! The native driver of a [`Node`].
//!
//! A waiting call runs the node and its sockets itself, since a wake-up costs more than a small message.
//! The progress thread takes over when no call is being polled. The network thread does all that must
//! go on however busy the node is: it answers the hub, accepts links and dials them.

mod links;
mod network;

use std::future::poll_fn;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::task::{Poll, Waker};
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use webccl_core::memory::Buffers;
use webccl_core::wire::Joining;
use webccl_core::{Action, CallId, Node, Outcome, Turn};

use self::links::Links;
use self::network::{Event, HubAddress};
use crate::launchers::Hosted;
use crate::{Error, Hub, HubSettings, ReducedOn, Result};

/// How long to keep polling after the last progress, before sleeping.
const SPIN: Duration = Duration::from_micros(1000);

/// How long one poll of a call may keep its executor, and other threads, from other work.
const SLICE: Duration = Duration::from_millis(5);

/// How often a busy device is polled while all else sleeps.
const DEVICE_POLL: Duration = Duration::from_millis(1);

pub struct Driver {
    state: Arc<Mutex<State>>,
    bell: Bell,
    threads: Vec<JoinHandle<()>>,
    hub: Option<Hub>,
}

/// Wakes the progress thread, whether it watches the sockets or is parked.
#[derive(Clone)]
struct Bell(Arc<mio::Waker>, Thread);

impl Bell {
    fn ring(&self) {
        self.0.wake().ok();
        self.1.unpark();
    }
}

struct State {
    node: Node,
    links: Links,
    events: mpsc::Receiver<Event>,
    /// To the network thread, which ends when this is gone.
    actions: Option<UnboundedSender<Action>>,
    last_progress: Instant,
}

impl Driver {
    pub fn start(
        url: Option<&str>,
        hosted: Option<Hosted>,
        joining: Joining,
        kernels: Option<ReducedOn>,
    ) -> Result<Self> {
        let setup = |error: std::io::Error| Error::Setup(format!("cannot start webccl's threads: {error}"));
        let hosted = hosted.filter(|_| url.is_none());
        let hub = match (&hosted, joining.rank, joining.size) {
            (Some(hosted), Some(0), Some(size)) => {
                Some(Hub::inside_rank_0(HubSettings::from_env(size)?, hosted)?)
            }
            _ => None,
        };
        let address = url
            .map(HubAddress::parse)
            .or(hosted.map(HubAddress::hosted))
            .transpose()
            .map_err(Error::Setup)?;
        let node = if address.is_some() {
            Node::joining(kernels)
        } else {
            Node::alone(joining.preferences, kernels)
        };

        let poll = mio::Poll::new().map_err(setup)?;
        let waker = Arc::new(mio::Waker::new(poll.registry(), mio::Token(0)).map_err(setup)?);
        let links = Links::new(poll.registry().try_clone().map_err(setup)?);
        let ((event_sender, events), (actions, action_receiver)) = (mpsc::channel(), unbounded_channel());
        let state = Arc::new(Mutex::new(State {
            node,
            links,
            events,
            actions: Some(actions),
            last_progress: Instant::now(),
        }));
        let progress = thread::Builder::new().name("webccl-progress".into()).spawn({
            let state = state.clone();
            move || make_progress(&state, poll)
        });
        let progress = progress.map_err(setup)?;
        let bell = Bell(waker, progress.thread().clone());

        let notify = {
            let bell = bell.clone();
            move |event| {
                event_sender.send(event).ok();
                bell.ring();
            }
        };
        let mut driver = Self { state, bell, threads: vec![progress], hub };
        driver
            .threads
            .push(network::start(address, joining, action_receiver, Arc::new(notify)).map_err(setup)?);
        Ok(driver)
    }

    /// Follow with [`Driver::nudge`] if the node then has work that no call will do.
    pub fn with_node<T>(&self, work: impl FnOnce(&mut Node) -> T) -> T {
        work(&mut self.state.lock().node)
    }

    pub fn nudge(&self) {
        self.bell.ring();
    }

    pub fn poll_call(&self, id: CallId, mut lent: Option<&mut dyn Buffers>, waker: &Waker) -> Poll<Outcome> {
        let mut state = self.state.lock();
        let start = Instant::now();
        let poll = loop {
            let moved = state.turn(lent.as_deref_mut().map(|buffers| (id, buffers as _)), false);
            if let Some(outcome) = state.node.take_outcome(id) {
                break Poll::Ready(outcome);
            }
            let now = Instant::now();
            if moved {
                state.last_progress = now;
            } else if now - state.last_progress > SPIN {
                state.node.watch(id, waker);
                break Poll::Pending;
            } else {
                // When ranks outnumber cores, the one that this waits for may be next in line.
                MutexGuard::unlocked(&mut state, thread::yield_now);
            }
            if now - start > SLICE {
                waker.wake_by_ref();
                break Poll::Pending;
            }
        };
        if state.node.needs_watching() {
            drop(state);
            self.nudge();
        }
        poll
    }

    /// Leaves the group. Returns its failure, and whether a caller had seen that before.
    pub async fn close(&self) -> Option<(Error, bool)> {
        self.with_node(Node::close);
        self.nudge();
        let failure = poll_fn(|context| self.with_node(|node| node.poll_closed(context.waker()))).await;
        self.state.lock().actions = None;
        self.nudge();
        if let Some(hub) = &self.hub {
            hub.exited(0, "it left before the group had formed".into());
            hub.ended().await.ok();
        }
        failure
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        if thread::panicking() {
            self.with_node(|node| node.abort("it panicked"));
        }
        if let Some((error, false)) = pollster::block_on(self.close()) {
            notice(&format!("webccl: {error}"));
        }
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

/// Unlike `eprintln!`, does not panic when standard error has closed.
fn notice(line: &str) {
    writeln!(std::io::stderr(), "{line}").ok();
}

fn make_progress(state: &Mutex<State>, mut poll: mio::Poll) {
    let mut events = mio::Events::with_capacity(64);
    let mut state = state.lock();
    while state.actions.is_some() {
        // Were this thread to die, every rank would wait for ever.
        let moved = catch_unwind(AssertUnwindSafe(|| state.turn(None, true))).unwrap_or_else(|_| {
            state.node.abort("webccl's progress thread panicked");
            true
        });
        if moved {
            state.last_progress = Instant::now();
            MutexGuard::bump(&mut state);
        } else if state.node.has_background_calls() && state.last_progress.elapsed() < SPIN {
            MutexGuard::unlocked_fair(&mut state, thread::yield_now);
        } else if state.node.needs_watching() {
            let is_blind = state.links.watch(true).is_err();
            let timeout = (is_blind || state.node.uses_device()).then_some(DEVICE_POLL);
            MutexGuard::unlocked(&mut state, || poll.poll(&mut events, timeout)).ok();
        } else {
            state.links.watch(false).ok();
            MutexGuard::unlocked(&mut state, thread::park);
        }
    }
}

impl State {
    /// Does what can be done without waiting, and says whether anything moved. A call's own turn reads
    /// only the links that calls wait on.
    fn turn(&mut self, lent: Option<(CallId, &mut dyn Buffers)>, reads_all: bool) -> bool {
        let Self { node, links, .. } = self;
        while let Ok(event) = self.events.try_recv() {
            match event {
                Event::Hub(message) => node.hear(message),
                Event::HubLost(cause) => node.hub_lost(cause),
                Event::Linked(peer, connection) => {
                    links
                        .open(peer, connection)
                        .unwrap_or_else(|error| node.link_lost(peer, error.to_string()));
                    node.stir();
                }
                Event::LinkLost(peer, cause) => node.link_lost(peer, cause),
                Event::Tick => {
                    node.tick();
                    links.shrink();
                }
            }
        }

        let mut turn =
            Turn { links, lent: lent.map(|(id, buffers)| (id, buffers as _)), waker: Waker::noop() };
        let mut moved = node.advance(&mut turn);
        if turn.links.flush() {
            moved = true;
            node.stir();
        }
        let mut heard = false;
        for index in 0..turn.links.peers().len() {
            let peer = turn.links.peers()[index];
            if node.is_formed() && (reads_all || node.awaits(peer)) {
                match Links::read(node, &mut turn, peer) {
                    Ok(any) => heard |= any,
                    Err(cause) => node.link_lost(peer, cause),
                }
            }
        }
        if heard {
            node.advance(&mut turn);
            turn.links.flush();
        }

        while let Some(action) = node.poll_action() {
            match (action, &self.actions) {
                (Action::Notice(line), _) => notice(&line),
                (action, Some(network)) => drop(network.send(action)),
                (_, None) => {}
            }
        }
        moved || heard
    }
}
