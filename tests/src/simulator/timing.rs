//! How long calls take on modelled links.

use std::time::Duration;

use webccl_core::Request;
use webccl_core::memory::{Buffer, Copied, Memories, Memory, Region};

use super::{Setup, Simulator};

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
