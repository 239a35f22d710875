//! Runs a [`Node`] from the browser's event loop: one task for each socket, one for the clock, and one
//! for whatever else wakes it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Poll, Wake, Waker};

use futures::channel::mpsc::{Receiver, Sender, channel};
use futures::future::{AbortHandle, abortable};
use futures::{FutureExt, StreamExt};
use gloo_timers::future::TimeoutFuture;
use send_wrapper::SendWrapper;
use wasm_bindgen_futures::spawn_local;
use web_sys::{WebSocket, console};
use webccl_core::membership::TICK;
use webccl_core::memory::Buffers;
use webccl_core::plan::{Figures, Preferences};
use webccl_core::wire::handshake::{Credentials, LinkId, Purpose};
use webccl_core::wire::{
    Address, FromHub, Joining, MAX_CONTROL, MAX_FRAME, ToHub, decode, encode, is_loopback,
};
use webccl_core::{Action, CallId, Closing, Error, Node, Outcome, Rank, ReducedOn, Result, Turn};

use crate::pause::next_task;
use crate::socket::Socket;

/// A rank in a tab or a worker.
pub struct Driver(SendWrapper<Rc<Shared>>);

struct Shared {
    state: RefCell<State>,
    hub: Option<(Address, Credentials)>,
    /// Asks for another turn.
    waker: Waker,
    tasks: RefCell<Vec<AbortHandle>>,
    /// Those that serve this epoch's links.
    link_tasks: RefCell<Vec<AbortHandle>>,
}

struct State {
    node: Node,
    links: Links,
    control: Option<WebSocket>,
    waits_for_socket: bool,
}

struct Bell(Sender<()>);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.clone().try_send(()).ok();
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
        if let Some((address, _)) = &hub
            && !(address.is_tls || insecure || is_loopback(&address.host))
        {
            return Err(Error::Setup(address.plain_text_refusal()));
        }
        if joining.preferences.figures == Preferences::default().figures {
            joining.preferences.figures = Figures::BROWSER;
        }
        let node = if hub.is_some() { Node::joining(kernels) } else { Node::alone(joining.clone(), kernels) };
        let (bell, rings) = channel(0);
        let state =
            RefCell::new(State { node, links: Links::default(), control: None, waits_for_socket: false });
        let shared = Rc::new(Shared {
            state,
            hub,
            waker: Arc::new(Bell(bell)).into(),
            tasks: RefCell::default(),
            link_tasks: RefCell::default(),
        });
        spawn(&shared.tasks, shared.clone().answer_bell(rings));
        spawn(&shared.tasks, shared.clone().keep_time());
        spawn(&shared.tasks, shared.clone().talk_to_hub(joining));
        Ok(Self(SendWrapper::new(shared)))
    }
}

impl webccl_core::Driver for Driver {
    fn visit(&self, work: &mut dyn FnMut(&mut Node)) {
        work(&mut self.0.state.borrow_mut().node);
    }

    fn nudge(&self) {
        self.0.turn(None, |_, _| {});
    }

    fn poll_call(&self, id: CallId, lent: Option<&mut dyn Buffers>, waker: &Waker) -> Poll<Outcome> {
        self.0.turn(lent.map(|buffers| (id, buffers)), |_, _| {});
        let node = &mut self.0.state.borrow_mut().node;
        let outcome = node.take_outcome(id);
        if outcome.is_none() {
            node.watch(id, waker);
        }
        outcome.map_or(Poll::Pending, Poll::Ready)
    }

    fn close(&self) -> Closing<'_> {
        Box::pin(SendWrapper::new(self.leave()))
    }
}

impl Driver {
    /// Leaves the group. Returns its failure, and whether a caller had seen that before.
    fn leave(&self) -> impl Future<Output = Option<(Error, bool)>> + use<> {
        let shared = Rc::clone(&self.0);
        shared.turn(None, |node, _| node.close());
        async move {
            let failure =
                poll_fn(|context| shared.state.borrow_mut().node.poll_closed(context.waker())).await;
            shared.tasks.take().iter().chain(&shared.link_tasks.take()).for_each(AbortHandle::abort);
            failure
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        spawn_local(self.leave().map(|failure| {
            if let Some((error, false)) = failure {
                console::error_1(&format!("webccl: {error}").into());
            }
        }));
    }
}

fn spawn(tasks: &RefCell<Vec<AbortHandle>>, task: impl Future<Output = ()> + 'static) {
    let (task, handle) = abortable(task);
    tasks.borrow_mut().push(handle);
    spawn_local(task.map(drop));
}

impl Shared {
    /// Gives the node an event, then does all that can be done without waiting.
    fn turn(
        self: &Rc<Self>,
        lent: Option<(CallId, &mut dyn Buffers)>,
        event: impl FnOnce(&mut Node, &mut Turn<Links>),
    ) {
        let State { node, links, control, waits_for_socket } = &mut *self.state.borrow_mut();
        let mut turn = Turn { links, lent: lent.map(|(id, buffers)| (id, buffers as _)), waker: &self.waker };
        let epoch = node.group().epoch;
        event(node, &mut turn);
        if node.group().epoch != epoch {
            self.link_tasks.take().iter().for_each(AbortHandle::abort);
            *turn.links = Links::default();
        }
        while node.advance(&mut turn) {}
        while let Some(action) = node.poll_action() {
            match action {
                Action::Tell(message) => {
                    drop(control.as_ref().map(|control| control.send_with_str(&encode(&message))))
                }
                Action::Dial { link, url } => spawn(&self.link_tasks, self.clone().serve_link(link, url)),
                Action::Notice(line) => console::warn_1(&line.into()),
            }
        }
        *waits_for_socket = std::mem::take(&mut links.was_full) || node.is_draining();
        if *waits_for_socket {
            self.waker.wake_by_ref();
        }
    }

