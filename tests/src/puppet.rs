//! Native ranks that pull the strings of `tests/pages/puppet`, a JavaScript rank that does as rank 0 says.

use std::time::Duration;

use serde_json::{Value, json};
use webccl::{DType, Group, Hub, HubSettings, Op, Rank, ReducedOn, Request, Settings};

use crate::browser::{Chromium, Tab};
use crate::case::Buffers;
use crate::process::{HANG, repository};

/// A group of native ranks and then puppets.
pub struct Stage {
    pub natives: usize,
    pub puppets: usize,
    pub max_segment: u32,
    pub reproducible: bool,
    pub timeout: Duration,
    /// The query of the tabs' address. See `tab.js`.
    pub query: &'static str,
}

impl Stage {
    pub fn new(natives: usize, puppets: usize) -> Self {
        // Several browsers that start at once can starve each other for long.
        Self { natives, puppets, max_segment: u32::MAX, reproducible: false, timeout: HANG, query: "" }
    }

    pub fn hub(&self) -> Hub {
        let mut settings = HubSettings::new(self.natives + self.puppets);
        (settings.reserved, settings.timeout) = (self.natives, self.timeout);
        settings.page = Some(repository().join("tests/pages/puppet"));
        Hub::start(settings).unwrap()
    }

    pub fn page(&self, hub: &Hub) -> String {
        hub.url().replacen('#', &format!("?{}#", self.query), 1)
    }

    /// Runs `rank` on the native ranks, with Chromium tabs as the puppets, and then ends those.
    pub fn with_tabs(&self, rank: impl AsyncFn(Group, &[Tab]) + Sync) {
        let Some(chromium) = Chromium::find() else { return };
        let hub = self.hub();
        let tabs: Vec<_> = (0..self.puppets).map(|_| chromium.open(&self.page(&hub))).collect();
        self.run(&hub, async |settings| {
            let group = Group::with_settings(settings).await.unwrap();
            rank(group.clone(), &tabs).await;
            // Where a test has failed the group on purpose, the puppets take no more orders in it.
            if group.rank() == 0 && end_puppets(&group, self.natives).await.is_ok() {
                group.close().await.unwrap();
            }
        });
    }

    /// Runs `rank` with each native rank's settings.
    pub fn run(&self, hub: &Hub, rank: impl AsyncFn(Settings) + Sync) {
        let run = |number| {
            let mut settings = Settings::for_url(hub.url());
            (settings.rank, settings.kernels) = (Some(number), Some(ReducedOn::Device));
            (settings.preferences.max_segment, settings.deadline) = (self.max_segment, Some(HANG));
            settings.preferences.reproducible = self.reproducible;
            pollster::block_on(rank(settings));
        };
        let (done, is_done) = std::sync::mpsc::channel::<()>();
        std::thread::scope(|scope| {
            for (number, done) in vec![done; self.natives].into_iter().enumerate() {
                scope.spawn(move || (run(number), done));
            }
            // A puppet that never joins would keep the ranks waiting.
            is_done.recv_timeout(4 * HANG).ok();
            hub.exited(self.natives, "no puppet joined".into());
        });
    }
}

/// Ends the ranks from `first` on. A puppet always waits for its next order, so a rank 0 that closed without
/// this would fail the group under ranks that are still at work.
pub async fn end_puppets(group: &Group, first: Rank) -> webccl::Result<()> {
    for puppet in first..group.size() {
        try_send_bytes(group, puppet, json!({ "act": "end" }).to_string().as_bytes()).await?;
    }
    Ok(())
}

async fn try_send_bytes(group: &Group, puppet: Rank, bytes: &[u8]) -> webccl::Result<()> {
    group.send(&[bytes.len() as u32], puppet, 0).await?;
    group.send(bytes, puppet, 0).await.map(drop)
}

pub async fn send_bytes(group: &Group, puppet: Rank, bytes: &[u8]) {
    try_send_bytes(group, puppet, bytes).await.unwrap();
}

pub async fn receive_bytes(group: &Group, puppet: Rank) -> Vec<u8> {
    let mut len = [0_u32];
    group.receive(&mut len, puppet, 0).await.unwrap();
    group.receive(vec![0; len[0] as usize], puppet, 0).start().await.unwrap().0
}

pub async fn receive_text(group: &Group, puppet: Rank) -> String {
    String::from_utf8(receive_bytes(group, puppet).await).unwrap()
}

/// Tells a puppet to do one of its `acts`.
pub async fn tell(group: &Group, puppet: Rank, order: Value) {
    send_bytes(group, puppet, order.to_string().as_bytes()).await;
}

/// Tells a puppet to make a call, on a GPUBuffer or on a typed array.
pub async fn order(
    group: &Group,
    puppet: Rank,
    request: &Request,
    (dtype, op): (DType, Op),
    buffers: &Buffers,
    on_gpu: bool,
) {
    let op = if let Op::ScaledSum(scale) = op { json!({ "scale": scale }) } else { json!(op.to_string()) };
    let options = json!({ "algorithm": request.algorithm, "wire": request.wire, "channels": request.channels, "counts": request.counts, "receiveCounts": request.receive_counts });
    let order = json!({
        "act": "call", "collective": request.collective.to_string(), "dtype": dtype, "size": dtype.size(), "op": op, "root": request.root, "options": options,
        "onGpu": on_gpu, "inPlace": buffers.output.is_none(),
    });
    for bytes in [order.to_string().as_bytes(), &buffers.input].into_iter().chain(buffers.output.as_deref()) {
        send_bytes(group, puppet, bytes).await;
    }
}

/// A puppet's buffers after its call, and where it reduced them.
pub async fn report(group: &Group, puppet: Rank, in_place: bool) -> (Buffers, String) {
    let place = receive_text(group, puppet).await;
    let input = receive_bytes(group, puppet).await;
    (Buffers { input, output: if in_place { None } else { Some(receive_bytes(group, puppet).await) } }, place)
}
