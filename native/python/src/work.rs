//! A call in the background.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use pyo3::prelude::*;
use webccl::{Collective, Error, Group, Request};

use crate::arrays::Arrays;
use crate::call::Stats;
use crate::session::Session;
use crate::unforked::Unforked;
use crate::waiting::{duration, within};

/// Any number of threads can wait for it.
pub type Running = Shared<BoxFuture<'static, webccl::Result<webccl::Stats>>>;

#[pyclass(frozen, module = "webccl._native")]
pub struct Work {
    call: Unforked<(Running, Group, Arc<Session>)>,
    /// Whether the caller has nothing better to do than to run the call.
    is_urgent: Arc<AtomicBool>,
}

impl Work {
    /// Raises at once if the call is refused, since nobody may ever wait for it.
    pub fn start(
        py: Python,
        group: &Group,
        session: &Arc<Session>,
        request: Request,
        arrays: Arrays,
    ) -> PyResult<Self> {
        let is_urgent = Arc::new(AtomicBool::new(false));
        let is_receive = request.collective == Collective::Receive;
        let (running, outcome) = py.detach(|| {
            let (mut pending, is_urgent) = (group.call(request, arrays).start(), is_urgent.clone());
            let ended = poll_fn(move |context| {
                if is_urgent.load(Relaxed) { pending.poll_unpin(context) } else { pending.poll_idle(context) }
            });
            let running = ended.map(|ended| Ok(ended?.1)).boxed().shared();
            (running.clone(), running.now_or_never())
        });
        if is_receive {
            session.note_receive(running.clone());
        }
        match outcome {
            Some(Err(error @ Error::Refused(_))) => Err(session.raise(py, error)),
            _ => Ok(Self { call: Unforked::new((running, group.clone(), session.clone())), is_urgent }),
        }
    }
}

#[pymethods]
impl Work {
    /// Gives `None` if the time is up. An `idle` wait leaves the processor to others.
    fn wait(&self, py: Python, seconds: f64, idle: bool) -> PyResult<Option<Stats>> {
        let (running, group, session) = self.call.get(py)?;
        let patience = duration(seconds)?;
        self.is_urgent.fetch_or(!idle, Relaxed);
        Ok(session.wait(py, group, within(patience, running.clone()).map(Option::transpose))?.map(Stats))
    }

    fn done(&self, py: Python) -> PyResult<bool> {
        let (running, ..) = self.call.get(py)?;
        Ok(py.detach(|| running.clone().now_or_never().is_some()))
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        if let Some((running, _, session)) = self.call.here()
            && running.peek().is_none()
        {
            session.adopt(running.clone());
        }
    }
}
