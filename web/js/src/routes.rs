//! Who sends to whom in a schedule, for the page's drawing.

use serde::Serialize;
use wasm_bindgen::prelude::*;
use webccl::{Algorithm, Collective, Rank};
use webccl_core::algorithms::recipes;
use webccl_core::schedule::{Place, Step};

#[derive(Default, Serialize)]
struct Lane {
    /// The rank that finishes the reduction, or else the call's root.
    root: Rank,
    sends: Vec<[Rank; 2]>,
}

/// The lanes of a collective whose root is rank 0, or none where they depend on the ranks' machines.
#[wasm_bindgen]
pub fn routes(collective: &str, algorithm: &str, size: usize, channels: usize) -> JsValue {
    let collective = collective.parse().ok().filter(|collective: &Collective| !collective.is_message());
    let algorithm = algorithm.parse().ok().filter(|&algorithm| algorithm != Algorithm::Hierarchical);
    let recipe =
        collective.and_then(|name| recipes(name).iter().find(|recipe| Some(recipe.algorithm) == algorithm));
    let mut lanes = Vec::<Lane>::new();
    for rank in 0..size {
        let Some(recipe) = recipe else { break };
        let schedule = (recipe.schedule)(&Place { rank, size, root: 0, channels, machines: &[] });
        lanes.resize_with(lanes.len().max(schedule.len()), Lane::default);
        for (lane, steps) in lanes.iter_mut().zip(schedule) {
            for step in steps.0 {
                match step {
                    Step::Send { to, .. } => lane.sends.push([rank, to]),
                    Step::Reduce { finish: true, .. } => lane.root = rank,
                    _ => {}
                }
            }
        }
    }
    crate::to_js(&lanes)
}
