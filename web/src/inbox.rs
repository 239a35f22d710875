use std::cell::RefCell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Poll, Waker};

use wasm_bindgen::JsValue;

/// Takes values from event listeners to the one task that awaits them.
#[derive(Clone, Default)]
pub struct Inbox(Rc<RefCell<(VecDeque<JsValue>, Option<Waker>)>>);

impl Inbox {
    pub fn put(&self, value: JsValue) {
        let (values, waker) = &mut *self.0.borrow_mut();
        values.push_back(value);
        waker.take().into_iter().for_each(Waker::wake);
    }

    pub fn is_empty(&self) -> bool {
        self.0.borrow().0.is_empty()
    }

    pub fn next(&self) -> impl Future<Output = JsValue> + Unpin {
        poll_fn(|context| {
            let (values, waker) = &mut *self.0.borrow_mut();
            *waker = values.is_empty().then(|| context.waker().clone());
            values.pop_front().map_or(Poll::Pending, Poll::Ready)
        })
    }
}
