//! The third driver: real nodes and the real hub rules, on modelled links in virtual time.
//!
//! Each rank has one port that sends, and one that receives, a message at a time. Computing takes no time.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use webccl_core::membership::{Hub, HubConfig, Seat, TICK};
use webccl_core::memory::{Buffer, Buffers, Copied, Memories, Memory, Region};
use webccl_core::plan::{Figures, Preferences};
use webccl_core::wire::{FromHub, Joining, ToHub};
use webccl_core::{Action, CallId, Error, Links, Node, Rank, Request, Stats, Team, Turn};

/// Virtual time after which a wait counts as a hang.
const HANG: Duration = Duration::from_secs(600);

/// A 10 Gbit network.
pub const LAN: Figures = Figures {
    latency: Duration::from_micros(30),
    overhead: Duration::from_micros(3),
    bandwidth: 1_250_000_000,
    kernel_rate: u64::MAX,
    gpu_wait: Duration::ZERO,
};

#[derive(Clone)]
pub struct Setup {
    pub size: usize,
    /// Its `figures` are also what the links do.
    pub preferences: Preferences,
    /// Each frame is delayed by up to this much more.
    pub jitter: Duration,
    pub ranks_per_machine: usize,
    pub seed: u64,
}

impl Setup {
    pub fn new(size: usize) -> Self {
        let mut preferences = Preferences::default();
        preferences.figures = LAN;
        Self { size, preferences, jitter: Duration::ZERO, ranks_per_machine: 1, seed: 0 }
    }
}

enum Event {
    /// A frame's first byte is at the receiver's port.
    Reaches {
        from: Rank,
        to: Rank,
        frame: Vec<u8>,
    },
    Arrives {
        from: Rank,
        to: Rank,
        frame: Vec<u8>,
    },
    PortFree(Rank),
    ToHub(Rank, ToHub),
    FromHub(Rank, FromHub),
    Tick,
}

#[derive(Clone, Default)]
struct Ports {
    sends_until: Duration,
    receives_until: Duration,
    /// For each peer: when the last frame has left, and when it reaches the peer.
    last_frames: BTreeMap<Rank, (Duration, Duration)>,
}

struct World {
    now: Duration,
    figures: Figures,
    jitter: Duration,
    random: fastrand::Rng,
    ports: Vec<Ports>,
    events: BTreeMap<(Duration, u64), Event>,
    event_count: u64,
}

impl World {
    fn at(&mut self, time: Duration, event: Event) {
        self.event_count += 1;
        self.events.insert((time, self.event_count), event);
    }

    fn on_wire(&self, len: usize) -> Duration {
        Duration::from_secs_f64(len as f64 / self.figures.bandwidth as f64)
    }
}

struct RankLinks<'a>(Rank, &'a mut World);

impl Links for RankLinks<'_> {
    fn has_room(&mut self, _: Rank) -> bool {
        self.1.ports[self.0].sends_until <= self.1.now + self.1.on_wire(64 << 10)
    }

    fn send(&mut self, to: Rank, header: &[u8], payload: &[u8]) {
        let (from, world, frame) = (self.0, &mut *self.1, [header, payload].concat());
        let start = world.ports[from].sends_until.max(world.now) + world.figures.overhead;
        let left = start + world.on_wire(frame.len());
        let reaches = start + world.figures.latency + world.jitter.mul_f64(world.random.f64().powi(4));
        let last = world.ports[from].last_frames.entry(to).or_default();
        *last = (left, reaches.max(last.1));
        let reaches = last.1;
        world.ports[from].sends_until = left;
        world.at(reaches, Event::Reaches { from, to, frame });
        world.at(left, Event::PortFree(from));
    }

    fn is_drained(&mut self, to: Rank) -> bool {
        self.1.ports[self.0].last_frames.get(&to).is_none_or(|&(left, _)| left <= self.1.now)
    }
}

type Tamper = dyn FnMut(&mut Vec<u8>);

