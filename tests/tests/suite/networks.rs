//! Ranks on several machines, behind firewalls and proxies.

use std::path::Path;
use std::process::Command;

use nix::sys::signal::Signal;
use webccl_tests::actor::PAYLOAD;
use webccl_tests::hosts::Hosts;
use webccl_tests::process::{Running, Served, actor, run, webccl};

const OUTBOUND_ONLY: &str = "tcp flags syn / syn,ack";

fn links(rank: Running) -> String {
    rank.wait().succeeded().stdout.lines().last().unwrap().replace("Some", "")
}

#[test]
fn ranks_behind_firewalls_form_a_group_and_show_the_network_nothing() {
    let Some(hosts) = Hosts::new(4) else { return };
    [1, 2].into_iter().for_each(|host| hosts.drop_incoming(host, OUTBOUND_ONLY));
    // The run in plain text shows that the capture would find the payload.
    for (option, insecure) in [("", "0"), ("--insecure", "1")] {
        let capture = tempfile::NamedTempFile::new().unwrap();
        let mut tcpdump = Command::new("tcpdump");
        tcpdump.args("-i switch -Z root --immediate-mode -B 32768 -w".split(' ')).arg(capture.path());
        let mut tcpdump = Running::start(&mut hosts.on(None, &tcpdump));
        tcpdump.line_with("listening");

        let hub =
            Served::start(&mut hosts.on(0, &webccl(&format!("serve --ranks 3 --listen 0.0.0.0:0 {option}"))));
        assert!(hub.url.starts_with(if option.is_empty() {
            "https://10.77.0.1:"
        } else {
            "http://10.77.0.1:"
        }));
        if !option.is_empty() {
            hub.join(0, hosts.on(3, &actor("barrier")))
                .wait()
                .failed_with(&["plain text stays on this machine"]);
        }
        let ranks = [0, 1, 2]
            .map(|rank| hub.join(rank, hosts.on(rank + 1, actor("loop:3").env("WEBCCL_INSECURE", insecure))));
        assert_eq!(ranks.map(links)[0], "links [None, (Relayed), (Network)]");

        tcpdump.signal(Signal::SIGINT);
        tcpdump.wait().succeeded();
        let packets = std::fs::read(capture.path()).unwrap();
        let shows = |secret: &[u8]| packets.windows(secret.len()).any(|window| window == secret);
        assert!(packets.len() > 1 << 20 && !shows(hub.token().as_bytes()));
        assert_eq!(shows(PAYLOAD), !option.is_empty());
    }
}

#[test]
fn ranks_that_join_by_ipv4_ipv6_and_loopback_form_one_group() {
    let Some(hosts) = Hosts::new(2) else { return };
    let hub = Served::start(&mut hosts.on(0, &webccl("serve --ranks 4 --listen [::]:4000")));
    let join = |host, address| {
        let url = format!("{address}:4000/#{}", hub.token());
        Running::start(
            &mut hosts.on(host, actor("loop:2").env("WEBCCL_URL", url).env("WEBCCL_INSECURE", "1")),
        )
    };
    join(1, "http://10.77.0.1").wait().failed_with(&["400 Bad Request"]);
    let places =
        [(0, "http://127.0.0.1"), (0, "http://[::1]"), (1, "https://10.77.0.1"), (1, "https://[fd77::1]")];
    for rank in places.map(|(host, address)| join(host, address)) {
        assert_eq!(links(rank).matches("Network").count(), 2);
    }
}

#[test]
fn rank_0_is_found_by_a_name_whose_first_address_is_dead() {
    let Some(hosts) = Hosts::new(2) else { return };
    let folder = tempfile::tempdir().unwrap();
    let start = |rank: usize, names: &str, variables: &str| {
        let file = folder.path().join(rank.to_string());
        std::fs::write(&file, names).unwrap();
        let script = format!("mount --bind \"$0\" /etc/hosts; {variables} exec \"$1\" loop:2");
        let mut command = Command::new("sh");
        command.args(["-ec", &script]).arg(file).arg(actor("").get_program());
        command.envs([("MASTER_ADDR", "first"), ("WORLD_SIZE", "2"), ("WEBCCL_TOKEN", "shared")]);
        Running::start(&mut hosts.on(rank, command.env("RANK", rank.to_string())))
    };
    let (host, two_addresses) = (start(0, "127.0.1.1 first", ""), "fd77::9 first\n10.77.0.1 first");
    start(1, two_addresses, "WEBCCL_TOKEN=other")
        .wait()
        .failed_with(&["the token is wrong", "set WEBCCL_TOKEN"]);
    let nothing_there = "WEBCCL_URL=https://first:9/#token";
    start(1, two_addresses, nothing_there)
        .wait()
        .failed_with(&["[fd77::9]:9: ", "10.77.0.1:9: Connection refused"]);
    assert_eq!(links(start(1, two_addresses, "")), "links [(Network), None]");
    host.wait().succeeded();
}

