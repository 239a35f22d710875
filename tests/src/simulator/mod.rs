//! The third driver: real nodes and the real hub rules, on modelled links in virtual time.

mod dials;
mod pieces;
mod programs;
mod timing;
mod world;

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Poll, Waker};
use std::time::Duration;

use webccl_core::membership::{Hub, HubConfig, Seat, TICK};
use webccl_core::memory::Buffers;
use webccl_core::plan::{Figures, Preferences};
use webccl_core::wire::{Contact, FromHub, Joining, ToHub};
use webccl_core::{Action, CallId, Error, Node, Rank, Request, Stats, Team, Turn};

use self::dials::Firewall;
pub use self::programs::Programs;
pub use self::timing::{Hollow, regret, time};
pub use self::world::Process;
use self::world::{Ends, Event, Frame, Ports, RankLinks, World};

/// Virtual time after which a wait counts as a hang.
const HANG: Duration = Duration::from_secs(600);

/// A 10 Gbit network.
pub const LAN: Figures = {
    let mut figures = Figures::new(Duration::from_micros(30), 1_250_000_000);
    figures.overhead = Duration::from_micros(3);
    figures.kernel_rate = u64::MAX;
    figures
};

#[derive(Clone)]
pub struct Setup {
    pub size: usize,
    /// Its `figures` are also what the links do.
    pub preferences: Preferences,
    /// Each message is delayed by up to this much more.
    pub jitter: Duration,
    /// Each process's port, where that is not as the figures say.
    pub bandwidths: Vec<u64>,
    pub ranks_per_machine: usize,
    /// Whether ranks listen on loopback and on the network, and open links by the routes that
    /// [`Simulator::firewall`] allows. Otherwise every link is open from the start.
    pub listens: bool,
    /// How far each process's clock is ahead of the one before.
    pub skew: Duration,
    pub seed: u64,
}

impl Setup {
    pub fn new(size: usize) -> Self {
        let mut preferences = Preferences::default();
        (preferences.figures, preferences.measures) = (LAN, false);
        Self {
            size,
            preferences,
            jitter: Duration::ZERO,
            bandwidths: Vec::new(),
            ranks_per_machine: 1,
            listens: false,
            skew: Duration::from_secs(7),
            seed: 0,
        }
    }
}

type Tamper = dyn FnMut(&mut Vec<u8>) + Send;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Health {
    Sound,
    /// It runs, but nothing gets to it or from it until it is sound again.
    CutOff,
    Frozen,
    Dead,
}

pub struct Simulator {
    setup: Setup,
    world: World,
    /// The world's time in nanoseconds, for the nodes.
    clock: Arc<AtomicU64>,
    hub: Hub,
    /// These six are by process.
    seats: Vec<Seat>,
    pub nodes: Vec<Node>,
    pub health: Vec<Health>,
    /// Bytes of frames that each has been given.
    pub delivered: Vec<usize>,
    /// Bytes that each has read straight into place.
    pub placed: Vec<usize>,
    /// The dials that each has made.
    pub dialled: Vec<usize>,
    /// The founders' first teams.
    teams: Vec<Arc<Team>>,
    /// For each epoch, the process of each rank.
    epochs: Vec<Vec<Process>>,
    /// Links that lose every frame: an epoch, and the lower and the higher process.
    broken: BTreeSet<(u32, Process, Process)>,
    open_ends: Ends,
    /// Cuts frames into pieces.
    cuts: fastrand::Rng,
    /// What TCP would hold until it can be delivered, in order.
    held: Vec<Event>,
    /// Lines that ranks would print.
    pub notices: Vec<String>,
    /// Changes frames on their way.
    pub tamper: Box<Tamper>,
    /// Makes dials fail.
    pub firewall: Box<Firewall>,
}

impl Simulator {
    /// A hub that waits for its founders.
    pub fn empty(setup: Setup) -> Self {
        let mut world = World {
            now: Duration::ZERO,
            figures: setup.preferences.figures,
            jitter: setup.jitter,
            random: fastrand::Rng::with_seed(setup.seed),
            ports: Vec::new(),
            events: BTreeMap::new(),
            event_count: 0,
        };
        world.at(TICK, Event::Tick);
        Self {
            hub: Hub::new(HubConfig::new(setup.size)).unwrap(),
            cuts: fastrand::Rng::with_seed(!setup.seed),
            setup,
            world,
            clock: Arc::default(),
            seats: Vec::new(),
            nodes: Vec::new(),
            health: Vec::new(),
            delivered: Vec::new(),
            placed: Vec::new(),
            dialled: Vec::new(),
            teams: Vec::new(),
            epochs: vec![Vec::new()],
            broken: BTreeSet::new(),
            open_ends: Ends::new(),
            held: Vec::new(),
            notices: Vec::new(),
            tamper: Box::new(|_| {}),
            firewall: Box::new(|_, _, _| None),
        }
    }

