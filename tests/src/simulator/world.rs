//! Virtual time, and the wires between processes.
//!
//! Each process has one port that sends, and one that receives, a message at a time. Computing takes no time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use webccl_core::plan::Figures;
use webccl_core::wire::handshake::LinkId;
use webccl_core::wire::{FromHub, Route, ToHub};
use webccl_core::{Links, Rank};

/// Counts the nodes in the order in which they were started. A founder's number is its first rank.
pub type Process = usize;

/// Ends of links, each as an epoch, the process that has it, and the peer.
pub type Ends = BTreeSet<(u32, Process, Process)>;

pub struct Frame {
    pub epoch: u32,
    pub sender: Rank,
    pub from: Process,
    pub to: Process,
    pub bytes: Vec<u8>,
}

pub enum Event {
    /// A frame's first byte is at the receiver's port.
    Reaches(Frame),
    Arrives(Frame),
    /// This end of a link opens.
    Opens(LinkId, Route),
    DialFails(LinkId, Route),
    Turn(Process),
    /// `None` is the socket closing.
    ToHub(Process, Option<ToHub>),
    FromHub(Process, FromHub),
    Tick,
}

#[derive(Clone, Default)]
pub struct Ports {
    bandwidth: u64,
    sends_until: Duration,
    receives_until: Duration,
    /// For each peer: when the last frame has left, and when it reaches the peer.
    last_frames: BTreeMap<Process, (Duration, Duration)>,
    /// When the last message reaches the hub, and when the hub's last one arrives.
    last_control: [Duration; 2],
}

impl Ports {
    pub fn new(bandwidth: u64) -> Self {
        Self { bandwidth, ..Self::default() }
    }

    fn on_wire(&self, len: usize) -> Duration {
        Duration::from_secs_f64(len as f64 / self.bandwidth as f64)
    }
}

pub struct World {
    pub now: Duration,
    pub figures: Figures,
    pub jitter: Duration,
    pub random: fastrand::Rng,
    pub ports: Vec<Ports>,
    pub events: BTreeMap<(Duration, u64), Event>,
    pub event_count: u64,
}

impl World {
    pub fn at(&mut self, time: Duration, event: Event) {
        self.event_count += 1;
        self.events.insert((time, self.event_count), event);
    }

    pub fn delay(&mut self) -> Duration {
        self.figures.latency + self.jitter.mul_f64(self.random.f64().powi(4))
    }

    /// Sends a message to or from the hub.
    pub fn control(&mut self, process: Process, event: Event) {
        let arrives = self.now + self.delay();
        let last = &mut self.ports[process].last_control[usize::from(matches!(event, Event::FromHub(..)))];
        *last = arrives.max(*last);
        let arrives = *last;
        self.at(arrives, event);
    }

    pub fn take_in(&mut self, frame: Frame) {
        let done = self.ports[frame.to].receives_until.max(self.now)
            + self.ports[frame.to].on_wire(frame.bytes.len());
        self.ports[frame.to].receives_until = done;
        let sent = self.now + self.ports[frame.from].on_wire(frame.bytes.len());
        self.at(done.max(sent), Event::Arrives(frame));
    }
}

/// One rank's links in one epoch.
pub struct RankLinks<'a> {
    pub world: &'a mut World,
    pub epoch: u32,
    pub rank: Rank,
    pub process: Process,
    /// By rank.
    pub processes: &'a [Process],
    /// `None` if every link is open from the start.
    pub open_ends: Option<&'a Ends>,
}

impl RankLinks<'_> {
    fn is_open(&self, to: Rank) -> bool {
        self.open_ends.is_none_or(|ends| ends.contains(&(self.epoch, self.process, self.processes[to])))
    }
}

impl Links for RankLinks<'_> {
    fn has_room(&mut self, to: Rank, _: usize) -> bool {
        self.is_open(to)
            && self.world.ports[self.process].sends_until
                <= self.world.now + self.world.ports[self.process].on_wire(64 << 10)
    }

    fn send(&mut self, to: Rank, header: &[u8], payload: &[u8]) {
        let (from, to, bytes) = (self.process, self.processes[to], [header, payload].concat());
        let world = &mut *self.world;
        let start = world.ports[from].sends_until.max(world.now) + world.figures.overhead;
        let (left, reaches) = (start + world.ports[from].on_wire(bytes.len()), start + world.delay());
        let last = world.ports[from].last_frames.entry(to).or_default();
        *last = (left, reaches.max(last.1));
        let reaches = last.1;
        world.ports[from].sends_until = left;
        world.at(reaches, Event::Reaches(Frame { epoch: self.epoch, sender: self.rank, from, to, bytes }));
        world.at(left, Event::Turn(from));
    }

    fn is_drained(&mut self, to: Rank) -> bool {
        let last = self.world.ports[self.process].last_frames.get(&self.processes[to]);
        last.is_none_or(|&(left, _)| left <= self.world.now)
    }
}
