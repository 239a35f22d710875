//! Processes that open one group after another.

use std::net::TcpStream;

use pollster::block_on;
use tungstenite::WebSocket;
use webccl::{Group, Hub, HubSettings};
use webccl_core::wire::handshake::{self, Credentials, LinkId, Purpose, TextSocket};
use webccl_tests::process::{Served, actor, example, repository, run, webccl};
use webccl_tests::runtimes::node;

use crate::launchers::Job;
use crate::processes::shell;

/// Each kind of group follows each kind, many times. See the actor's `groups`.
fn many_groups() -> String {
    format!("groups:{}", "ggee".repeat(8))
}

#[test]
fn ranks_under_webccl_run_open_one_group_after_another() {
    let ended = run(webccl("run -n 3 --").arg(example("actor")).arg(many_groups())).succeeded();
    assert_eq!((ended.stdout.matches(" of 3\n").count(), &*ended.stderr), (3 * 32, ""));
    run(&mut shell(3, "for _ in 1 2 3; do \"$WEBCCL\" bench barrier || exit; done")).succeeded();
}

#[test]
fn ranks_open_one_group_after_another_with_the_hub_inside_rank_0() {
    for size in [1, 3] {
        let job = Job::new();
        let start = |rank| job.start(&many_groups(), &format!("RANK={rank} WORLD_SIZE={size}"));
        for rank in (0..size).map(start).collect::<Vec<_>>() {
            let ended = rank.wait().succeeded();
            assert_eq!((ended.stdout.matches(&format!(" of {size}\n")).count(), &*ended.stderr), (32, ""));
        }
    }
}

#[test]
fn a_rank_that_exits_instead_of_opening_the_next_group_is_named() {
    for quitter in [0, 2] {
        let groups = |rank| if rank == quitter { "groups:g" } else { "groups:gg" };
        let named = format!("rank {quitter} was lost");
        let script = format!("[ $RANK = {quitter} ] && exec \"$0\" groups:g; exec \"$0\" groups:gg");
        run(shell(3, &script).arg(example("actor"))).failed_with(&[&named]);

        let job = Job::new();
        let ranks =
            [0, 1, 2].map(|rank| (rank, job.start(groups(rank), &format!("RANK={rank} WORLD_SIZE=3"))));
        for (rank, process) in ranks {
            match rank {
                _ if rank == quitter => process.wait().succeeded(),
                0 => process.wait().failed_with(&[&named]),
                // It may come only after rank 0 has given up.
                _ => process.wait().failed_with(&["was lost"]),
            };
        }
    }
}

#[test]
fn a_group_can_follow_one_that_failed() {
    let script = "\"$0\" all-reduce:$((RANK + 1)):f32:sum && exit 1; exec \"$0\" loop:1";
    let ended = run(shell(2, script).arg(example("actor"))).succeeded();
    assert_eq!(ended.stdout.matches("working").count(), 2);
}

#[test]
fn a_group_that_is_still_open_takes_no_rank_twice() {
    let mut settings = HubSettings::new(1);
    settings.reopens = true;
    let hub = Hub::start(settings).unwrap();
    let first = block_on(Group::join(&hub.url())).unwrap();
    assert!(block_on(Group::join(&hub.url())).unwrap_err().to_string().ends_with("the group of 1 is full"));
    block_on(first.close()).unwrap();
    block_on(Group::join(&hub.url())).unwrap();
}

#[test]
fn serve_ends_with_its_one_group() {
    let hub = Served::start(&mut webccl("serve --ranks 1"));
    hub.join(0, actor("groups:gg")).wait().failed_with(&["cannot join the hub"]);
    hub.process.wait().succeeded();
}

#[test]
fn javascript_joins_one_group_after_another() {
    let Some(node) = node() else { return };
    let script = "import { join } from './www/pkg/node.js';
        for (let round = 0; round < 10; round++) {
          const [group, sums] = [await join(), Int32Array.of(round)];
          await group.allReduce(sums);
          if (sums[0] !== 3 * round) throw new Error(`${sums} in round ${round}`);
          await group.close();
        }";
    let mut launcher = webccl("run -n 3 --");
    launcher.arg(node.get_program()).args(["--input-type=module", "-e", script]).current_dir(repository());
    run(&mut launcher).succeeded();
}

/// One end of a relayed link, which takes the handshake at its own pace.
struct End(WebSocket<TcpStream>);

impl End {
    fn open(hub: &Hub) -> Self {
        let (address, _) = Credentials::from_url(&hub.url()).unwrap();
        let stream = TcpStream::connect(address.authority()).unwrap();
        stream.set_read_timeout(Some(webccl_tests::process::HANG)).unwrap();
        Self(tungstenite::client(address.socket(), stream).unwrap().0)
    }

    fn say(&mut self, hub: &Hub, from: usize, text: &str) {
        let (_, credentials) = Credentials::from_url(&hub.url()).unwrap();
        let purpose = Purpose::Link(LinkId { epoch: 1, from, to: 1 - from });
        block_on(handshake::dial(self, &credentials, [0; 16], None, purpose)).unwrap();
        block_on(self.send_text(text)).ok();
    }
}

impl TextSocket for End {
    async fn send_text(&mut self, text: &str) -> Result<(), String> {
        self.0.send(text.into()).map_err(|error| error.to_string())
    }

    async fn receive_text(&mut self) -> Result<Vec<u8>, String> {
        Ok(self.0.read().map_err(|error| error.to_string())?.into_data().into())
    }
}

#[test]
fn a_relayed_link_of_one_group_is_never_joined_to_the_next_ones() {
    let mut settings = HubSettings::new(2);
    settings.reopens = true;
    let hub = Hub::start(settings).unwrap();
    let url = hub.url();
    let form = || block_on(async { futures::try_join!(Group::join(&url), Group::join(&url)) }).unwrap();
    let first = form();
    let mut stale = End::open(&hub);
    drop(first);

    let _second = form();
    let [mut sender, mut receiver] = [End::open(&hub), End::open(&hub)];
    receiver.say(&hub, 1, "");
    stale.say(&hub, 0, "old");
    sender.say(&hub, 0, "new");
    assert_eq!(block_on(receiver.receive_text()).unwrap(), b"new");
}
