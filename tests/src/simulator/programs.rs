//! Runs users' own async code, with `Group` or `Elastic`, on simulated nodes.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use webccl_core::memory::Buffers;
use webccl_core::wire::Joining;
use webccl_core::{CallId, Closing, Driver, Node, Outcome};

use super::{Health, Process, Setup, Simulator};

pub struct Programs {
    simulator: Arc<Mutex<Simulator>>,
    /// By process, until each has ended.
    tasks: Vec<Option<Task>>,
}

struct Task {
    future: Pin<Box<dyn Future<Output = ()>>>,
    is_woken: Arc<Flag>,
    /// It computes until then, while its node goes on answering the hub.
    busy_until: Duration,
}

struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Programs {
    pub fn new(setup: Setup) -> Self {
        Self { simulator: Arc::new(Mutex::new(Simulator::empty(setup))), tasks: Vec::new() }
    }

    pub fn simulator(&self) -> MutexGuard<'_, Simulator> {
        self.simulator.lock().unwrap()
    }

    /// Starts a process that joins, unless the hub refuses it. It exits when `program` ends.
    pub fn spawn<F: Future<Output = ()> + 'static>(
        &mut self,
        min_size: Option<usize>,
        program: impl FnOnce(Process, Arc<dyn Driver>) -> F,
    ) -> Result<Process, String> {
        self.spawn_as(Joining { min_size, ..Joining::default() }, program)
    }

    /// [`Programs::spawn`] for a process that makes claims, such as to a rank.
    pub fn spawn_as<F: Future<Output = ()> + 'static>(
        &mut self,
        claims: Joining,
        program: impl FnOnce(Process, Arc<dyn Driver>) -> F,
    ) -> Result<Process, String> {
        let process = self.simulator().seat(claims)?;
        self.simulator().post();
        let future = Box::pin(program(process, Arc::new(Simulated(self.simulator.clone(), process))));
        self.tasks.push(Some(Task {
            future,
            is_woken: Arc::new(Flag(true.into())),
            busy_until: Duration::ZERO,
        }));
        Ok(process)
    }

    pub fn keep_busy(&mut self, process: Process, duration: Duration) {
        let until = self.simulator().now() + duration;
        self.tasks[process].iter_mut().for_each(|task| task.busy_until = until);
    }

    /// The processes that have neither ended nor been killed.
    pub fn unfinished(&self) -> Vec<Process> {
        let simulator = self.simulator();
        (0..self.tasks.len()).filter(|&process| simulator.health[process] != Health::Dead).collect()
    }

    /// Runs the programs that can go on, and then the next event.
    pub fn step(&mut self) {
        for (process, slot) in self.tasks.iter_mut().enumerate() {
            while let Some(task) = slot.as_mut().filter(|task| task.is_woken.0.load(Ordering::Relaxed)) {
                let simulator = self.simulator.lock().unwrap();
                if !simulator.is_running(process) || simulator.now() < task.busy_until {
                    break;
                }
                drop(simulator);
                task.is_woken.0.store(false, Ordering::Relaxed);
                if task
                    .future
                    .as_mut()
                    .poll(&mut Context::from_waker(&task.is_woken.clone().into()))
                    .is_ready()
                {
                    *slot = None;
                    self.simulator.lock().unwrap().kill(process);
                }
            }
        }
        self.simulator().step();
    }
}

struct Simulated(Arc<Mutex<Simulator>>, Process);

impl Simulated {
    /// A failed assertion drops the programs, which then come here.
    fn simulator(&self) -> MutexGuard<'_, Simulator> {
        self.0.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }
}

impl Driver for Simulated {
    fn visit(&self, work: &mut dyn FnMut(&mut Node)) {
        work(&mut self.simulator().nodes[self.1]);
    }

    fn wake(&self) {
        self.simulator().turn(self.1);
    }

    fn poll_call(&self, id: CallId, lent: Option<&mut dyn Buffers>, waker: &Waker) -> Poll<Outcome> {
        let mut simulator = self.simulator();
        simulator.turn_with(self.1, None, lent.map(|buffers| (id, buffers)));
        simulator.nodes[self.1].poll_outcome(id, waker)
    }

    fn close(&self) -> Closing<'_> {
        self.visit(&mut Node::close);
        self.wake();
        Box::pin(<dyn Driver>::until(self, Node::poll_closed))
    }
}
