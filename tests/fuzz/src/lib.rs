//! A real hub and real nodes, whose messages a fuzzer may change on their way. Starting from real traffic
//! takes it far deeper than bytes from nothing would.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use webccl_core::arithmetic::{DType, Op};
use webccl_core::membership::{Hub, HubConfig, Seat};
use webccl_core::memory::Untyped;
use webccl_core::wire::{HEADER_LEN, Joining, decode, encode};
use webccl_core::{Action, Collective, Links, Node, Rank, Request, Team, Turn};

pub struct Group {
    pub hub: Hub,
    pub nodes: Vec<(Seat, Node)>,
    /// From a rank to a rank.
    pub frames: VecDeque<(Rank, Rank, Vec<u8>)>,
    /// With the node that each is from or for, and whether it is for the hub.
    pub texts: VecDeque<(usize, bool, Vec<u8>)>,
}

struct Queue<'a>(Rank, &'a mut VecDeque<(Rank, Rank, Vec<u8>)>);

impl Links for Queue<'_> {
    fn has_room(&mut self, _: Rank, _: usize) -> bool {
        true
    }

    fn send(&mut self, to: Rank, header: &[u8], payload: &[u8]) {
        self.1.push_back((self.0, to, [header, payload].concat()));
    }

    fn is_drained(&mut self, _: Rank) -> bool {
        true
    }
}

impl Group {
    pub fn new(min_size: Option<usize>) -> Self {
        let mut config = HubConfig::new(3);
        (config.timeout, config.patience) = (Duration::from_secs(3), Duration::from_secs(1));
        let mut group = Self {
            hub: Hub::new(config).unwrap(),
            nodes: Vec::new(),
            frames: VecDeque::new(),
            texts: VecDeque::new(),
        };
        let mut joining = Joining { min_size, ..Joining::default() };
        joining.preferences.max_segment = 512;
        (0..3).for_each(|_| group.join(joining.clone()));
        while let Some(text) = group.texts.pop_front() {
            group.deliver(text);
        }
        group
    }

    pub fn join(&mut self, joining: Joining) {
        self.nodes.extend(
            self.hub.join(joining).map(|seat| (seat, Node::joining(None, Arc::new(|| Duration::ZERO)))),
        );
        self.post();
    }

    pub fn team(&mut self, index: usize) -> Option<Arc<Team>> {
        let Poll::Ready(Ok((team, _))) = self.nodes[index].1.poll_formed(Waker::noop()) else { return None };
        Some(team)
    }

    /// Starts one call on some of the nodes.
    pub fn call(&mut self, input: &mut Unstructured) -> Result<()> {
        let collective = Collective::from_repr(input.int_in_range(0..=10)?).unwrap();
        let dtype = *input.choose(&[DType::F32, DType::Bf16, DType::I64, DType::Bool])?;
        let mut request = Request::new(collective);
        request.operator = Some((*input.choose(&[Op::Sum, Op::Avg, Op::Max])?).into());
        request.wire = input.choose(&["exact", "exact", "bf16", "int8"])?.parse().unwrap();
        request.algorithm = input.choose(&["", "ring", "direct", "double-tree"])?.parse().ok();
        request.deadline = input.arbitrary::<bool>()?.then_some(Duration::ZERO);
        request.root = Some(input.int_in_range(0..=2)?);
        let (bytes, absent) = (input.choose(&[0, 3, 30, 900])? * dtype.size(), input.int_in_range(0..=7)?);
        for index in (0..self.nodes.len()).filter(|&index| index != absent) {
            if let Some(team) = self.team(index) {
                self.nodes[index].1.begin_owned(&team, &request, Box::new(Untyped(dtype, vec![1_u8; bytes])));
                self.turn(index, None);
            }
        }
        Ok(())
    }

    pub fn turn(&mut self, index: usize, frame: Option<(Rank, &[u8])>) {
        let node = &mut self.nodes[index].1;
        let mut turn =
            Turn { links: &mut Queue(node.rank(), &mut self.frames), lent: None, waker: Waker::noop() };
        if let Some((from, frame)) = frame {
            // The frame's last byte decides how much of its payload is offered a place.
            let (header, payload) = frame.split_at(HEADER_LEN.min(frame.len()));
            let placed = payload.len() * usize::from(frame.last().map_or(0, |last| last % 3)) / 2;
            let read = |place: &mut [u8]| place[..placed].copy_from_slice(&payload[..placed]);
            match node.read_into(from, header, 0..payload.len(), &mut turn, read) {
                Some(()) if placed > 0 => {
                    node.receive_in_place(from, header, placed, &payload[placed..], &mut turn)
                }
                _ => node.receive(from, frame, &mut turn),
            }
        }
        while node.advance(&mut turn) {}
        while let Some(action) = node.poll_action() {
            match action {
                Action::Tell(message) => self.texts.push_back((index, true, encode(&message).into())),
                Action::Dial { link, route, .. } => node.linked(link.to, route.socket_kind()),
                Action::Notice(_) => {}
            }
        }
    }

    pub fn pass(&mut self, (from, to, frame): (Rank, Rank, Vec<u8>)) {
        let is_it = |(_, node): &(Seat, Node)| node.rank() == to && from < node.group().entries.len();
        if let Some(index) = self.nodes.iter().position(is_it) {
            self.turn(index, Some((from, &frame)));
        }
    }

    pub fn deliver(&mut self, (index, is_for_hub, text): (usize, bool, Vec<u8>)) {
        let (seat, node) = &mut self.nodes[index];
        match is_for_hub {
            true => decode(&text).into_iter().for_each(|message| self.hub.hear(*seat, message)),
            false => decode(&text).into_iter().for_each(|message| node.hear(message)),
        }
        self.turn(index, None);
        self.post();
    }

    pub fn post(&mut self) {
        while let Some((seat, message)) = self.hub.poll_message() {
            let index = self.nodes.iter().position(|(known, _)| *known == seat).unwrap();
            self.texts.push_back((index, false, encode(&message).into()));
        }
    }
}
