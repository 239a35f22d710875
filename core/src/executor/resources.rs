//! What all of a rank's calls share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Waker;

use smallvec::SmallVec;

use super::flow::Flow;
use super::pool::Pool;
use super::progress::{Need, Progress};
use crate::Rank;
use crate::memory::staging::{Job, Staging};
use crate::memory::{Device, DeviceMemory};
use crate::plan::program::ValueId;
use crate::wire::{Header, Key};

/// Says where a device job's result belongs.
#[derive(Clone, Copy)]
pub struct Ticket {
    pub key: Key,
    pub segment: u32,
    pub value: ValueId,
    /// For its span.
    pub bytes: usize,
    pub start: u64,
    pub work: Work,
}

#[derive(Clone, Copy)]
pub enum Work {
    Download,
    Kernel,
    Upload,
}

/// A frame that came before its call or its segment.
pub struct Early {
    pub from: Rank,
    pub header: Header,
    pub payload: Vec<u8>,
}

pub struct Resources {
    pub flow: Flow,
    pub pool: Pool,
    pub stagings: Vec<Staging<Ticket>>,
    pub early: BTreeMap<(Key, u32), SmallVec<[Early; 1]>>,
}

impl Resources {
    pub fn new(flow: Flow) -> Self {
        Self { flow, pool: Pool::default(), stagings: Vec::new(), early: BTreeMap::new() }
    }

    pub fn submit(
        &mut self,
        job: &Job<Ticket>,
        memory: &DeviceMemory,
        done: &mut usize,
        call: &mut Progress,
        waker: &Waker,
    ) -> Result<bool, String> {
        if job.count == 0 {
            return Ok(true);
        }
        let index =
            self.stagings.iter().take_while(|staging| !Arc::ptr_eq(&staging.device, &memory.device)).count();
        if index == self.stagings.len() {
            self.stagings.push(Staging::new(&memory.device)?);
        }
        let is_taken = self.stagings[index].take(job, call.id.0, done, waker)?;
        if is_taken {
            call.device_jobs += 1;
            *done = 0;
        } else {
            call.stall(Need::Stage(address_of(&memory.device)), 0);
        }
        Ok(is_taken)
    }

    pub fn has_free_stage(&self, device: usize) -> bool {
        !self.stagings.iter().any(|staging| address_of(&staging.device) == device && staging.is_full())
    }
}

fn address_of(device: &Arc<dyn Device>) -> usize {
    Arc::as_ptr(device).addr()
}