    async fn answer_bell(self: Rc<Self>, mut rings: Receiver<()>) {
        let mut polls = 0;
        while rings.next().await.is_some() {
            // A socket has no event for having drained, so it is polled: quickly at first.
            polls = if self.state.borrow().waits_for_socket { polls + 1 } else { 0 };
            match polls {
                0 => {}
                1..1000 => next_task().await,
                _ => TimeoutFuture::new(1).await,
            }
            while rings.try_recv().is_ok() {}
            self.turn(None, |node, _| node.stir());
        }
    }

    async fn keep_time(self: Rc<Self>) {
        loop {
            TimeoutFuture::new(TICK.as_millis() as u32).await;
            self.turn(None, |node, _| node.tick());
        }
    }

    async fn talk_to_hub(self: Rc<Self>, joining: Joining) {
        let Some((host, credentials)) = &self.hub else { return };
        let mut socket = match Socket::dial(host, credentials, Purpose::Join(joining)).await {
            Ok(socket) => socket,
            Err(cause) => {
                let error = Error::Setup(format!("cannot join the hub at {}: {cause}", host.authority()));
                return self.turn(None, |node, _| node.hear(FromHub::Ended(error)));
            }
        };
        self.state.borrow_mut().control = Some(socket.raw.clone());
        let mut text = Vec::new();
        loop {
            let message = match socket.receive(MAX_CONTROL, &mut text).await.and_then(|()| decode(&text)) {
                Ok(message) => message,
                Err(cause) => return self.turn(None, |node, _| node.hub_lost(cause)),
            };
            if matches!(message, FromHub::Ping { .. }) {
                socket.raw.send_with_str(&encode(&ToHub::Pong)).ok();
            }
            let is_last = matches!(message, FromHub::Ended(_) | FromHub::Released);
            self.turn(None, |node, _| node.hear(message));
            if is_last {
                return;
            }
        }
    }

    async fn serve_link(self: Rc<Self>, link: LinkId, url: Option<String>) {
        let (Some((hub, credentials)), peer) = (&self.hub, link.to) else { return };
        let dial = async {
            let address = url.map_or(Ok(hub.clone()), |url| url.parse())?;
            let dialled = Socket::dial(&address, credentials, Purpose::Link(link)).await;
            dialled.map_err(|cause| format!("{}: {cause}", address.authority()))
        };
        let mut socket = match dial.await {
            Ok(socket) => socket,
            Err(cause) => return self.turn(None, |node, _| node.dial_failed(peer, cause)),
        };
        self.turn(None, |node, turn| {
            turn.links.open(peer, &socket.raw);
            node.linked(peer);
        });
        let mut frame = Vec::new();
        loop {
            match socket.receive(MAX_FRAME, &mut frame).await {
                Ok(()) => self.turn(None, |node, turn| node.receive(peer, &frame, turn)),
                Err(cause) => return self.turn(None, |node, _| node.link_lost(peer, cause)),
            }
        }
    }
}

/// What the browser may buffer for all sockets together.
const BUFFERED: u32 = 16 << 20;

#[derive(Default)]
struct Links {
    open: BTreeMap<Rank, WebSocket>,
    /// Frames sent before their link was open.
    unsent: BTreeMap<Rank, Vec<Vec<u8>>>,
    frame: Vec<u8>,
    /// Whether a link had no room in the last turn.
    was_full: bool,
}

impl Links {
    fn open(&mut self, peer: Rank, socket: &WebSocket) {
        self.unsent.remove(&peer).iter().flatten().for_each(|frame| drop(socket.send_with_u8_array(frame)));
        self.open.insert(peer, socket.clone());
    }
}

impl webccl_core::Links for Links {
    fn has_room(&mut self, to: Rank) -> bool {
        let Some(socket) = self.open.get(&to) else { return false };
        let is_full = socket.buffered_amount() > BUFFERED / self.open.len() as u32;
        self.was_full |= is_full;
        !is_full
    }

    fn send(&mut self, to: Rank, header: &[u8], payload: &[u8]) {
        let Some(socket) = self.open.get(&to) else {
            return self.unsent.entry(to).or_default().push([header, payload].concat());
        };
        self.frame.clear();
        self.frame.extend_from_slice(header);
        self.frame.extend_from_slice(payload);
        // If the link is broken, its close event says so.
        socket.send_with_u8_array(&self.frame).ok();
    }

    fn is_drained(&mut self, to: Rank) -> bool {
        !self.unsent.contains_key(&to)
            && self.open.get(&to).is_none_or(|socket| socket.buffered_amount() == 0)
    }
}