    /// A group that has formed.
    pub fn new(setup: Setup) -> Self {
        let mut simulator = Self::empty(setup);
        (0..simulator.setup.size).for_each(|rank| assert_eq!(simulator.seat(Joining::default()), Ok(rank)));
        while let Some((process, message)) = simulator.next_from_hub() {
            simulator.nodes[process].hear(message);
        }
        let team = |node: &mut Node| match node.poll_formed(Waker::noop()) {
            Poll::Ready(formed) => formed.unwrap().0,
            Poll::Pending => panic!("the last rank to join forms the group"),
        };
        simulator.teams = simulator.nodes.iter_mut().map(team).collect();
        simulator
    }

    /// Starts a node, unless the hub refuses it.
    fn seat(&mut self, claims: Joining) -> Result<Process, String> {
        let process = self.nodes.len();
        self.seats.push(self.hub.join(Joining {
            name: process.to_string(),
            machine: (process / self.setup.ranks_per_machine).to_string(),
            preferences: self.setup.preferences,
            // Only native ranks plan by what they measure alone.
            contact: Contact {
                local: (self.setup.listens || self.setup.preferences.measures).then(String::new),
                remote: self.setup.listens.then(String::new),
            },
            ..claims
        })?);
        let (clock, skew) = (self.clock.clone(), self.setup.skew * process as u32);
        let clock = move || skew + Duration::from_nanos(clock.load(Ordering::Relaxed));
        self.nodes.push(Node::joining(None, Arc::new(clock)));
        self.health.push(Health::Sound);
        self.delivered.push(0);
        self.placed.push(0);
        self.dialled.push(0);
        let bandwidth = self.setup.bandwidths.get(process).unwrap_or(&self.world.figures.bandwidth);
        self.world.ports.push(Ports::new(*bandwidth));
        Ok(process)
    }

    pub fn now(&self) -> Duration {
        self.world.now
    }

    pub fn start(&mut self, rank: Rank, request: &Request, buffers: impl Buffers + 'static) -> CallId {
        let id = self.nodes[rank].begin_owned(&self.teams[rank], request, Box::new(buffers));
        self.turn(rank);
        id
    }

