//! The order in which links try their routes, and frames that are read into place, on the simulator.

use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};
use std::time::Duration;

use webccl::{Collective, Error, LinkKind, Rank, Request};
use webccl_core::wire::{HEADER_LEN, Route};
use webccl_core::{Links, Node, Turn};
use webccl_tests::simulator::{Setup, Simulator};

/// A route, and the rank that dialled.
type Dial = (Route, Rank);

/// Every dial that two ranks on one machine can make.
const DIALS: [Dial; 6] = [
    (Route::HigherDialsLoopback, 1),
    (Route::LowerDialsLoopback, 0),
    (Route::HigherDialsNetwork, 1),
    (Route::LowerDialsNetwork, 0),
    (Route::Relay, 0),
    (Route::Relay, 1),
];

fn broadcast(root: Rank) -> Request {
    Request { root: Some(root), ..Request::new(Collective::Broadcast) }
}

/// A broadcast between two ranks, for which only routes from `first_open` on work. Returns the dials, and the link's
/// kind at each end.
fn link(
    ranks_per_machine: usize,
    root: Rank,
    first_open: Option<Route>,
) -> (Vec<Dial>, [Result<LinkKind, Error>; 2]) {
    let mut simulator = Simulator::new(Setup { listens: true, ranks_per_machine, ..Setup::new(2) });
    let dials = Arc::new(Mutex::new(Vec::new()));
    simulator.firewall = Box::new({
        let dials = dials.clone();
        move |process, _, route| {
            dials.lock().unwrap().push((route, process));
            first_open.is_none_or(|first| route < first).then_some(Duration::from_secs(2))
        }
    });
    let calls = [0, 1].map(|rank| simulator.start(rank, &broadcast(root), vec![rank as u8; 1 << 20]));
    let kinds = [0, 1].map(|rank| {
        let (result, bytes) = simulator.wait::<Vec<u8>>(rank, calls[rank]);
        result?;
        assert!(bytes.iter().all(|&byte| byte == root as u8));
        Ok(simulator.nodes[rank].link_kinds()[1 - rank].unwrap())
    });
    let mut dials = dials.lock().unwrap().clone();
    // Both ends dial the relay, in any order.
    let direct = dials.iter().take_while(|(route, _)| *route != Route::Relay).count();
    dials[direct..].sort();
    (dials, kinds)
}

#[test]
fn a_link_takes_the_first_route_that_works() {
    use LinkKind::{Loopback, Network, Relayed};
    for root in 0..2 {
        for (last, kind) in [(0, Loopback), (1, Loopback), (2, Network), (3, Network), (5, Relayed)] {
            let (route, kinds) = (Some(DIALS[last].0), [Ok(kind), Ok(kind)]);
            assert_eq!(link(2, root, route), (DIALS[..=last].to_vec(), kinds.clone()));
            if kind != Loopback {
                assert_eq!(link(1, root, route), (DIALS[2..=last].to_vec(), kinds), "on two machines");
            }
        }
    }
}

#[test]
fn a_link_that_no_route_opens_lists_what_was_tried() {
    let (dials, results) = link(2, 0, None);
    assert_eq!(dials, DIALS);
    for result in results {
        let text = result.unwrap_err().to_string();
        let tried = DIALS[..4].iter().map(|(route, rank)| format!("rank {rank} tried {route:?}; "));
        assert!(text.contains(&tried.collect::<String>()) && text.contains("tried Relay"), "{text}");
    }
}

#[test]
fn the_simulator_reads_frames_into_place() {
    let mut simulator = Simulator::new(Setup::new(2));
    let expected: Vec<_> = (0..4 << 20).map(|index: usize| (index % 251) as u8).collect();
    simulator.start(0, &broadcast(0), expected.clone());
    let call = simulator.start(1, &broadcast(0), vec![0_u8; expected.len()]);
    assert!(simulator.wait::<Vec<u8>>(1, call).1 == expected);
    assert!(simulator.placed[1] > expected.len() / 4, "{}", simulator.placed[1]);
}

#[derive(Default)]
struct Sent(Vec<Vec<u8>>);

impl Links for Sent {
    fn has_room(&mut self, _: Rank, _: usize) -> bool {
        true
    }

    fn send(&mut self, _: Rank, header: &[u8], payload: &[u8]) {
        self.0.push([header, payload].concat());
    }

    fn is_drained(&mut self, _: Rank) -> bool {
        true
    }
}

#[test]
fn a_frame_can_end_after_its_call_has_taken_its_buffer_back() {
    let mut simulator = Simulator::new(Setup::new(2));
    let [sender, receiver] = &mut simulator.nodes[..] else { unreachable!() };
    let team = |node: &mut Node| match node.poll_formed(Waker::noop()) {
        Poll::Ready(formed) => formed.unwrap().0,
        Poll::Pending => unreachable!(),
    };
    let (teams, waker) = ([team(sender), team(receiver)], Waker::noop());
    let (expected, mut output, mut sent) = ((0..=255).collect::<Vec<u8>>(), vec![0_u8; 256], Sent::default());
    sender.begin_owned(&teams[0], &broadcast(0), Box::new(expected.clone()));
    while sender.advance(&mut Turn { links: &mut sent, lent: None, waker }) {}
    let frame = sent.0.into_iter().find(|frame| frame.len() > HEADER_LEN).unwrap();
    let ((header, payload), links) = (frame.split_at(HEADER_LEN), &mut Sent::default());

    let call = receiver.begin(&teams[1], &broadcast(0), &mut output);
    let polled = &mut Turn { links, lent: Some((call, &mut output)), waker };
    while receiver.advance(polled) {}
    receiver
        .read_into(0, header, 0..256, polled, |place| place[..100].copy_from_slice(&payload[..100]))
        .unwrap();

    let unpolled = &mut Turn { links, lent: None, waker };
    assert!(receiver.read_into(0, header, 100..256, unpolled, |_| {}).is_none());
    receiver.receive_in_place(0, header, 100, &payload[100..], unpolled);
    while receiver.advance(unpolled) {}
    assert!(receiver.take_outcome(call).is_none() && output[100..] == [0; 156]);

    while receiver.advance(&mut Turn { links, lent: Some((call, &mut output)), waker }) {}
    assert_eq!(receiver.take_outcome(call).unwrap().result.unwrap().bytes_received, 256);
    assert_eq!(output, expected);
}
