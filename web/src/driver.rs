//! Runs a [`Node`] from the browser's event loop: one task for each socket, one for the clock, and one
//! for whatever else wakes it.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Poll, Wake, Waker};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{AbortHandle, abortable, join};
use send_wrapper::SendWrapper;
use wasm_bindgen::JsValue;
use wasm_bindgen_futures::spawn_local;
use web_sys::console;
use webccl_core::membership::TICK;
use webccl_core::memory::Buffers;
use webccl_core::plan::{Figures, Preferences};
use webccl_core::wire::handshake::{self, Credentials, LinkId, Purpose};
use webccl_core::wire::{Address, FromHub, Joining, MAX_CONTROL, MAX_FRAME, Route, ToHub, decode, encode};
use webccl_core::{Action, CallId, Closing, Error, Node, Order, Outcome, ReducedOn, Result, Turn};

use crate::inbox::Inbox;
use crate::keeper::{Keeper, sleep};
use crate::links::Links;
use crate::page::{Awake, is_browser, milliseconds, was_served_by};
use crate::pause::Pause;
use crate::socket::{Dialler, Socket};

/// How long a rank's address may stay silent before the next route is tried.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// A socket has no event for having drained. After a call has moved it is polled this often at once, and then
/// every millisecond.
const QUICK_POLLS: u32 = 64;

/// More bytes take a millisecond anyway, and quick polls would only slow them.
const SOON_DRAINED: u32 = 512 << 10;

thread_local! {
    /// The order of all calls in this page or worker.
    static ORDER: Arc<Order> = Arc::default();
}

/// A rank in a tab, a worker or a JavaScript runtime.
pub struct Driver(SendWrapper<Rc<Inner>>);

/// What the driver and its tasks share.
struct Inner {
    state: RefCell<State>,
    hub: Option<(Address, Dialler)>,
    /// Asks for another turn.
    waker: Waker,
}

struct State {
    node: Node,
    links: Links,
    control: Option<Rc<Socket>>,
    /// How often a socket has been found full since a call last moved.
    polls: u32,
    waits_for_socket: bool,
    own_task: Option<Task>,
    link_tasks: Vec<Task>,
}

/// Stops when it is dropped.
struct Task(AbortHandle);

impl Task {
    fn spawn(work: Pin<Box<dyn Future<Output = ()>>>) -> Self {
        let (work, handle) = abortable(work);
        spawn_local(work.map(drop));
        Self(handle)
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Asks `serve_wakeups` for a turn. Requests that pile up count as one.
struct TurnWaker(SendWrapper<Inbox>);

impl Wake for TurnWaker {
    fn wake(self: Arc<Self>) {
        if self.0.is_empty() {
            self.0.put(JsValue::NULL);
        }
    }
}

impl Driver {
    /// Starts to join the hub at `url`, or with none, a group of one.
    pub fn start(
        url: Option<&str>,
        insecure: bool,
        mut joining: Joining,
        kernels: Option<ReducedOn>,
    ) -> Result<Self> {
        let hub = url.map(Credentials::from_url).transpose().map_err(Error::Setup)?;
        // A hub serves pages in plain text only if its user has asked for that.
        let insecure = insecure || hub.as_ref().is_some_and(|(address, _)| was_served_by(address));
        let hub = hub.map(|(address, credentials)| (address, Dialler { credentials, insecure }));
        if joining.preferences.figures == Preferences::default().figures {
            joining.preferences.figures = Figures::BROWSER;
        }
        if joining.name.is_empty() {
            joining.name = if is_browser() { "a tab" } else { "JavaScript" }.into();
        }
        let origin = js_sys::Date::now() - milliseconds();
        let clock = Arc::new(move || Duration::from_nanos((1e6 * (origin + milliseconds())) as u64));
        let mut state = State {
            node: if hub.is_some() {
                Node::joining(kernels, clock)
            } else {
                Node::alone(joining.clone(), kernels, clock)
            },
            links: Links::default(),
            control: None,
            polls: 0,
            waits_for_socket: false,
            own_task: None,
            link_tasks: Vec::new(),
        };
        let wakeups = Inbox::default();
        let waker = Waker::from(Arc::new(TurnWaker(SendWrapper::new(wakeups.clone()))));
        state.node.share_order(ORDER.with(Arc::clone), waker.clone());
        let inner = Rc::new(Inner { state: RefCell::new(state), hub, waker });
        inner.state.borrow_mut().own_task = Some(Task::spawn(Box::pin(inner.clone().run(joining, wakeups))));
        Ok(Self(SendWrapper::new(inner)))
    }
}

impl webccl_core::Driver for Driver {
    fn visit(&self, work: &mut dyn FnMut(&mut Node)) {
        work(&mut self.0.state.borrow_mut().node);
    }

    fn wake(&self) {
        self.0.turn(None, &mut |_, _| {});
    }

    fn poll_call(&self, id: CallId, lent: Option<&mut dyn Buffers>, waker: &Waker) -> Poll<Outcome> {
        // A call that owns its buffers moves in every turn, and needs none of its own.
        if let Some(buffers) = lent {
            self.0.turn(Some((id, buffers)), &mut |_, _| {});
        }
        self.0.state.borrow_mut().node.poll_outcome(id, waker)
    }

    fn close(&self) -> Closing<'_> {
        Box::pin(SendWrapper::new(Rc::clone(&self.0).close()))
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        spawn_local(Rc::clone(&self.0).close().map(|failure| {
            if let Some((error, false)) = failure {
                console::error_1(&format!("webccl: {error}").into());
            }
        }));
    }
}

impl Inner {
    /// Gives the node an event, then does all that can be done without waiting.
    fn turn(
        self: &Rc<Self>,
        lent: Option<(CallId, &mut dyn Buffers)>,
        event: &mut dyn FnMut(&mut Node, &mut Turn<Links>),
    ) {
        let State { node, links, control, polls, waits_for_socket, link_tasks, .. } =
            &mut *self.state.borrow_mut();
        let mut turn = Turn { links, lent: lent.map(|(id, buffers)| (id, buffers as _)), waker: &self.waker };
        let epoch = node.group().epoch;
        event(node, &mut turn);
        if node.group().epoch != epoch {
            (*turn.links, *link_tasks) = Default::default();
        }
        while node.advance(&mut turn) {
            *polls = 0;
        }
        while let Some(action) = node.poll_action() {
            match action {
                Action::Tell(message) => {
                    control.iter().for_each(|control| control.send_text(&encode(&message)))
                }
                Action::Dial { link, route, url } => {
                    link_tasks.push(Task::spawn(Box::pin(self.clone().serve_link(link, route, url))))
                }
                Action::Notice(line) => console::warn_1(&line.into()),
            }
        }
        let awaited = std::mem::take(&mut links.awaited);
        *waits_for_socket = awaited > 0;
        if *waits_for_socket {
            *polls = if awaited <= SOON_DRAINED { polls.saturating_add(1) } else { u32::MAX };
            self.waker.wake_by_ref();
        }
    }

