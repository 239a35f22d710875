//! The native driver of a [`Node`].
//!
//! A waiting call runs the node and its sockets itself, since a wake-up costs more than a small message.
//! The progress thread takes over when no call is being polled. The network thread does all that must
//! go on however busy the node is: it answers the hub, accepts links and dials them.

mod links;
mod listener;
mod network;
mod transport;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::task::{Poll, Wake, Waker};
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use webccl_core::memory::Buffers;
use webccl_core::wire::Joining;
use webccl_core::wire::handshake::{Credentials, LinkId};
use webccl_core::{Action, CallId, Closing, Driver as _, Node, Order, Outcome, Turn};

use self::links::LinkTable;
use self::network::{Event, Network, Notify};
use self::transport::Link;
use crate::system::socket::Dialler;
use crate::system::{machine, notice, open_files};
use crate::{Error, Hub, Result, Settings};

/// How long to keep polling after the last progress, before sleeping.
const SPIN: Duration = Duration::from_micros(1000);

/// The fewest idle turns before a call sleeps. Where ranks far outnumber cores, [`SPIN`] can pass before each has run once.
const LEAST_SPINS: u32 = 64;

/// How long one poll of a call may keep its executor, and other threads, from other work.
const SLICE: Duration = Duration::from_millis(5);

/// How often a busy device is polled while all else sleeps.
const DEVICE_POLL: Duration = Duration::from_millis(1);

pub struct Driver {
    state: Arc<Mutex<State>>,
    progress_waker: ProgressWaker,
    threads: Vec<JoinHandle<()>>,
    hub: Option<Arc<Hub>>,
}

/// Wakes the progress thread, whether it watches the sockets or is parked.
#[derive(Clone)]
struct ProgressWaker {
    poll: Arc<mio::Waker>,
    thread: Thread,
}

impl ProgressWaker {
    fn notify(&self) {
        self.poll.wake().ok();
        self.thread.unpark();
    }
}

impl Wake for ProgressWaker {
    fn wake(self: Arc<Self>) {
        self.notify();
    }
}

/// The order of all calls in this process. A fork starts afresh, since its parent's calls never end there.
fn process_order() -> Arc<Order> {
    static ORDERS: Mutex<BTreeMap<u32, Arc<Order>>> = Mutex::new(BTreeMap::new());
    ORDERS.lock().entry(std::process::id()).or_default().clone()
}

/// A call's own turns read only the links that calls wait on.
#[derive(Clone, Copy, PartialEq)]
enum TurnKind {
    /// A poll's first turn, in which a small call sends and then spins for the reply.
    First,
    Later,
    /// The progress thread's, which reads every link.
    Thorough,
}

struct State {
    node: Node,
    links: LinkTable,
    /// Links from ranks that have heard of the next epoch before this one has.
    early_links: Vec<(LinkId, Link)>,
    events: mpsc::Receiver<Event>,
    /// To the network thread, which ends when this is gone.
    actions: Option<UnboundedSender<Action>>,
    last_progress: Instant,
    idle_turns: u32,
    last_polled: Option<CallId>,
    /// Whether this machine has more ranks than cores.
    is_oversubscribed: bool,
}