pub struct Simulator {
    world: World,
    hub: Hub,
    seats: Vec<Seat>,
    pub nodes: Vec<Node>,
    teams: Vec<Arc<Team>>,
    /// Ranks that are dead or frozen.
    stopped: Vec<bool>,
    /// Bytes of frames that each rank has been given.
    pub delivered: Vec<usize>,
    /// Lines that ranks would print.
    pub notices: Vec<String>,
    /// Changes frames on their way.
    pub tamper: Box<Tamper>,
}

impl Simulator {
    /// A group that has formed.
    pub fn new(Setup { size, preferences, jitter, ranks_per_machine, seed }: Setup) -> Self {
        let mut hub = Hub::new(HubConfig::new(size)).unwrap();
        let join = |rank| Joining {
            rank: Some(rank),
            machine: (rank / ranks_per_machine).to_string(),
            preferences,
            ..Joining::default()
        };
        let seats: Vec<_> = (0..size).map(|rank| hub.join(join(rank)).unwrap()).collect();
        let mut nodes: Vec<_> = (0..size).map(|_| Node::joining(None)).collect();
        while let Some((seat, message)) = hub.poll_message() {
            nodes[seats.binary_search(&seat).unwrap()].hear(message);
        }
        let team = |node: &mut Node| match node.poll_formed(Waker::noop()) {
            Poll::Ready(team) => team.unwrap(),
            Poll::Pending => panic!("the last rank to join forms the group"),
        };
        let teams = nodes.iter_mut().map(team).collect();
        let (random, ports) = (fastrand::Rng::with_seed(seed), vec![Ports::default(); size]);
        let mut world = World {
            now: Duration::ZERO,
            figures: preferences.figures,
            jitter,
            random,
            ports,
            events: BTreeMap::new(),
            event_count: 0,
        };
        world.at(TICK, Event::Tick);
        let (stopped, delivered) = (vec![false; size], vec![0; size]);
        Self {
            world,
            hub,
            seats,
            nodes,
            teams,
            stopped,
            delivered,
            notices: Vec::new(),
            tamper: Box::new(|_| {}),
        }
    }

    pub fn now(&self) -> Duration {
        self.world.now
    }

    pub fn start(&mut self, rank: Rank, request: &Request, buffers: impl Buffers + 'static) -> CallId {
        let id = self.nodes[rank].begin_owned(&self.teams[rank], request, Box::new(buffers));
        self.turn(rank, None);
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
        self.turn(rank, None);
    }

    /// Closes a rank's group, and runs until that has ended.
    pub fn close(&mut self, rank: Rank) -> Result<(), Error> {
        self.leave(rank);
        self.run_until(|simulator| match simulator.nodes[rank].poll_closed(Waker::noop()) {
            Poll::Ready(failure) => Some(failure.map_or(Ok(()), |(error, _)| Err(error))),
            Poll::Pending => None,
        })
    }

    pub fn freeze(&mut self, rank: Rank) {
        self.stopped[rank] = true;
    }

    pub fn kill(&mut self, rank: Rank) {
        self.freeze(rank);
        self.hub.lost(self.seats[rank], "its connection closed".into());
        self.post();
    }

    pub fn run_for(&mut self, duration: Duration) {
        let end = self.world.now + duration;
        while self.world.events.first_key_value().is_some_and(|(&(time, _), _)| time <= end) {
            self.step();
        }
        self.world.now = end;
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
        self.world.now = now;
        match event {
            Event::Reaches { from, to, frame } => {
                let done = self.world.ports[to].receives_until.max(now) + self.world.on_wire(frame.len());
                self.world.ports[to].receives_until = done;
                self.world.at(done, Event::Arrives { from, to, frame });
            }
            Event::Arrives { from, to, mut frame } => {
                (self.tamper)(&mut frame);
                self.delivered[to] += frame.len();
                self.turn(to, Some((from, &frame)));
            }
            Event::PortFree(rank) => self.turn(rank, None),
            Event::ToHub(rank, message) => self.hub.hear(self.seats[rank], message),
            Event::FromHub(rank, _) if self.stopped[rank] => {}
            Event::FromHub(rank, message) => {
                if matches!(message, FromHub::Ping { .. }) {
                    self.world.at(now + self.world.figures.latency, Event::ToHub(rank, ToHub::Pong));
                }
                self.nodes[rank].hear(message);
                self.turn(rank, None);
            }
            Event::Tick => {
                self.hub.tick();
                for rank in 0..self.nodes.len() {
                    self.nodes[rank].tick();
                    self.turn(rank, None);
                }
                self.world.at(now + TICK, Event::Tick);
            }
        }
        self.post();
    }

