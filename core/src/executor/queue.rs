//! The unfinished calls, and what each must wait for before it can run: earlier calls, its message, and memory.

use std::collections::BTreeMap;
use std::mem::take;

use super::admission::{Admission, Class};
use super::agenda::Agenda;
use super::call::{ActiveCall, Hold};
use super::flow::{Flow, LARGEST_EAGER};
use super::mailbox::{Address, Mailbox, Offer};
use super::releases::Releases;
use super::resources::Resources;
use crate::wire::Key;
use crate::{Collective, Links, Rank, Team};

#[derive(Default)]
pub struct Queue {
    pub calls: BTreeMap<Key, Box<ActiveCall>>,
    pub agenda: Agenda,
    pub mailbox: Mailbox,
    pub releases: Releases,
    admission: Admission,
    /// Sends whose receiver has yet to hear that they have begun, or that they are no longer held.
    unannounced: Vec<Key>,
    /// The calls that own their buffers.
    pub background: usize,
}

impl Queue {
    /// Takes a call that has just begun. `from` is the rank that a receive names.
    pub fn push(&mut self, mut call: Box<ActiveCall>, from: Option<Rank>, resources: &mut Resources) {
        let (id, key) = (call.progress.id, call.progress.key);
        self.background += usize::from(call.owned.is_some());
        match key {
            Key::Collective { team, .. } => {
                resources.flow.engage(&call.plan.program.peers);
                // Even a call that is held takes its place in line, since it may not be held on other ranks.
                call.allotment = self.admission.enqueue(id, key, Class::Team(team), call.plan.footprint);
                if call.plan.signature.collective == Collective::Barrier && self.first_of(team).is_some() {
                    call.hold = Some(Hold::Earlier);
                } else {
                    self.proceed(&mut call);
                }
            }
            Key::Sent { .. } => {
                resources.flow.engage(&call.plan.program.peers);
                self.unannounced.push(key);
                self.proceed(&mut call);
            }
            Key::Posted(_) | Key::Received { .. } => {
                let address = Address { team: call.team.id, from, tag: call.plan.signature.root };
                match self.mailbox.post(address, id) {
                    Some(offer) => self.bind(&mut call, offer, resources),
                    None => call.hold = Some(Hold::Unmatched(address)),
                }
            }
        }
        self.calls.insert(call.progress.key, call);
    }

    /// A peer has announced a message.
    pub fn offer(&mut self, offer: Offer, resources: &mut Resources) {
        if let Some(mut call) = self.mailbox.offer(offer).and_then(|id| self.calls.remove(&Key::Posted(id))) {
            self.bind(&mut call, offer, resources);
            self.calls.insert(call.progress.key, call);
        }
    }

    /// Gives a receive its message, and so its key.
    fn bind(&mut self, call: &mut ActiveCall, offer: Offer, resources: &mut Resources) {
        let key = Key::Received { from: offer.from, number: offer.number };
        call.bind(key, offer.from);
        resources.flow.peers[offer.from].tally.messages_received += 1;
        resources.flow.engage(&[offer.from]);
        // A held send's first frame after its offer says that it is held no more.
        if offer.is_held && !resources.early.contains_key(&(key, 0)) {
            call.hold = Some(Hold::Sender);
        } else {
            self.proceed(call);
        }
    }

    /// Lets a call go on, unless an earlier one uses its memory.
    fn proceed(&mut self, call: &mut ActiveCall) {
        let (id, key, footprint) = (call.progress.id, call.progress.key, call.plan.footprint);
        let is_held = call.claim.as_ref().is_some_and(|claim| claim.is_held(|| self.releases.waker(key)));
        call.hold = is_held.then_some(Hold::Memory);
        if is_held {
            return;
        }
        // Messages get in line only now. A held one at the front could keep out the call that it waits for.
        let class = match key {
            Key::Received { .. } => Some(Class::MatchedReceive),
            Key::Sent { .. } if call.plan.message_bytes() <= LARGEST_EAGER => Some(Class::UnmatchedSend),
            Key::Sent { .. } | Key::Collective { .. } | Key::Posted(_) => None,
        };
        if let Some(class) = class {
            call.allotment = self.admission.enqueue(id, key, class, footprint);
        }
        self.agenda.wake(call);
    }