impl Driver {
    pub fn start(settings: Settings, mut joining: Joining) -> Result<Self> {
        let setup = |error: std::io::Error| Error::Setup(format!("cannot start webccl's threads: {error}"));
        open_files::make_room(joining.size.unwrap_or(1));
        let Settings { url, rendezvous, insecure, kernels, .. } = settings;
        let rendezvous = match (rendezvous.filter(|_| url.is_none()), joining.rank, joining.size) {
            (Some(place), Some(0), Some(size)) if !place.has_hub() => Some(place.with_hub(size)?),
            (place, ..) => place,
        };
        let hub = rendezvous.as_ref().and_then(|place| place.hub.clone());
        let standing = rendezvous.as_ref().and_then(|place| place.standing.clone()).filter(|_| hub.is_none());
        let place = url.as_deref().map(Credentials::from_url).transpose().map_err(Error::Setup)?;
        let place = place.or(rendezvous.map(|place| (place.address, place.credentials)));
        joining.preferences.shares_memory &= cfg!(target_os = "linux");
        if joining.name.is_empty() {
            joining.name = machine::name();
        }
        if joining.machine.is_empty() {
            joining.machine = machine::identity();
        }
        let clock = machine::clock();
        let node = if place.is_some() {
            Node::joining(kernels, clock)
        } else {
            Node::alone(joining.clone(), kernels, clock)
        };

        let poll = mio::Poll::new().map_err(setup)?;
        let waker = Arc::new(mio::Waker::new(poll.registry(), links::WAKER).map_err(setup)?);
        let links = LinkTable::new(poll.registry().try_clone().map_err(setup)?);
        let ((event_sender, events), (actions, action_receiver)) = (mpsc::channel(), unbounded_channel());
        let state = Arc::new(Mutex::new(State {
            node,
            links,
            early_links: Vec::new(),
            events,
            actions: Some(actions),
            last_progress: Instant::now(),
            idle_turns: 0,
            last_polled: None,
            is_oversubscribed: false,
        }));
        let progress = thread::Builder::new().name("webccl-progress".into()).spawn({
            let state = state.clone();
            move || make_progress(&state, poll)
        });
        let progress = progress.map_err(setup)?;
        let progress_waker = ProgressWaker { poll: waker, thread: progress.thread().clone() };
        state.lock().node.share_order(process_order(), Arc::new(progress_waker.clone()).into());

        let notify: Notify = {
            let progress_waker = progress_waker.clone();
            Arc::new(move |event| {
                event_sender.send(event).ok();
                progress_waker.notify();
            })
        };
        let network = place.map(|(hub, credentials)| Network {
            hub,
            is_hub_in_rank_0: url.is_none(),
            standing,
            dialler: Dialler { credentials, insecure },
            notify: notify.clone(),
        });
        let mut driver = Self { state, progress_waker, threads: vec![progress], hub };
        driver.threads.push(network::start(network, joining, action_receiver, notify).map_err(setup)?);
        Ok(driver)
    }
}

impl webccl_core::Driver for Driver {
    fn visit(&self, work: &mut dyn FnMut(&mut Node)) {
        work(&mut self.state.lock().node);
    }

    fn wake(&self) {
        self.progress_waker.notify();
    }

    fn poll_call(&self, id: CallId, mut lent: Option<&mut dyn Buffers>, waker: &Waker) -> Poll<Outcome> {
        let mut state = self.state.lock();
        // Its task may have another call, which this one's peer waits for and which moves only when it is polled.
        let may_share_task = state.last_polled.replace(id) != Some(id);
        // A small call is over before it has had reason to look at the clock.
        let mut start = None;
        let poll = loop {
            let kind = if start.is_none() { TurnKind::First } else { TurnKind::Later };
            let moved = state.turn(lent.as_deref_mut().map(|buffers| (id, buffers as _)), kind);
            if let Some(outcome) = state.node.take_outcome(id) {
                break Poll::Ready(outcome);
            }
            let now = Instant::now();
            if moved {
                state.last_progress = now;
            }
            state.idle_turns = if moved { 0 } else { state.idle_turns.saturating_add(1) };
            if now - state.last_progress > SPIN && state.idle_turns > LEAST_SPINS {
                state.node.watch(id, waker);
                break Poll::Pending;
            } else if !moved {
                // When ranks outnumber cores, the one that this waits for may be next in line.
                MutexGuard::unlocked(&mut state, thread::yield_now);
                if may_share_task {
                    waker.wake_by_ref();
                    return Poll::Pending;
                }
            }
            if now - *start.get_or_insert(now) > SLICE {
                waker.wake_by_ref();
                break Poll::Pending;
            }
        };
        if state.node.needs_watching() {
            drop(state);
            self.wake();
        }
        poll
    }