#[test]
fn dropped_packets_are_named_and_recovered_from() {
    for is_whole_host in [true, false] {
        let Some(hosts) = Hosts::new(3) else { return };
        let mut serve = webccl("serve --ranks 3 --listen 10.77.0.1:0");
        let hub = Served::start(&mut hosts.on(0, serve.env("WEBCCL_TIMEOUT", "5")));
        let [first, second, mut third] =
            [0, 1, 2].map(|rank| hub.join(rank, hosts.on(rank, &actor("loop:ever? loop:2"))));
        third.line_with("working");
        hosts.drop_incoming(2, if is_whole_host { "" } else { "ip saddr 10.77.0.2" });
        let said = [first, second].map(|rank| rank.wait().succeeded().stdout).concat();
        if is_whole_host {
            assert_eq!(said.matches("rank 2 was lost: it has not answered for 5s").count(), 2, "{said}");
            third.wait().failed_with(&["HubLost"]);
        } else {
            assert_eq!(said.matches("its frames have stopped arriving").count(), 2, "{said}");
            assert_eq!(links(third), "links [(Network), (Relayed), None]");
        }
    }
}

fn make_certificate(folder: &Path, host: &str) {
    let arguments = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=test \
         -addext subjectAltName={host} -addext basicConstraints=CA:FALSE"
    );
    run(Command::new("openssl").args(arguments.split_whitespace()).current_dir(folder)).succeeded();
}

/// A reverse proxy on host 0 that offers `target` at `https://10.77.0.1/team/a/`.
fn proxy(hosts: &Hosts, folder: &Path, target: &str) -> Running {
    make_certificate(folder, "IP:10.77.0.1");
    let settings = format!(
        "daemon off; master_process off; pid pid; error_log stderr notice; events {{}}
         http {{ access_log requests; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
             uwsgi_temp_path .; scgi_temp_path .; server {{ listen 443 ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
             location /team/a/ {{ proxy_pass {target}; proxy_http_version 1.1; proxy_read_timeout 8s;
                 proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade; }} }} }}"
    );
    std::fs::write(folder.join("nginx.conf"), settings).unwrap();
    let mut nginx = Running::start(
        &mut hosts.on(0, Command::new("nginx").args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder)),
    );
    nginx.line_with("getrlimit");
    nginx
}

#[test]
fn a_hub_behind_a_proxy_is_joined_only_by_those_who_trust_its_certificate() {
    let Some(hosts) = Hosts::new(3) else { return };
    [1, 2].into_iter().for_each(|host| hosts.drop_incoming(host, OUTBOUND_ONLY));
    let folder = tempfile::tempdir().unwrap();
    let _proxy = proxy(&hosts, folder.path(), "http://127.0.0.1:4000/");
    let serve = webccl("serve --ranks 2 --listen 127.0.0.1:4000 --public-url https://10.77.0.1/team/a");
    let hub = Served::start(&mut hosts.on(0, &serve));
    assert!(hub.url.starts_with("https://10.77.0.1/team/a/#"));
    hub.join(0, hosts.on(1, &actor("barrier")))
        .wait()
        .failed_with(&["a TLS certificate that this machine does not trust"]);
    let trusting = |rank| {
        hub.join(
            rank,
            hosts.on(
                rank + 1,
                actor("loop:1 sleep:10 loop:1").env("SSL_CERT_FILE", folder.path().join("cert.pem")),
            ),
        )
    };
    assert_eq!([0, 1].map(trusting).map(links)[0], "links [None, (Relayed)]");
    let log = std::fs::read_to_string(folder.path().join("requests")).unwrap();
    assert!(log.contains("GET /team/a/ws") && !log.contains(hub.token()), "{log}");
}

#[test]
fn nobody_can_sit_between_a_rank_and_a_hub_with_its_own_certificate() {
    let Some(hosts) = Hosts::new(2) else { return };
    let [own, other] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    make_certificate(own.path(), "DNS:hub.example");
    let _between = proxy(&hosts, other.path(), "https://10.77.0.1:4000/");
    let serve = webccl("serve --ranks 1 --listen 10.77.0.1:4000 --cert cert.pem --key key.pem");
    let hub = Served::start(hosts.on(0, &serve).current_dir(own.path()));
    let diverted = format!("https://10.77.0.1/team/a/#{}", hub.token());
    run(&mut hosts.on(1, actor("barrier").env("WEBCCL_URL", diverted)))
        .failed_with(&["something in between"]);
    hub.join(0, hosts.on(1, &actor("barrier"))).wait().succeeded();
}
