//! All-reduce of f32 between a tab and a native rank, beside what the bare browser can do.
//! Name `chromium` or `firefox` after `--` to run only that one.

use std::net::{TcpListener, TcpStream};
use std::process::ExitCode;
use std::time::Duration;

use serde_json::json;
use tungstenite::protocol::Role;
use tungstenite::{Bytes, Message, WebSocket};
use webccl::{Group, Hub, HubSettings, Op, Settings};
use webccl_tests::browser::{Chromium, Firefox, Tab};
use webccl_tests::process::{HANG, repository};
use webccl_tests::targets::{Targets, median};

/// The subjects alternate this often, and the median of each is reported.
const ROUNDS: usize = 7;
const LARGE: usize = 16 << 20;
/// With how often each is done in a round. Nothing was tuned for the second.
const SIZES: [(&str, usize, usize); 2] = [("16 MiB", LARGE, 2), ("5 MB", 5_000_000, 4)];

/// One of the page's `subjects`, its bytes, the bytes in a bare message, and how often it is done in a round.
type Subject = (&'static str, usize, usize, usize);

fn main() -> ExitCode {
    let wants =
        |name| !std::env::args().any(|other| ["chromium", "firefox"].contains(&&*other) && other != name);
    let mut targets = Targets::default();
    if let Some(chromium) = wants("chromium").then(Chromium::find).flatten() {
        report("Chromium", |url| chromium.open(url), Some(&mut targets));
    }
    if let Some(firefox) = wants("firefox").then(Firefox::find).flatten() {
        report("Firefox", |url| firefox.open(url), None);
    }
    targets.exit_code()
}

fn report(name: &str, open: impl Fn(&str) -> Tab, mut targets: Option<&mut Targets>) {
    println!("\n| {name} | webccl, ms | against, ms | ratio | target | |\n|---|--:|--:|--:|--:|---|");
    let mut row = |what: &str, ours: f64, bare: f64, most: Option<f64>| {
        let judged = most.zip(targets.as_deref_mut());
        let verdict =
            judged.map(|(most, targets)| format!("{most:.2}x | {}", targets.judge(ours <= most * bare)));
        println!(
            "| {what} | {ours:.3} | {bare:.3} | {:.2}x | {} |",
            ours / bare,
            verdict.as_deref().unwrap_or("|")
        );
    };

    let session = Session::start(&open, "");
    let [echo, small] = session.times([("echo", 32, 0, 300), ("array", 32, 0, 300)]);
    row("32 B, against a bare round trip", small, echo, Some(1.5));
    for (label, bytes, times) in SIZES {
        let [short, long, array] = session.times([
            ("stream", bytes, 128 << 10, times),
            ("stream", bytes, 512 << 10, times),
            ("array", bytes, 0, times),
        ]);
        let what = format!("{label} array, against a bare two-way stream");
        row(&what, array, short.min(long), (bytes == LARGE).then_some(1.0 / 0.8));
    }

    // By default an emulated adapter's buffers pass through the host kernels, so the WGSL gets rows of its own.
    let forced = Session::start(&open, "&kernels=device");
    for (session, kernels) in [(&session, "by default"), (&forced, "with WGSL kernels")] {
        for (label, bytes, times) in SIZES {
            let [array, gpu, buffer] =
                session.times(["array", "gpu", "buffer"].map(|subject| (subject, bytes, 0, times / 2)));
            let what = format!(
                "{label} GPUBuffer {kernels}, against the array ({array:.1}) plus bare upload, kernel and read-back"
            );
            row(&what, buffer, array + gpu, (bytes == LARGE).then_some(1.2));
        }
        let [wait, buffer] = session.times([("gpu", 32, 0, 2), ("buffer", 32, 0, 10)]);
        row(&format!("32 B GPUBuffer {kernels}, against one bare wait for the GPU"), buffer, wait, None);
    }
    drop(forced);

    let subjects = [("array", 32, 0, 300), ("array", LARGE, 0, 2), ("buffer", 32, 0, 10)];
    let shown = session.times(subjects);
    session.time(("hide", 0, 0, 1));
    // A page's timers are slowed down only once it has been hidden for a while.
    std::thread::sleep(Duration::from_secs(11));
    let hidden = session.times(subjects);
    for (index, what) in ["32 B", "16 MiB array", "32 B GPUBuffer"].into_iter().enumerate() {
        row(&format!("{what} in a hidden tab, against a visible one"), hidden[index], shown[index], None);
    }
}

struct Session {
    group: Group,
    _tab: Tab,
    _hub: Hub,
}

impl Session {
    fn start(open: impl Fn(&str) -> Tab, options: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let query = format!("?bare={}{options}#", listener.local_addr().unwrap().port());
        std::thread::spawn(move || serve_bare(listener.accept().unwrap().0));
        let mut settings = HubSettings::new(2);
        (settings.reserved, settings.page) = (1, Some(repository().join("tests/pages/timing")));
        let hub = Hub::start(settings).unwrap();
        let tab = open(&hub.url().replacen('#', &query, 1));
        let mut settings = Settings::for_url(hub.url());
        (settings.rank, settings.deadline) = (Some(0), Some(HANG));
        Self { group: pollster::block_on(Group::with_settings(settings)).unwrap(), _tab: tab, _hub: hub }
    }

    fn times<const N: usize>(&self, subjects: [Subject; N]) -> [f64; N] {
        let rounds: Vec<_> = (0..ROUNDS).map(|_| subjects.map(|subject| self.time(subject))).collect();
        std::array::from_fn(|index| median(rounds.iter().map(|times| times[index]).collect()))
    }

    /// Milliseconds for one, by the tab's clock.
    fn time(&self, (subject, bytes, piece, times): Subject) -> f64 {
        pollster::block_on(async {
            let order =
                json!({ "subject": subject, "bytes": bytes, "piece": piece, "times": times }).to_string();
            let mut values = vec![1.0_f32; bytes / 4];
            self.group.send(format!("{order:128}").as_bytes(), 1, 0).await.unwrap();
            if ["array", "buffer"].contains(&subject) {
                // The first is a warm-up. Over many calls the sums overflow, which takes no longer.
                for _ in 0..=times {
                    self.group.all_reduce(&mut values, Op::Sum).await.unwrap();
                }
                assert!(values.iter().all(|&value| value == 2_f32.powi(times as i32 + 1)));
            }
            let mut milliseconds = [0.0];
            self.group.receive(&mut milliseconds, 1, 0).await.unwrap();
            milliseconds[0]
        })
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.group.abort("the benchmark is over");
    }
}

/// Echoes bytes. On the text "BYTES PIECE" it sends and receives that many bytes at once.
fn serve_bare(stream: TcpStream) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    // As webccl does for its own sockets on loopback.
    #[cfg(target_os = "linux")]
    socket2::SockRef::from(&stream).set_tcp_congestion(b"reno").ok();
    let mut writer = WebSocket::from_raw_socket(stream.try_clone().ok()?, Role::Server, None);
    let mut reader = tungstenite::accept(stream).ok()?;
    let source = Bytes::from(vec![1; LARGE]);
    loop {
        let order = match reader.read().ok()? {
            Message::Text(order) => order,
            message => {
                writer.send(message).ok()?;
                continue;
            }
        };
        let (bytes, piece) = order.split_once(' ')?;
        let (bytes, piece): (usize, usize) = (bytes.parse().ok()?, piece.parse().ok()?);
        std::thread::scope(|scope| {
            let mut pieces = (0..bytes).step_by(piece).map(|at| source.slice(at..bytes.min(at + piece)));
            let (count, writer) = (pieces.len(), &mut writer);
            scope.spawn(move || pieces.all(|piece| writer.send(Message::Binary(piece)).is_ok()));
            (0..count).try_for_each(|_| reader.read().ok().map(drop))
        })?;
        writer.send(Message::Binary(source.slice(..1))).ok()?;
    }
}
