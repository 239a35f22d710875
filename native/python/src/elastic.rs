use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use pyo3::prelude::*;
use webccl::Error;

use crate::arrays::output;
use crate::call::{Call, Stats};
use crate::error::raise;
use crate::group::{Group, Roster, roster};
use crate::options;
use crate::session::Session;
use crate::span::Span;
use crate::unforked::Unforked;

#[pyclass(frozen, module = "webccl._native")]
pub struct Elastic(Unforked<(Mutex<webccl::Elastic>, Arc<Session>)>);

impl Elastic {
    pub fn new(elastic: webccl::Elastic) -> Self {
        Self(Unforked::new((Mutex::new(elastic), Arc::default())))
    }

    fn lock(&self, py: Python) -> PyResult<(MutexGuard<'_, webccl::Elastic>, &Arc<Session>)> {
        let (elastic, session) = self.0.get(py)?;
        let in_use = || raise(py, Error::Refused("another call of the elastic group has not ended".into()));
        Ok((elastic.try_lock().ok_or_else(in_use)?, session))
    }
}

#[pymethods]
impl Elastic {
    fn sync(&self, py: Python, state: Vec<Span>) -> PyResult<Roster> {
        let (mut elastic, session) = self.lock(py)?;
        let group = elastic.group().clone();
        let synced = session.wait(py, &group, elastic.sync(output(state)?))?;
        session.resume();
        Ok(roster(synced.newcomers))
    }

    fn all_reduce(&self, py: Python, call: &Call) -> PyResult<(Stats, Roster)> {
        let ((mut elastic, session), (request, mut arrays)) = (self.lock(py)?, call.take()?);
        let group = elastic.group().clone();
        let reduced = session.wait(py, &group, elastic.all_reduce_as(request, &mut arrays))?;
        session.resume();
        Ok((Stats(reduced.stats), roster(reduced.contributors)))
    }

    fn group(&self, py: Python) -> PyResult<Group> {
        let (elastic, session) = self.lock(py)?;
        Ok(Group::new(elastic.group().clone(), session.clone()))
    }

    fn steps(&self, py: Python) -> PyResult<u64> {
        Ok(self.lock(py)?.0.steps())
    }

    fn set_deadline(&self, py: Python, seconds: Bound<PyAny>) -> PyResult<()> {
        self.lock(py)?.0.set_deadline(options::deadline(seconds)?);
        Ok(())
    }
}