    /// Runs until a call has ended.
    pub fn wait<B: 'static>(&mut self, rank: Rank, id: CallId) -> (Result<Stats, Error>, B) {
        let outcome = self.run_until(|simulator| simulator.nodes[rank].take_outcome(id));
        (outcome.result, *(outcome.buffers.unwrap() as Box<dyn Any>).downcast().unwrap())
    }

    /// Starts to close a rank's group.
    pub fn leave(&mut self, rank: Rank) {
        self.nodes[rank].close();
        self.turn(rank);
    }

    /// Closes a rank's group, runs until that has ended, and hangs up.
    pub fn close(&mut self, rank: Rank) -> Result<(), Error> {
        self.leave(rank);
        let result = self.run_until(|simulator| match simulator.nodes[rank].poll_closed(Waker::noop()) {
            Poll::Ready(failure) => Some(failure.map_or(Ok(()), |(error, _)| Err(error))),
            Poll::Pending => None,
        });
        self.kill(rank);
        result
    }

    pub fn freeze(&mut self, process: Process) {
        self.set_health(process, Health::Frozen);
    }

    pub fn kill(&mut self, process: Process) {
        self.set_health(process, Health::Dead);
    }

    pub fn set_health(&mut self, process: Process, health: Health) {
        let before = self.health[process];
        if before == Health::Dead {
            return;
        }
        self.health[process] = health;
        // The hub hears nothing of a process that dies while it is cut off.
        if health == Health::Dead && before != Health::CutOff {
            self.world.control(process, Event::ToHub(process, None));
        } else if health == Health::Dead {
            self.held.retain(|event| !matches!(event, Event::ToHub(from, _) if *from == process));
        }
        self.retry_held();
    }

    /// For the rest of the epoch, no frame passes between two processes.
    pub fn break_link(&mut self, one: Process, other: Process) {
        self.broken.insert((self.hub.epoch(), one.min(other), one.max(other)));
    }

    pub fn run_for(&mut self, duration: Duration) {
        let end = self.world.now + duration;
        while self.world.events.first_key_value().is_some_and(|(&(time, _), _)| time <= end) {
            self.step();
        }
        self.set_time(end);
    }

    fn set_time(&mut self, now: Duration) {
        self.world.now = now;
        self.clock.store(now.as_nanos() as u64, Ordering::Relaxed);
    }

    fn run_until<T>(&mut self, mut done: impl FnMut(&mut Self) -> Option<T>) -> T {
        let start = self.world.now;
        loop {
            if let Some(result) = done(self) {
                return result;
            }
            assert!(self.world.now < start + HANG, "the group hangs; it said {:?}", self.notices);
            self.step();
        }
    }

    fn step(&mut self) {
        let ((now, _), event) = self.world.events.pop_first().expect("there is always a next tick");
        self.set_time(now);
        self.happen(event);
    }

    fn retry_held(&mut self) {
        std::mem::take(&mut self.held).into_iter().for_each(|event| self.happen(event));
    }

    /// Only events on links are tried again, so that the hub's messages stay in order.
    fn retry_held_links(&mut self) {
        let is_on_link = |event: &mut Event| matches!(event, Event::Arrives(_) | Event::Opens(..));
        let events: Vec<_> = self.held.extract_if(.., is_on_link).collect();
        events.into_iter().for_each(|event| self.happen(event));
    }

    fn is_held(&self, event: &Event) -> bool {
        let is_deaf = |process: Process| matches!(self.health[process], Health::CutOff | Health::Frozen);
        let is_early = |process: Process, epoch| {
            self.nodes[process].group().epoch < epoch && self.health[process] != Health::Dead
        };
        match *event {
            Event::Arrives(Frame { epoch, from, to, .. }) => {
                let is_opening = self.nodes[to].group().epoch == epoch && self.is_opening(epoch, from, to);
                is_early(to, epoch) || is_opening || is_deaf(to) || self.health[from] == Health::CutOff
            }
            Event::Opens(link, _) | Event::DialFails(link, _) => {
                let (process, _) = self.processes(link);
                is_early(process, link.epoch) || is_deaf(process)
            }
            Event::ToHub(process, _) => self.health[process] == Health::CutOff,
            Event::FromHub(process, _) => is_deaf(process),
            Event::Turn(process) => self.health[process] == Health::Frozen,
            Event::Reaches(_) | Event::Tick => false,
        }
    }

    fn happen(&mut self, event: Event) {
        if self.is_held(&event) {
            return self.held.push(event);
        }
        match event {
            Event::Reaches(frame) => self.world.take_in(frame),
            Event::Arrives(Frame { epoch, sender, from, to, mut bytes }) => {
                if epoch == self.nodes[to].group().epoch
                    && !self.broken.contains(&(epoch, from.min(to), from.max(to)))
                {
                    (self.tamper)(&mut bytes);
                    self.delivered[to] += bytes.len();
                    self.turn_with(to, Some((sender, &bytes)), None);
                }
            }
            Event::Opens(link, route) => self.open(link, route),
            Event::DialFails(link, route) => self.fail_dial(link, route),
            Event::Turn(process) => self.turn(process),
            Event::ToHub(process, Some(ToHub::Time(asked))) => {
                let answer = FromHub::Time(asked, self.world.now.as_nanos() as u64);
                self.world.control(process, Event::FromHub(process, answer));
            }
            Event::ToHub(process, Some(message)) => self.hub.hear(self.seats[process], message),
            Event::ToHub(process, None) => self.hub.lost(self.seats[process], "its connection closed".into()),
            Event::FromHub(process, _) if self.health[process] == Health::Dead => {}
            Event::FromHub(process, message) => {
                let is_welcome = matches!(message, FromHub::Welcome(_));
                if matches!(message, FromHub::Ping { .. }) {
                    self.world.control(process, Event::ToHub(process, Some(ToHub::Pong)));
                }
                self.nodes[process].hear(message);
                self.turn(process);
                if is_welcome {
                    self.retry_held_links();
                }
            }
            Event::Tick => {
                self.hub.tick();
                for process in 0..self.nodes.len() {
                    if self.is_running(process) {
                        self.nodes[process].tick();
                        self.turn(process);
                    }
                }
                self.world.at(self.world.now + TICK, Event::Tick);
            }
        }
        self.post();
    }

    fn is_running(&self, process: Process) -> bool {
        matches!(self.health[process], Health::Sound | Health::CutOff)
    }

    fn next_from_hub(&mut self) -> Option<(Process, FromHub)> {
        let (seat, message) = self.hub.poll_message()?;
        if let FromHub::Welcome(welcome) = &message
            && welcome.epoch as usize == self.epochs.len()
        {
            self.epochs
                .push(welcome.entries.iter().map(|entry| entry.member.name.parse().unwrap()).collect());
        }
        Some((self.seats.binary_search(&seat).unwrap(), message))
    }

    fn post(&mut self) {
        while let Some((process, message)) = self.next_from_hub() {
            self.world.control(process, Event::FromHub(process, message));
        }
    }

    fn turn(&mut self, process: Process) {
        self.turn_with(process, None, None);
    }

    fn turn_with(
        &mut self,
        process: Process,
        frame: Option<(Rank, &[u8])>,
        lent: Option<(CallId, &mut dyn Buffers)>,
    ) {
        if !self.is_running(process) {
            return;
        }
        let node = &mut self.nodes[process];
        let (epoch, rank) = (node.group().epoch, node.rank());
        let links = &mut RankLinks {
            world: &mut self.world,
            epoch,
            rank,
            process,
            processes: &self.epochs[epoch as usize],
            open_ends: self.setup.listens.then_some(&self.open_ends),
        };
        let mut turn =
            Turn { links, lent: lent.map(|(id, buffers)| (id, buffers as _)), waker: Waker::noop() };
        if let Some((from, frame)) = frame {
            self.placed[process] += pieces::receive(node, from, frame, &mut turn, &mut self.cuts);
        }
        while node.advance(&mut turn) {}
        while let Some(action) = self.nodes[process].poll_action() {
            match action {
                Action::Tell(message) => self.world.control(process, Event::ToHub(process, Some(message))),
                Action::Notice(line) => self.notices.push(line),
                Action::Dial { link, route, .. } => self.dial(link, route),
            }
        }
    }
}
