//! Gives a node a frame as a socket would: in pieces, which are read into place where the node allows it.

use webccl_core::wire::HEADER_LEN;
use webccl_core::{Links, Node, Rank, Turn};

/// Returns how many bytes were read into place.
pub fn receive(
    node: &mut Node,
    from: Rank,
    frame: &[u8],
    turn: &mut Turn<impl Links>,
    random: &mut fastrand::Rng,
) -> usize {
    let (header, payload) = frame.split_at(HEADER_LEN.min(frame.len()));
    // With no pieces the frame comes whole. The last piece is tried in place only half of the time.
    let mut ends: Vec<_> = (0..random.usize(..4)).map(|_| random.usize(..=payload.len())).collect();
    ends.extend(random.bool().then_some(payload.len()));
    ends.sort_unstable();
    let mut placed = 0;
    for end in ends {
        let piece = &payload[placed..end];
        let read = |place: &mut [u8]| place[..piece.len()].copy_from_slice(piece);
        if node.read_into(from, header, placed..payload.len(), turn, read).is_some() {
            placed = end;
        }
    }
    if placed == 0 {
        node.receive(from, frame, turn);
    } else {
        node.receive_in_place(from, header, placed, &payload[placed..], turn);
    }
    placed
}
