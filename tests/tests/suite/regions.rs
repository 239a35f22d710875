//! Which buffers share bytes, against counting them.

use std::collections::BTreeSet;

use webccl_core::memory::{Region, RegionSet};

/// A view with up to three axes, whose strides may be negative, zero or too short, and the bytes in it.
fn random_view(random: &mut fastrand::Rng) -> (Region, BTreeSet<(u64, u64)>) {
    let (allocation, start) = (u64::from(random.u8(..20) == 0), random.u64(1000..1300));
    let run = start..start + [0, 1, 1, 2, 4, 4, 7, 30][random.usize(..8)];
    let stride = |random: &mut fastrand::Rng| match random.bool() {
        true => [8, 16, 32, 64, -64][random.usize(..5)],
        false => random.i64(-40..40),
    };
    let axes: Vec<_> = (0..random.usize(..4)).map(|_| (random.u64(1..6), stride(random))).collect();
    let mut bytes: BTreeSet<_> = run.clone().map(|byte| (allocation, byte)).collect();
    for &(len, stride) in &axes {
        let repeat = |&(_, byte): &(u64, u64)| {
            (0..len as i64).map(move |index| (allocation, byte.wrapping_add_signed(index * stride)))
        };
        bytes = bytes.iter().flat_map(repeat).collect();
    }
    (Region::strided(allocation, run, axes), bytes)
}

#[test]
fn two_regions_overlap_exactly_when_they_share_a_byte() {
    let (mut random, mut overlaps) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..20_000 {
        let [(one, ours), (other, theirs)] = [(); 2].map(|()| random_view(&mut random));
        assert_eq!(one.overlaps(&other), !ours.is_disjoint(&theirs), "{one:?} and {other:?}");
        overlaps += usize::from(one.overlaps(&other));
    }
    assert!(overlaps > 1000);
}

#[test]
fn a_set_finds_the_latest_owner_that_overlaps() {
    let (mut random, mut set, mut plain) = (fastrand::Rng::with_seed(2), RegionSet::default(), Vec::new());
    for owner in 0..4000 {
        let ((region, _), limit) = (random_view(&mut random), owner - random.u64(..=owner.min(100)));
        let overlapping = plain.iter().filter(|(other, known)| *known < limit && region.overlaps(other));
        assert_eq!(set.latest(&region, limit), overlapping.map(|&(_, owner)| owner).max(), "{region:?}");
        set.insert(region.clone(), owner);
        plain.push((region, owner));
        while plain.len() > random.usize(40..400) {
            let (region, owner) = plain.swap_remove(random.usize(..plain.len()));
            set.remove(&region, owner);
        }
    }
}
