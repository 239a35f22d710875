//! Where a rank's time goes: whom it waits for, and on request, a trace of all that it does.
//!
//! Each frame says when it was sent. That splits a wait into the part before the peer had sent its frame and the
//! part that the frame spent on its way. Times are in nanoseconds, and are put on the hub's clock as they leave.

use std::sync::Arc;
use std::time::Duration;

use crate::Rank;
use crate::wire::{Activity, Span, Welcome};

/// The spans in one report of each rank, together and apiece. They bound what a trace costs the hub.
const GROUP_SPANS: usize = 1 << 17;
const MOST_SPANS: usize = 1 << 14;

/// A shorter wait is not worth a span.
const SHORTEST_WAIT: u64 = 10_000;

/// A frame's stamp counts in this many nanoseconds, and so wraps after minutes.
const STAMP: u64 = 64;

/// A driver's clock. It never goes back, and starts near the system's time so that it seldom needs correcting.
pub type Clock = Arc<dyn Fn() -> Duration + Send + Sync>;

/// How long a rank's calls have stood still, until a frame from one peer let them go on.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Waits {
    /// Before the peer had sent it: the peer was late, or was waiting itself.
    pub for_rank: Duration,
    /// While it was on its way.
    pub for_link: Duration,
}

pub(crate) struct Meter {
    pub clock: Clock,
    correction: u64,
    idle_since: Option<u64>,
    /// Frames that came before this were not being read.
    busy_since: u64,
    /// By rank, as far as any was waited for.
    pub waits: Vec<Waits>,
    /// Since the last report, if the hub writes a trace.
    spans: Option<Vec<Span>>,
    most_spans: usize,
    /// Whether the hub has yet to say the time, and so may not have come to the last report.
    pub is_unanswered: bool,
}

impl Meter {
    pub fn new(clock: Clock) -> Self {
        Self {
            clock,
            correction: 0,
            idle_since: None,
            busy_since: 0,
            waits: Vec::new(),
            spans: None,
            most_spans: 0,
            is_unanswered: false,
        }
    }

    /// For a new epoch, whose ranks are others.
    pub fn renewed(&self, group: &Welcome) -> Self {
        let most_spans = (GROUP_SPANS / group.entries.len().max(1)).min(MOST_SPANS);
        Self {
            correction: self.correction,
            spans: group.traces.then(Vec::new),
            most_spans,
            ..Self::new(self.clock.clone())
        }
    }

    pub fn now(&self) -> u64 {
        (self.clock)().as_nanos() as u64
    }

    /// The hub's clock showed `shown` at some moment since `asked`. Ranks on its machine agree with it
    /// exactly, so a clock is changed only if it is provably wrong.
    pub fn synchronise(&mut self, asked: u64, shown: u64) {
        let round_trip = self.now().saturating_sub(asked).min(1 << 60);
        let (way_there, most) =
            (shown.wrapping_sub(asked.wrapping_add(self.correction)).cast_signed(), round_trip as i64);
        // A slow answer is a poor guide, so a clock that is nearly right is changed no more than it must be.
        let likely =
            if (-most..=2 * most).contains(&way_there) { way_there.clamp(0, most) } else { most / 2 };
        self.correction = self.correction.wrapping_add_signed(way_there.wrapping_sub(likely));
        self.is_unanswered = false;
    }

    pub fn stamp(&self, time: u64) -> u32 {
        (time.wrapping_add(self.correction) / STAMP) as u32
    }

    /// Whether [`Meter::arrived`] has anything to do.
    pub fn is_watching(&self) -> bool {
        self.idle_since.is_some() || self.spans.is_some()
    }

    /// Notes whether there are calls, and none of them can move.
    pub fn set_idle(&mut self, is_idle: bool) {
        self.idle_since = is_idle.then(|| self.idle_since.unwrap_or_else(|| self.now()));
    }

    /// Books a frame that a call may have waited for.
    pub fn arrived(&mut self, from: Rank, stamp: u32, call: u64, bytes: usize) {
        let now = self.now();
        let on_its_way = self.stamp(now).wrapping_sub(stamp).cast_signed().max(0) as u64 * STAMP;
        let sent = now.saturating_sub(on_its_way);
        if let Some(since) = self.idle_since.take() {
            self.waits.resize(self.waits.len().max(from + 1), Waits::default());
            let (before, waits) = (sent.saturating_sub(since), &mut self.waits[from]);
            waits.for_rank += Duration::from_nanos(before);
            waits.for_link += Duration::from_nanos(now.saturating_sub(sent.max(since)));
            if before >= SHORTEST_WAIT {
                self.push(Span(Activity::Wait(from), call, 0, since, sent));
            }
        }
        if bytes > 0 {
            self.push(Span(Activity::Transfer(from), call, bytes, sent.max(self.busy_since), now));
        }
    }

    /// The start of a span. With no trace, the clock is not read.
    pub fn start(&self) -> u64 {
        if self.spans.is_some() { self.now() } else { 0 }
    }

    /// The start of a call's span.
    pub fn start_call(&mut self, is_only_call: bool) -> u64 {
        let start = self.start();
        if is_only_call {
            (self.busy_since, self.idle_since) = (start, None);
        }
        start
    }

    pub fn end(&mut self, activity: Activity, call: u64, bytes: usize, start: u64) {
        if self.spans.is_some() {
            self.push(Span(activity, call, bytes, start, self.now()));
        }
    }

    fn push(&mut self, span: Span) {
        let Some(spans) = &mut self.spans else { return };
        let Span(.., end) = span;
        match spans.get_mut(self.most_spans) {
            Some(Span(.., gap_end)) => *gap_end = end,
            None => spans.push(if spans.len() < self.most_spans {
                span
            } else {
                Span(Activity::Gap, 0, 0, end, end)
            }),
        }
    }

    pub fn take_spans(&mut self) -> Option<Vec<Span>> {
        let mut spans = std::mem::take(self.spans.as_mut().filter(|spans| !spans.is_empty())?);
        for Span(.., start, end) in &mut spans {
            [*start, *end] = [*start, *end].map(|time| time.wrapping_add(self.correction));
        }
        Some(spans)
    }
}
