//! What reaches a running group's ports without the token.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tungstenite::client::IntoClientRequest;
use tungstenite::{Error, WebSocket};
use webccl_tests::process::{Served, actor, binary, run, webccl};

fn socket(address: &str, origin: Option<&str>) -> Result<WebSocket<TcpStream>, u16> {
    let mut request = format!("ws://{address}/ws").into_client_request().unwrap();
    request
        .headers_mut()
        .extend(origin.map(|origin| (tungstenite::http::header::ORIGIN, origin.parse().unwrap())));
    match tungstenite::client(request, TcpStream::connect(address).unwrap()) {
        Ok((socket, _)) => Ok(socket),
        Err(tungstenite::HandshakeError::Failure(Error::Http(response))) => Err(response.status().into()),
        Err(error) => panic!("{error}"),
    }
}

fn is_dropped(stream: &mut TcpStream) -> bool {
    stream.set_read_timeout(Some(std::time::Duration::from_secs(25))).unwrap();
    stream
        .read_to_end(&mut Vec::new())
        .err()
        .is_none_or(|error| error.kind() == std::io::ErrorKind::ConnectionReset)
}

#[test]
fn strangers_are_turned_away_while_the_group_goes_on() {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most.min(10_000), most).unwrap();
    let mut serve = Command::new("sh");
    serve.args([
        "-c",
        "ulimit -n 256; exec \"$0\" serve --ranks 2 --allow-origin http://localhost:5173",
        &binary(),
    ]);
    let hub = Served::start(&mut serve);
    let address = hub.url.split('/').nth(2).unwrap();
    let _early = TcpStream::connect(address).unwrap();
    TcpStream::connect(address).unwrap().write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
    let [mut member, _other] = [0, 1].map(|rank| hub.join(rank, actor("train")));
    member.line_with("[0, 1]");

    run(actor("train").env("WEBCCL_URL", format!("http://{address}/#guess")))
        .failed_with(&["the token is wrong"]);
    assert_eq!(socket(address, Some("http://other.example")).err(), Some(403));
    let mut newer = socket(address, Some("http://localhost:5173")).unwrap();
    newer
        .send(serde_json::json!({"Knock": {"version": 999, "nonce": vec![0; 16]}}).to_string().into())
        .unwrap();
    assert!(newer.read().unwrap().to_text().unwrap().contains("not version 999"));
    let mut oversized = socket(address, None).unwrap().into_inner();
    oversized.write_all(&[0x81, 0xff, 0, 0, 1, 0, 0, 0, 0, 0, 1, 2, 3, 4]).unwrap();
    assert!(is_dropped(&mut oversized));

    let mut idle: Vec<_> = (0..1000).map(|_| TcpStream::connect(address).unwrap()).collect();
    let _newcomer = hub.join(0, actor("train"));
    assert!(member.line_with("contributors").ends_with("[0, 1, 2]"));
    assert!(idle[..800].iter_mut().all(is_dropped));
}

#[test]
fn a_ranks_port_takes_no_socket_from_a_stranger_and_no_log_has_the_token() {
    let hub = Served::start(webccl("serve --ranks 2").env("WEBCCL_LOG", "trace"));
    let mut logging = webccl("bench all-reduce --bytes 32");
    logging.env("WEBCCL_LOG", "trace");
    let [mut first, second] = [hub.join(0, logging), hub.join(1, actor("sleep:600"))];
    let listener = first.line_with("ws://");
    assert_eq!(socket(listener.split('/').nth(2).unwrap(), Some("http://other.example")).err(), Some(403));
    drop(second);
    let token = hub.token().to_owned();
    for process in [first, hub.process] {
        assert!(!process.wait().failed_with(&["TRACE", "rank 1 was lost"]).stderr.contains(&token));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_browser_gets_a_ticket_that_works_once() {
    use std::os::unix::fs::PermissionsExt;
    let folder = tempfile::tempdir().unwrap();
    let (opener, seen) = (folder.path().join("xdg-open"), folder.path().join("seen"));
    std::fs::write(&opener, format!("#!/bin/sh\necho \"$@\" >'{}'", seen.display())).unwrap();
    std::fs::set_permissions(&opener, PermissionsExt::from_mode(0o700)).unwrap();
    nix::unistd::mkfifo(&seen, nix::sys::stat::Mode::S_IRWXU).unwrap();
    let hub = Served::start(webccl("serve --ranks 1 --open").env("PATH", folder.path()));
    let url = webccl_tests::process::Running::start(Command::new("cat").arg(seen)).line_with("http://");
    assert!(!url.contains(hub.token()));

    let (address, query) = url["http://".len()..].split_once('/').unwrap();
    let get = || crate::hub::get(address, &format!("/{query}"), &format!("Host: {address}"));
    assert!(get().contains(&format!("location: ./#{}", hub.token())));
    assert!(get().starts_with("HTTP/1.1 403"));
}