    fn close(&self) -> Closing<'_> {
        Box::pin(async {
            self.visit(&mut Node::close);
            self.wake();
            let failure = <dyn webccl_core::Driver>::until(self, Node::poll_closed).await;
            self.state.lock().actions = None;
            self.wake();
            if let Some(hub) = &self.hub {
                hub.exited(0, "it left before the group had formed".into());
                hub.released().await;
                hub.stop();
            }
            failure
        })
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        if thread::panicking() {
            self.state.lock().node.abort("it panicked");
        }
        if let Some((error, false)) = pollster::block_on(self.close()) {
            notice(&format!("webccl: {error}"));
        }
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

fn make_progress(state: &Mutex<State>, mut poll: mio::Poll) {
    let mut events = mio::Events::with_capacity(64);
    let mut state = state.lock();
    let mut may_sleep = false;
    while state.actions.is_some() {
        // Were this thread to die, every rank would wait for ever.
        let moved =
            catch_unwind(AssertUnwindSafe(|| state.turn(None, TurnKind::Thorough))).unwrap_or_else(|_| {
                state.node.abort("webccl's progress thread panicked");
                true
            });
        let has_requested_wakeups = std::mem::take(&mut may_sleep);
        if moved {
            state.last_progress = Instant::now();
            MutexGuard::bump(&mut state);
        } else if state.node.has_background_calls() && state.last_progress.elapsed() < SPIN {
            MutexGuard::unlocked_fair(&mut state, thread::yield_now);
        } else if state.node.needs_watching() && !has_requested_wakeups {
            state.links.request_wakeups();
            may_sleep = true;
        } else if state.node.needs_watching() {
            let is_unwatched = state.links.receivers.watch().is_err();
            let timeout = (is_unwatched || state.node.uses_device()).then_some(DEVICE_POLL);
            MutexGuard::unlocked(&mut state, || poll.poll(&mut events, timeout)).ok();
            state.links.receivers.mark_ready(&events);
        } else {
            state.links.receivers.unwatch().ok();
            MutexGuard::unlocked(&mut state, thread::park);
        }
    }
}

impl State {
    fn take_events(&mut self) {
        let Self { node, links, early_links, .. } = self;
        let mut has_ticked = false;
        while let Ok(event) = self.events.try_recv() {
            let epoch = node.group().epoch;
            match event {
                Event::Hub(message) => node.hear(message),
                Event::HubLost(cause) => node.hub_lost(cause),
                Event::Linked(id, link) => early_links.push((id, link)),
                Event::DialFailed(link, cause) if link.epoch == epoch => node.dial_failed(link.to, cause),
                Event::DialFailed(..) => {}
                // Ticks that piled up behind a long kernel say nothing about the other ranks.
                Event::Tick if std::mem::replace(&mut has_ticked, true) => {}
                Event::Tick => {
                    node.tick();
                    links.shrink();
                }
            }
            if node.group().epoch != epoch {
                links.close_all();
                self.is_oversubscribed =
                    node.group().ranks_here() > thread::available_parallelism().map_or(1, usize::from);
            }
            let (epoch, size) = (node.group().epoch, node.group().entries.len());
            for (id, link) in early_links.extract_if(.., |(id, _)| id.epoch <= epoch) {
                if (id.epoch, id.from) == (epoch, node.rank()) && id.to < size {
                    tracing::debug!(?id, kind = %link.kind, "linked");
                    links.open(node, id.to, link);
                }
            }
        }
    }

    /// Does what can be done without waiting, and says whether anything moved.
    fn turn(&mut self, lent: Option<(CallId, &mut dyn Buffers)>, kind: TurnKind) -> bool {
        self.take_events();
        let Self { node, links, .. } = self;
        let LinkTable { senders, receivers } = links;
        let mut turn =
            Turn { links: senders, lent: lent.map(|(id, buffers)| (id, buffers as _)), waker: Waker::noop() };
        let mut moved = node.advance(&mut turn);
        moved |= turn.links.flush();
        let is_thorough = kind == TurnKind::Thorough;
        if !self.is_oversubscribed && (kind == TurnKind::First || (!moved && !is_thorough)) {
            receivers.spin(node);
        }
        if receivers.receive(node, &mut turn, is_thorough) {
            moved = true;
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
        moved
    }
}
