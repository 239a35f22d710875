//! A call in the background.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use pyo3::prelude::*;
use webccl::{Collective, Error, Group, Request};

use crate::arrays::Arrays;
use crate::call::Stats;
use crate::error::raise;
use crate::running::{Effort, Running};
use crate::session::Session;
use crate::unforked::Unforked;
use crate::waiting::duration;

#[pyclass(frozen, module = "webccl._native")]
pub struct Work(Unforked<(Arc<Running>, Group, Arc<Session>)>);

impl Work {
    /// Raises at once if the call is refused, since nobody may ever wait for it.
    pub fn start(
        py: Python,
        group: &Group,
        session: &Arc<Session>,
        request: Request,
        arrays: Arrays,
    ) -> PyResult<Self> {
        let is_receive = request.collective == Collective::Receive;
        let (running, outcome) = py.detach(|| {
            let running = Arc::new(Running::new(group.call(request, arrays).start()));
            session.keep(running.clone(), is_receive);
            (running.clone(), running.outcome())
        });
        match outcome {
            Some(Err(error @ Error::Refused(_))) => Err(session.raise(py, error)),
            _ => Ok(Self(Unforked::new((running, group.clone(), session.clone())))),
        }
    }

    /// Gives `None` if the time is up.
    fn end(
        &self,
        py: Python,
        patience: Duration,
        effort: Effort,
    ) -> PyResult<Option<webccl::Result<webccl::Stats>>> {
        let (running, group, session) = self.0.get(py)?;
        session.wait(py, group, running.end(patience, effort).map(Ok))
    }

    fn outcome(&self, py: Python) -> PyResult<Option<webccl::Result<webccl::Stats>>> {
        let (running, _, session) = self.0.get(py)?;
        Ok(py.detach(|| running.outcome().inspect(|_| session.release_ended())))
    }
}

#[pymethods]
impl Work {
    /// Gives `None` if the time is up. An `idle` wait leaves the processor to others.
    fn wait(&self, py: Python, seconds: f64, idle: bool) -> PyResult<Option<Stats>> {
        let (.., session) = self.0.get(py)?;
        let ended = self.end(py, duration(seconds)?, if idle { Effort::Idle } else { Effort::Urgent })?;
        ended.transpose().map(|stats| stats.map(Stats)).map_err(|error| session.raise(py, error))
    }

    /// Waits, and says whether the call has ended. A failure is left for `wait` to raise.
    fn await_end(&self, py: Python, seconds: f64) -> PyResult<bool> {
        Ok(self.end(py, duration(seconds)?, Effort::Urgent)?.is_some())
    }

    fn done(&self, py: Python) -> PyResult<bool> {
        Ok(self.outcome(py)?.is_some())
    }

    /// The call's error, if it has ended with one.
    fn failure(&self, py: Python) -> PyResult<Option<PyErr>> {
        Ok(self.outcome(py)?.and_then(Result::err).map(|error| raise(py, error)))
    }

    /// Fails the group, as if the call had missed a deadline of so many seconds.
    fn time_out(&self, py: Python, seconds: f64) -> PyResult<()> {
        let ((running, ..), after) = (self.0.get(py)?, duration(seconds)?);
        py.detach(|| running.time_out(after));
        Ok(())
    }
}