    /// Ends a call's hold, if it is this one.
    pub fn release(&mut self, key: Key, hold: Hold) {
        if self.calls.get(&key).is_some_and(|call| call.hold == Some(hold))
            && let Some(mut call) = self.calls.remove(&key)
        {
            self.proceed(&mut call);
            self.calls.insert(key, call);
            self.unannounced.extend(matches!(key, Key::Sent { .. }).then_some(key));
        }
    }

    /// Moves a waiting send, whose receiver has asked for it, ahead of the unmatched ones.
    pub fn promote(&mut self, key: Key) {
        let Some(call) = self.calls.get_mut(&key) else { return };
        if call.hold.is_none() && call.allotment.is_none() && !call.is_granted {
            call.is_granted = true;
            self.admission.withdraw(call.progress.id);
            call.allotment =
                self.admission.enqueue(call.progress.id, key, Class::MatchedSend, call.plan.footprint);
            self.agenda.wake(call);
            self.wake_admitted();
        }
    }

    /// Releases the calls whose memory has become free, and tells receivers of their sends.
    #[inline]
    pub fn catch_up(&mut self, flow: &mut Flow, links: &mut dyn Links) {
        while let Some(key) = self.releases.next() {
            self.release(key, Hold::Memory);
        }
        if !self.unannounced.is_empty() {
            self.announce(flow, links);
        }
    }

    fn announce(&mut self, flow: &mut Flow, links: &mut dyn Links) {
        for key in self.unannounced.drain(..) {
            if let Some(call) = self.calls.get_mut(&key) {
                call.announce(flow, links);
            }
        }
    }

    fn wake_admitted(&mut self) {
        while let Some((key, allotment)) = self.admission.admitted.pop() {
            if let Some(call) = self.calls.get_mut(&key) {
                call.allotment = Some(allotment);
                self.agenda.wake(call);
            }
        }
    }

    /// A team's oldest unfinished collective.
    pub fn first_of(&self, team: u64) -> Option<&ActiveCall> {
        let [first, last] = [0, u64::MAX].map(|number| Key::Collective { team, number });
        self.calls.range(first..=last).next().map(|(_, call)| &**call)
    }

    /// Takes out a call that is done, or a receive that has no message, and lets in those that waited for it.
    pub fn remove(&mut self, key: Key) -> Option<Box<ActiveCall>> {
        let call = self.calls.remove(&key)?;
        self.background -= usize::from(call.owned.is_some());
        if let Some(Hold::Unmatched(address)) = call.hold {
            self.mailbox.withdraw(address, call.progress.id);
        }
        if let Some(allotment) = call.allotment {
            self.admission.release(allotment);
            self.wake_admitted();
        }
        if let Key::Collective { team, .. } = key
            && !self.calls.is_empty()
            && let Some(next) = self.first_of(team)
        {
            self.release(next.progress.key, Hold::Earlier);
        }
        Some(call)
    }

    /// Takes out all calls, or all but the local ones.
    pub fn drain(&mut self, keeps_local: bool) -> Vec<ActiveCall> {
        let is_kept = |key: &Key| keeps_local && matches!(key, Key::Collective { team: Team::ALONE, .. });
        let mut old = take(self);
        self.releases = old.releases;
        if keeps_local {
            self.admission = old.admission.with_only(Class::Team(Team::ALONE));
        }
        let mut drained = Vec::new();
        for (key, mut call) in old.calls {
            old.agenda.remove(&mut call);
            if is_kept(&key) {
                self.background += usize::from(call.owned.is_some());
                self.agenda.wake(&mut call);
                self.calls.insert(key, call);
            } else {
                drained.push(*call);
            }
        }
        self.wake_admitted();
        drained
    }
}