    fn post(&mut self) {
        while let Some((seat, message)) = self.hub.poll_message() {
            let rank = self.seats.binary_search(&seat).unwrap();
            self.world.at(self.world.now + self.world.figures.latency, Event::FromHub(rank, message));
        }
    }

    fn turn(&mut self, rank: Rank, frame: Option<(Rank, &[u8])>) {
        if self.stopped[rank] {
            return;
        }
        let node = &mut self.nodes[rank];
        let mut turn =
            Turn { links: &mut RankLinks(rank, &mut self.world), lent: None, waker: Waker::noop() };
        if let Some((from, frame)) = frame {
            node.receive(from, frame, &mut turn);
        }
        while node.advance(&mut turn) {}
        while let Some(action) = node.poll_action() {
            match action {
                Action::Tell(message) => {
                    self.world.at(self.world.now + self.world.figures.latency, Event::ToHub(rank, message))
                }
                Action::Notice(line) => self.notices.push(line),
                Action::Dial { .. } => {}
            }
        }
    }
}

/// So many `f32` zeros, which take no memory: for timing calls whose results do not matter.
pub struct Hollow(pub u64);

impl Buffer for Hollow {
    fn lend<'a>(&'a mut self, into: &mut Memories<'a>) -> Result<(), String> {
        into.push(Memory::copied(webccl::DType::F32, self.0, self));
        Ok(())
    }
}

impl Copied for Hollow {
    fn read(&mut self, _: u64, len: usize, into: &mut Vec<u8>) -> Result<(), String> {
        into.extend_from_slice(&vec![0; len]);
        Ok(())
    }

    fn write(&mut self, _: u64, _: &[u8]) -> Result<(), String> {
        Ok(())
    }

    fn regions(&mut self, _: &mut Vec<Region>) {}
}

/// The virtual time that a call on `bytes` of `f32` takes until its last rank is done, and its algorithm.
pub fn time(setup: Setup, request: &Request, bytes: u64) -> (Duration, webccl::Algorithm) {
    let size = setup.size;
    let mut simulator = Simulator::new(setup);
    let calls: Vec<_> = (0..size).map(|rank| simulator.start(rank, request, Hollow(bytes / 4))).collect();
    let stats: Vec<_> =
        (0..size).map(|rank| simulator.wait::<Hollow>(rank, calls[rank]).0.unwrap()).collect();
    (simulator.now(), stats[0].algorithm)
}

/// The planner's choice for a call, and how many times as long it takes as the best forced algorithm.
pub fn regret(setup: &Setup, collective: webccl::Collective, bytes: u64) -> (webccl::Algorithm, f64) {
    let request = |algorithm| Request {
        operator: Some(webccl::Op::Sum.into()),
        root: Some(0),
        algorithm,
        ..Request::new(collective)
    };
    let (planned, choice) = time(setup.clone(), &request(None), bytes);
    let others =
        webccl_core::algorithms::recipes(collective).iter().filter(|recipe| recipe.algorithm != choice);
    let best = others
        .map(|recipe| time(setup.clone(), &request(Some(recipe.algorithm)), bytes).0)
        .fold(planned, Duration::min);
    (choice, planned.as_secs_f64() / best.as_secs_f64())
}
