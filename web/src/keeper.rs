//! A Worker that does what a page cannot be trusted with: it answers the hub while the main thread is
//! blocked, and keeps time while a hidden tab's timers are slowed down.

use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::rc::{Rc, Weak};
use std::time::Duration;

use futures::future::select;
use gloo_timers::future::TimeoutFuture;
use js_sys::Array;
use wasm_bindgen::prelude::*;
use web_sys::{Blob, BlobPropertyBag, MessageEvent, Url, Worker, WorkerOptions, WorkerType};

use crate::inbox::Inbox;

/// After this many milliseconds a Worker that has neither started nor failed is given up.
const START_PATIENCE: u32 = 10_000;

thread_local! {
    /// The ranks of one page share a keeper, which ends with the last of them.
    static SHARED: RefCell<Weak<Keeper>> = RefCell::default();
}

type Inboxes = Rc<RefCell<Vec<(u32, Inbox)>>>;

pub struct Keeper {
    worker: Worker,
    inboxes: Inboxes,
    last_channel: Cell<u32>,
    _listener: Closure<dyn FnMut(MessageEvent)>,
}

/// One socket or timer in the Worker. `keeper.js` says what the messages mean.
pub struct Channel {
    keeper: Rc<Keeper>,
    number: u32,
    pub inbox: Inbox,
}

impl Keeper {
    /// `None` where there are no Workers, or the page's security policy forbids this one.
    pub async fn get() -> Option<Rc<Self>> {
        if let Some(keeper) = SHARED.with_borrow(Weak::upgrade) {
            return Some(keeper);
        }
        let kind = BlobPropertyBag::new();
        kind.set_type("text/javascript");
        let source = Array::of1(&include_str!("keeper.js").into());
        let blob = Blob::new_with_str_sequence_and_options(&source, &kind).ok()?;
        let url = Url::create_object_url_with_blob(&blob).ok()?;
        let keeper = Self::start(&url).await;
        Url::revoke_object_url(&url).ok();
        // Another rank may have started one meanwhile.
        let keeper = SHARED.with_borrow(Weak::upgrade).or(keeper)?;
        SHARED.set(Rc::downgrade(&keeper));
        Some(keeper)
    }

    async fn start(url: &str) -> Option<Rc<Self>> {
        let options = WorkerOptions::new();
        options.set_type(WorkerType::Module);
        let worker = Worker::new_with_options(url, &options).ok()?;
        let greeting = Inbox::default();
        let inboxes = Rc::new(RefCell::new(vec![(0, greeting.clone())]));
        let listener = Closure::<dyn FnMut(_)>::new({
            let inboxes = inboxes.clone();
            move |event: MessageEvent| {
                // An error event has no data, and so reads as an empty message on channel 0.
                let message = event.data().dyn_into::<Array>().unwrap_or_default();
                let number = message.get(0).as_f64().unwrap_or_default() as u32;
                if let Some((_, inbox)) = inboxes.borrow().iter().find(|(known, _)| *known == number) {
                    inbox.put(message.get(1));
                }
                event.prevent_default();
            }
        });
        worker.set_onmessage(Some(listener.as_ref().unchecked_ref()));
        worker.set_onerror(Some(listener.as_ref().unchecked_ref()));
        let keeper = Rc::new(Self { worker, inboxes, last_channel: Cell::new(0), _listener: listener });
        let has_started = pin!(async { greeting.next().await.is_truthy() });
        let gives_up = pin!(async { (TimeoutFuture::new(START_PATIENCE).await, false).1 });
        select(has_started, gives_up).await.factor_first().0.then_some(keeper)
    }

    /// Starts a timer of so many milliseconds, or opens a socket, given its URL and that of its heartbeat.
    pub fn open(self: &Rc<Self>, what: &JsValue) -> Channel {
        self.last_channel.set(self.last_channel.get().wrapping_add(1).max(1));
        let channel =
            Channel { keeper: self.clone(), number: self.last_channel.get(), inbox: Inbox::default() };
        self.inboxes.borrow_mut().push((channel.number, channel.inbox.clone()));
        channel.post(what);
        channel
    }

    fn post(&self, channel: u32, content: &JsValue) {
        self.worker.post_message(&Array::of2(&channel.into(), content)).ok();
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.worker.set_onmessage(None);
        self.worker.set_onerror(None);
        self.post(0, &JsValue::UNDEFINED);
    }
}

impl Channel {
    pub fn post(&self, content: &JsValue) {
        self.keeper.post(self.number, content);
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.keeper.inboxes.borrow_mut().retain(|(number, _)| *number != self.number);
    }
}

/// Waits. While a rank runs in this page, it does not matter whether the page is hidden.
pub async fn sleep(duration: Duration) {
    let milliseconds = duration.as_millis() as u32;
    match SHARED.with_borrow(Weak::upgrade) {
        Some(keeper) => drop(keeper.open(&milliseconds.into()).inbox.next().await),
        None => TimeoutFuture::new(milliseconds).await,
    }
}