    fn close(self: Rc<Self>) -> impl Future<Output = Option<(Error, bool)>> {
        self.turn(None, &mut |node, _| node.close());
        poll_fn(move |context| {
            let state = &mut *self.state.borrow_mut();
            let failure = std::task::ready!(state.node.poll_closed(context.waker()));
            (state.links, state.control, state.own_task, state.link_tasks) = Default::default();
            Poll::Ready(failure)
        })
    }

    /// Once the hub has said its last, the clock stops, so that it cannot keep a runtime from exiting.
    async fn run(self: Rc<Self>, joining: Joining, wakeups: Inbox) {
        let (awake, keeper) = (Awake::hold(), Keeper::get().await);
        let talk = async {
            self.talk_to_hub(joining, keeper.as_ref()).await;
            self.state.borrow_mut().control = None;
        };
        let keep_time = async {
            // Each wait starts after the last tick, so a thread that was blocked gets no burst of them.
            loop {
                sleep(TICK).await;
                self.turn(None, &mut |node, _| node.tick());
            }
        };
        futures::future::select(pin!(talk), pin!(join(keep_time, self.serve_wakeups(&wakeups)))).await;
        drop((awake, keeper));
        self.serve_wakeups(&wakeups).await
    }

    async fn serve_wakeups(self: &Rc<Self>, wakeups: &Inbox) {
        let mut pause = None;
        loop {
            wakeups.next().await;
            let State { polls, waits_for_socket, .. } = *self.state.borrow();
            if waits_for_socket {
                match pause.get_or_insert_with(Pause::new) {
                    Some(pause) if polls <= QUICK_POLLS => pause.until_next_task().await,
                    _ => sleep(Duration::from_millis(1)).await,
                }
            }
            self.turn(None, &mut |_, _| {});
        }
    }

    async fn talk_to_hub(self: &Rc<Self>, joining: Joining, keeper: Option<&Rc<Keeper>>) {
        let Some((hub, dialler)) = &self.hub else { return std::future::pending().await };
        let hear = |message| {
            let mut message = Some(message);
            self.turn(None, &mut |node, _| message.take().into_iter().for_each(|message| node.hear(message)));
        };
        let socket = match dialler.dial(hub, Purpose::Join(joining), handshake::TIMEOUT, keeper).await {
            Ok(socket) => socket,
            Err(cause) => {
                let error = Error::Setup(format!("cannot join the hub at {}: {cause}", hub.authority()));
                return hear(FromHub::Ended(error));
            }
        };
        self.state.borrow_mut().control = Some(socket.clone());
        let mut text = Vec::new();
        loop {
            match socket.receive(MAX_CONTROL, &mut text).await.and_then(|()| decode(&text)) {
                Err(cause) => return self.turn(None, &mut |node, _| node.hub_lost(cause.clone())),
                Ok(last @ (FromHub::Ended(_) | FromHub::Released)) => return hear(last),
                Ok(message) => {
                    if matches!(message, FromHub::Ping { .. }) && keeper.is_none() {
                        socket.send_text(&encode(&ToHub::Pong));
                    }
                    hear(message);
                }
            }
        }
    }

    async fn serve_link(self: Rc<Self>, link: LinkId, route: Route, url: Option<String>) {
        let Some((hub, dialler)) = &self.hub else { return };
        let dial = async {
            let timeout = if url.is_some() { CONNECT_TIMEOUT } else { handshake::TIMEOUT };
            let address = url.map_or(Ok(hub.clone()), |url| url.parse())?;
            let dialled = dialler.dial(&address, Purpose::Link(link), timeout, None).await;
            dialled.map_err(|cause| format!("{}: {cause}", address.authority()))
        };
        let socket = match dial.await {
            Ok(socket) => socket,
            Err(cause) => return self.turn(None, &mut |node, _| node.dial_failed(link.to, cause.clone())),
        };
        self.turn(None, &mut |node, turn| {
            turn.links.open(link.to, socket.clone());
            node.linked(link.to, route.socket_kind());
        });
        let mut frame = Vec::new();
        loop {
            match socket.receive(MAX_FRAME, &mut frame).await {
                Ok(()) => self.turn(None, &mut |node, turn| node.receive(link.to, &frame, turn)),
                Err(cause) => return self.turn(None, &mut |node, _| node.link_lost(link.to, cause.clone())),
            }
        }
    }
}
