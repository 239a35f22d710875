//! Several machines on this one: network namespaces around a switch of their own, with no way out.

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::process::run;

/// Host `n` has the addresses 10.77.0.`n+1` and fd77::`n+1`.
pub struct Hosts {
    name: String,
    count: usize,
}

impl Hosts {
    /// Without the rights or the tools, the test is skipped aloud.
    pub fn new(count: usize) -> Option<Self> {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let name = format!("webccl-{}-{}", std::process::id(), MADE.fetch_add(1, Ordering::Relaxed));
        let made = Command::new("ip").args(["netns", "add", &name]).output();
        if !made.is_ok_and(|output| output.status.success()) {
            webccl::testing::skip("network namespaces need Linux, iproute2 and root");
            return None;
        }
        let hosts = Self { name, count };
        let name = &hosts.name;
        let mut script = format!("ip -n {name} link add switch up type bridge");
        for host in 0..count {
            let (ip, number) = (format!("ip -n {name}-{host}"), host + 1);
            script += &format!(
                "; ip netns add {name}-{host}; {ip} link set lo up
                 ip -n {name} link add port{host} master switch up type veth peer name eth0 netns {name}-{host}
                 {ip} address add 10.77.0.{number}/24 dev eth0; {ip} address add fd77::{number}/64 dev eth0 nodad
                 {ip} link set eth0 up"
            );
        }
        run(Command::new("sh").args(["-ec", &script])).succeeded();
        Some(hosts)
    }

    /// The same command on a host, or with `None`, at the switch.
    pub fn on(&self, host: impl Into<Option<usize>>, command: &Command) -> Command {
        let mut inside = Command::new("ip");
        let suffix = host.into().map(|host| format!("-{host}")).unwrap_or_default();
        inside.args(["netns", "exec", &(self.name.clone() + &suffix)]).arg(command.get_program());
        inside
            .args(command.get_args())
            .envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        inside
    }

    pub fn shell(&self, host: impl Into<Option<usize>>, script: &str) {
        run(&mut self.on(host, Command::new("sh").args(["-ec", script]))).succeeded();
    }

    /// Silently drops the packets for a host that match an nftables expression.
    pub fn drop_incoming(&self, host: usize, matching: &str) {
        let chain = format!("chain input {{ type filter hook input priority 0; iif eth0 {matching} drop; }}");
        self.shell(host, &format!("nft 'table inet wall {{ {chain}; }}'"));
    }
}

impl Drop for Hosts {
    fn drop(&mut self) {
        for name in (0..self.count).map(|host| format!("{}-{host}", self.name)).chain([self.name.clone()]) {
            Command::new("ip").args(["netns", "delete", &name]).output().ok();
        }
    }
}
