//! Writes the ranks' spans in the JSON trace format that Perfetto opens. Each rank is a process, and each
//! kind of activity has a track, or several where its spans overlap.

use std::collections::BTreeMap;
use std::fmt::{Display, Write as _};
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;

use serde_json::{Value, json};
use webccl_core::wire::{Activity, Member, Span};

use crate::Rank;

/// Perfetto in a browser cannot hold much more.
const MOST_BYTES: u64 = 1 << 30;

/// Spans that overlap on one track beyond this are left out.
const MOST_ROWS: usize = 32;

/// Follows each batch, and is overwritten by the next, so that the file is whole even after a kill.
const END: &str = "\n]\n";

pub struct Trace {
    file: File,
    /// On the hub's clock.
    origin: u64,
    ranks: BTreeMap<usize, Rank>,
    /// For a member and a track: each row's thread id, and the end of its last span.
    tracks: BTreeMap<(usize, Track), Vec<(usize, u64)>>,
    rows: usize,
}

/// In the order in which they are shown.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Track {
    Calls,
    Waits,
    Downloads,
    Kernels,
    Uploads,
    Link(Rank),
}

impl Track {
    fn title(self) -> (usize, String) {
        match self {
            Self::Calls => (0, "calls".into()),
            Self::Waits => (1, "waits".into()),
            Self::Downloads => (2, "downloads".into()),
            Self::Kernels => (3, "kernels".into()),
            Self::Uploads => (4, "uploads".into()),
            Self::Link(from) => (5, format!("link from rank {from}")),
        }
    }
}

/// A span's track, category and name.
fn describe(activity: Activity) -> (Track, &'static str, String) {
    match activity {
        Activity::Call(signature) => (Track::Calls, "call", signature.to_string()),
        Activity::Gap => (Track::Calls, "gap", "too busy to trace".into()),
        Activity::Wait(rank) => (Track::Waits, "wait", format!("waits for rank {rank}")),
        Activity::Download => (Track::Downloads, "download", "download".into()),
        Activity::HostKernel => (Track::Kernels, "kernel", "host kernel".into()),
        Activity::DeviceKernel => (Track::Kernels, "kernel", "GPU kernel".into()),
        Activity::Upload => (Track::Uploads, "upload", "upload".into()),
        Activity::Transfer(from) => (Track::Link(from), "transfer", format!("transfer from rank {from}")),
    }
}

impl Trace {
    pub fn create(path: &Path, origin: u64) -> io::Result<Self> {
        let mut file = File::create(path)?;
        let first = json!({ "ph": "M", "name": "webccl", "pid": 0, "args": { "version": env!("CARGO_PKG_VERSION") } });
        write!(file, "[\n{first}{END}")?;
        Ok(Self { file, origin, ranks: BTreeMap::new(), tracks: BTreeMap::new(), rows: 0 })
    }

    pub fn append(&mut self, rank: Rank, member: &Member, spans: Vec<Span>) -> io::Result<()> {
        let (mut text, pid) = (String::new(), member.id.wrapping_add(1));
        let mut push = |event: &dyn Display| write!(text, ",\n{event}").expect("a string takes any text");
        let label = |name: &str, tid: usize, args: Value| json!({ "ph": "M", "name": name, "pid": pid, "tid": tid, "args": args });
        if self.ranks.insert(member.id, rank) != Some(rank) {
            push(&label("process_name", 0, json!({ "name": format!("rank {rank} ({})", member.name) })));
            push(&label("process_sort_index", 0, json!({ "sort_index": rank })));
        }
        for Span(activity, call, bytes, start, end) in spans {
            let (track, category, name) = describe(activity);
            let rows = self.tracks.entry((member.id, track)).or_default();
            // A link carries one frame at a time, so a frame's own time starts when the one before has come.
            let is_free = |&(_, last): &(usize, u64)| last <= start || matches!(track, Track::Link(_));
            let row = rows.iter().position(is_free).unwrap_or(rows.len());
            if row == MOST_ROWS {
                continue;
            } else if row == rows.len() {
                self.rows += 1;
                // Perfetto takes a thread whose id is some process's for that process's main thread.
                let (tid, (order, title)) = (1_000_000 + self.rows, track.title());
                rows.push((tid, self.origin));
                push(&label("thread_name", tid, json!({ "name": title })));
                push(&label("thread_sort_index", tid, json!({ "sort_index": order })));
            }
            let (tid, last) = &mut rows[row];
            let start = start.max(*last);
            *last = end.max(start);
            let [ts, dur] = [start - self.origin, *last - start].map(|nanoseconds| nanoseconds as f64 / 1e3);
            // No name needs escaping, and this is several times as fast as building a value.
            let span = format_args!(
                r#""cat":"{category}","name":"{name}","pid":{pid},"tid":{tid},"ts":{ts},"dur":{dur}"#
            );
            push(&format_args!(r#"{{"ph":"X",{span},"args":{{"call":{call},"bytes":{bytes}}}}}"#));
        }
        if self.file.seek(SeekFrom::End(-(END.len() as i64)))? > MOST_BYTES {
            return Err(io::Error::other("it has reached 1 GiB"));
        }
        self.file.write_all((text + END).as_bytes())
    }
}
