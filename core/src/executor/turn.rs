//! One turn of the executor: collect what has happened, and run the calls that it concerns.

use super::call::Run;
use super::fault::Fault;
use super::lifecycle::Executor;
use super::progress::Need;
use super::resources::{Resources, Ticket};
use crate::wire::{Activity, Key};
use crate::{Links, Turn};

impl Executor {
    /// Does what can be done without waiting, up to a window of each call. Says whether anything moved.
    pub fn advance(&mut self, turn: &mut Turn<impl Links>) -> Result<bool, Fault> {
        self.fault.take().map_or(Ok(()), Err)?;
        let mut moved = self.collect_device_jobs(turn)?;
        self.queue.catch_up(&mut self.resources.flow, turn.links);
        if self.queue.agenda.has_stalled() {
            self.wake_stalled(turn);
        }

        // The oldest call gets a link's room first.
        if self.queue.agenda.ready.len() > 1 {
            self.queue.agenda.ready.make_contiguous().sort_unstable_by_key(|&(id, _)| id);
        }
        for _ in 0..self.queue.agenda.ready.len() {
            let Some((_, key)) = self.queue.agenda.ready.pop_front() else { break };
            moved |= self.run(key, turn)?;
        }
        self.resources.stagings.iter_mut().try_for_each(|staging| staging.flush(turn.waker))?;
        let is_idle = !moved && self.unfinished() > 0 && !self.uses_device();
        self.meter().set_idle(is_idle);
        Ok(moved)
    }

    fn collect_device_jobs(&mut self, turn: &mut Turn<impl Links>) -> Result<bool, Fault> {
        let mut any = false;
        let Resources { stagings, pool, flow, .. } = &mut self.resources;
        for staging in stagings {
            any |= staging.collect(turn.waker, |part, download| {
                let Ticket { key, bytes, start, work, .. } = part.ticket;
                if part.is_last {
                    let activity =
                        [Activity::Download, Activity::DeviceKernel, Activity::Upload][work as usize];
                    flow.meter.end(activity, key.number(), bytes, start);
                }
                let Some(call) = self.queue.calls.get_mut(&key) else { return Ok(()) };
                self.queue.agenda.wake(call);
                call.deliver(part, pool, download)
            })?;
        }
        Ok(any)
    }

    /// Readies the calls that now have the room, the credit or the buffers that they lacked.
    fn wake_stalled(&mut self, turn: &mut Turn<impl Links>) {
        let resources = &self.resources;
        let unstalled = self.queue.agenda.unstall(|(need, bytes)| match need {
            Need::Room(to) => turn.links.has_room(to, bytes),
            Need::Credit(to) => resources.flow.can_afford(to, bytes),
            Need::Drain(to) => turn.links.is_drained(to),
            Need::Stage(device) => resources.has_free_stage(device),
        });
        let lent = turn.lent.as_ref().and_then(|(id, _)| self.queue.agenda.unlent.get(id).copied());
        for key in unstalled.into_iter().chain(lent) {
            self.queue.calls.entry(key).and_modify(|call| self.queue.agenda.wake(call));
        }
    }

    /// Runs one call, and notes what it then waits for. Says whether it moved.
    fn run(&mut self, key: Key, turn: &mut Turn<impl Links>) -> Result<bool, Fault> {
        let Some(call) = self.queue.calls.get_mut(&key) else { return Ok(false) };
        self.queue.agenda.remove(call);
        match call.advance(&mut self.resources, turn)? {
            Run::Done => self.finish(key),
            Run::Moved => self.queue.agenda.wake(call),
            Run::Stalled => {
                self.queue.agenda.stall(call);
                return Ok(false);
            }
            Run::Unlent => {
                self.queue.agenda.unlent.insert(call.progress.id, key);
                self.queue.agenda.to_wake.push(call.progress.id);
                return Ok(false);
            }
        }
        Ok(true)
    }
}
