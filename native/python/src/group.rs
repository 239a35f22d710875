use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pyo3::prelude::*;
use webccl::{Member, Rank, Request};

use crate::arrays::Arrays;
use crate::call::{Call, Stats};
use crate::error::raise;
use crate::options;
use crate::session::Session;
use crate::unforked::Unforked;
use crate::work::Work;

#[pyclass(frozen, module = "webccl._native")]
pub struct Group {
    handle: Unforked<(webccl::Group, Arc<Session>)>,
    deadline: Mutex<Option<Duration>>,
    #[pyo3(get)]
    rank: Rank,
    #[pyo3(get)]
    members: Vec<Rank>,
}

/// Each member's id and name.
pub type Roster = Vec<(usize, String)>;

pub fn roster(members: Vec<Member>) -> Roster {
    members.into_iter().map(|member| (member.id, member.name)).collect()
}

impl Group {
    pub fn new(group: webccl::Group, session: Arc<Session>) -> Self {
        let (rank, members) = (group.rank(), group.members().to_vec());
        Self { handle: Unforked::new((group, session)), deadline: Mutex::default(), rank, members }
    }

    fn child(&self, group: webccl::Group, session: &Arc<Session>) -> Self {
        Self { deadline: Mutex::new(*self.deadline.lock()), ..Self::new(group, session.clone()) }
    }

    fn take(&self, call: &Call) -> PyResult<(Request, Arrays)> {
        let (mut request, arrays) = call.take()?;
        request.deadline = request.deadline.or(*self.deadline.lock());
        Ok((request, arrays))
    }
}

#[pymethods]
impl Group {
    fn run(&self, py: Python, call: &Call) -> PyResult<Stats> {
        let ((group, session), (request, arrays)) = (self.handle.get(py)?, self.take(call)?);
        session.wait(py, group, group.call(request, arrays)).map(Stats)
    }

    fn start(&self, py: Python, call: &Call) -> PyResult<Work> {
        let ((group, session), (request, arrays)) = (self.handle.get(py)?, self.take(call)?);
        Work::start(py, group, session, request, arrays)
    }

    fn set_deadline(&self, seconds: Bound<PyAny>) -> PyResult<()> {
        *self.deadline.lock() = options::deadline(seconds)?;
        Ok(())
    }

    fn roster(&self, py: Python) -> PyResult<Roster> {
        Ok(roster(self.handle.get(py)?.0.roster()))
    }

    fn algorithm(&self, py: Python) -> PyResult<Option<String>> {
        Ok(self.handle.get(py)?.0.preferences().algorithm.map(|algorithm| algorithm.to_string()))
    }

    fn links(&self, py: Python) -> PyResult<Vec<Option<String>>> {
        let links = self.handle.get(py)?.0.links();
        Ok(links.into_iter().map(|link| link.map(|kind| kind.to_string())).collect())
    }

    fn waits(&self, py: Python) -> PyResult<Vec<(f64, f64)>> {
        let waits = self.handle.get(py)?.0.waits();
        Ok(waits.iter().map(|waits| (waits.for_rank.as_secs_f64(), waits.for_link.as_secs_f64())).collect())
    }

    fn split(&self, py: Python, colour: i64, key: i64) -> PyResult<Self> {
        let (group, session) = self.handle.get(py)?;
        Ok(self.child(session.wait(py, group, group.split(colour, key))?, session))
    }

    fn subgroup(&self, py: Python, name: &str, ranks: Vec<Rank>) -> PyResult<Self> {
        let (group, session) = self.handle.get(py)?;
        Ok(self.child(group.subgroup(name, &ranks).map_err(|error| raise(py, error))?, session))
    }

    fn recover(&self, py: Python) -> PyResult<(Self, Vec<Option<Rank>>)> {
        let (group, session) = self.handle.get(py)?;
        let recovered = session.wait(py, group, group.recover())?;
        session.resume();
        Ok((self.child(recovered.group, session), recovered.ranks))
    }

    fn abort(&self, py: Python, cause: &str) -> PyResult<()> {
        let (group, session) = self.handle.get(py)?;
        session.abort(group, cause);
        Ok(())
    }

    fn follow_torch(&self, py: Python) -> PyResult<()> {
        let (group, session) = self.handle.get(py)?;
        session.follow_torch(group);
        Ok(())
    }

    /// Only for the whole group, as is `close`. Says whether `close` would now return at once.
    fn begin_close(&self, py: Python) -> PyResult<bool> {
        let (group, session) = self.handle.get(py)?;
        session.begin_close(py, group)
    }

    fn close(&self, py: Python) -> PyResult<()> {
        let (group, session) = self.handle.get(py)?;
        session.close(py, group)
    }
}
