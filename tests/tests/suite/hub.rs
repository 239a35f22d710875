//! Who gets in, and what is served.

use std::io::{Read, Write};
use std::net::TcpStream;

use futures::future::{Either, select};
use pollster::block_on;
use webccl::{Error, Group, Hub, HubSettings, Settings};

fn address(hub: &Hub) -> String {
    hub.local_url().split('/').nth(2).unwrap().into()
}

fn refusal(settings: Settings) -> String {
    let Err(Error::Setup(text)) = block_on(Group::with_settings(settings)) else { panic!("it was let in") };
    text
}

pub fn get(address: &str, path: &str, headers: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    write!(stream, "GET {path} HTTP/1.1\r\n{headers}\r\nConnection: close\r\n\r\n").unwrap();
    let mut response = Vec::new();
    stream.read_to_end(&mut response).unwrap();
    String::from_utf8_lossy(&response).into()
}

#[test]
fn the_group_forms_despite_strays_and_wrong_settings() {
    let hub = Hub::start(HubSettings::new(2)).unwrap();
    let (url, token) =
        hub.url().split_once('#').map(|(url, token)| (url.to_owned(), token.to_owned())).unwrap();
    let _silent = TcpStream::connect(address(&hub)).unwrap();
    TcpStream::connect(address(&hub)).unwrap().write_all(&[0xff; 500]).unwrap();

    assert!(refusal(Settings::for_url(format!("{url}#guess"))).ends_with("the token is wrong"));
    assert!(refusal(Settings::for_url(url)).contains("has no token"));
    let with = |rank, size| {
        let mut settings = Settings::for_url(hub.url());
        (settings.rank, settings.size) = (Some(rank), size);
        assert!(!format!("{settings:?}").contains(&token));
        settings
    };
    assert!(refusal(with(0, Some(3))).ends_with("the group has 2 ranks, but this rank expects 3"));
    assert!(refusal(with(2, None)).ends_with("rank 2 is not in a group of 2"));

    block_on(async {
        let [one, twin] = [(); 2].map(|()| Box::pin(Group::with_settings(with(0, None))));
        let (Either::Left((refused, seated)) | Either::Right((refused, seated))) = select(one, twin).await;
        assert!(refused.unwrap_err().to_string().ends_with("rank 0 has joined already"));
        let url = hub.url();
        let (first, second) = futures::try_join!(seated, Group::join(&url)).unwrap();
        assert!(refusal(Settings::for_url(hub.url())).ends_with("the group of 2 is full"));
        futures::try_join!(first.barrier(), second.barrier()).unwrap();
    });
}

#[test]
fn silence_before_the_group_has_formed_is_noticed_at_both_ends() {
    use webccl_core::membership::{self, HubConfig};
    use webccl_core::{Node, wire::FromHub};
    let mut hub = membership::Hub::new(HubConfig::new(2)).unwrap();
    let mut node = Node::joining(None, std::sync::Arc::new(Default::default));
    hub.join(Default::default()).unwrap();
    node.hear(hub.poll_message().unwrap().1);
    for _ in 0..60 {
        hub.tick();
        node.tick();
    }
    let last = std::iter::from_fn(|| hub.poll_message()).last();
    assert!(matches!(last, Some((_, FromHub::Ended(Error::Dropped(_))))), "{last:?}");
    assert!(matches!(
        node.poll_formed(std::task::Waker::noop()),
        std::task::Poll::Ready(Err(Error::HubLost { .. }))
    ));
}

#[test]
fn plain_text_beyond_loopback_is_refused() {
    let mut settings = HubSettings::new(2);
    settings.public_url = Some("http://hub.example/".into());
    assert!(Hub::start(settings).err().unwrap().to_string().contains("not a loopback address"));
    assert!(refusal(Settings::for_url("http://0.0.0.0:1/#token")).contains("not a loopback address"));
}

#[test]
fn losing_the_hub_fails_the_group() {
    let hub = Hub::start(HubSettings::new(2)).unwrap();
    block_on(async {
        let url = hub.url();
        let (first, _second) = futures::try_join!(Group::join(&url), Group::join(&url)).unwrap();
        drop(hub);
        assert!(matches!(first.barrier().await, Err(Error::HubLost { .. })));
    });
}

#[test]
fn other_sites_are_turned_away() {
    let hub = Hub::start(HubSettings::new(1)).unwrap();
    let host = format!("Host: {}", address(&hub));
    assert!(get(&address(&hub), "/", &host).contains("<title>webccl</title>"));
    assert!(get(&address(&hub), "/webccl/webccl.wasm", &host).contains("content-type: application/wasm"));
    assert!(get(&address(&hub), "/", "Host: rebound.example").starts_with("HTTP/1.1 403"));
    assert!(
        get(&address(&hub), "/ws", &format!("{host}\r\nOrigin: http://other.example"))
            .starts_with("HTTP/1.1 403")
    );
    assert!(
        get(&address(&hub), "/ws", "Host: rebound.example\r\nOrigin: http://rebound.example")
            .starts_with("HTTP/1.1 403")
    );
}

#[test]
fn a_page_folder_needs_the_link_and_gives_away_nothing_hidden_or_outside() {
    let root = tempfile::tempdir().unwrap();
    std::fs::create_dir(root.path().join("page")).unwrap();
    for (name, text) in [
        ("page/index.html", "mine"),
        ("page/a b.js", "script"),
        ("page/.env", "secret"),
        ("outside", "secret"),
    ] {
        std::fs::write(root.path().join(name), text).unwrap();
    }
    #[cfg(unix)]
    std::os::unix::fs::symlink("../outside", root.path().join("page/link")).unwrap();
    let mut settings = HubSettings::new(1);
    settings.page = Some(root.path().join("page"));
    let hub = Hub::start(settings).unwrap();
    let get_with = |path: &str, cookie: &str| {
        get(&address(&hub), path, &format!("Host: {}\r\nCookie: {cookie}", address(&hub)))
    };
    // Even on loopback, the folder is only for those who hold the link.
    let door = get_with("/", "");
    assert!(!door.contains("mine") && get_with("/a%20b.js", "").starts_with("HTTP/1.1 403"));
    let name = &door[door.find("`webccl-").unwrap() + 1..][.."webccl-12345678".len()];
    assert!(get_with("/a%20b.js", &format!("{name}=guess")).starts_with("HTTP/1.1 403"));
    assert!(get_with("/webccl/webccl.js", "").starts_with("HTTP/1.1 200"));

    let cookie = format!("{name}={}", hub.url().rsplit('.').next().unwrap());
    // Other servers on this machine may have set any cookie, one of the same name too.
    assert!(get_with("/", &format!("other=é; junk; {name}=old; {cookie}; last=1")).ends_with("mine"));
    let get = |path: &str| get_with(path, &cookie);
    assert!(get("/").ends_with("mine") && get("/a%20b.js").ends_with("script"));
    for path in
        ["/.env", "/../outside", "/%2e%2e/outside", "/link", &format!("/{}/outside", root.path().display())]
    {
        assert!(get(path).starts_with("HTTP/1.1 404"), "{path}");
    }
}

#[test]
fn the_link_opens_any_page_of_the_folder() {
    let Some(chromium) = webccl_tests::browser::Chromium::find() else { return };
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("more")).unwrap();
    let script =
        "import { join } from '/webccl/webccl.js'; await join(`${location.origin}/${location.hash}`);";
    for (name, text) in [
        ("index.html", ""),
        ("more/other.html", "<script type=module src=/rank.js></script>"),
        ("rank.js", script),
    ] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let mut settings = HubSettings::new(2);
    settings.page = Some(folder.path().into());
    let hub = Hub::start(settings).unwrap();
    let _tab = chromium.open(&hub.url().replace('#', "more/other.html#"));
    let ((sender, joined), url) = (std::sync::mpsc::channel(), hub.url());
    std::thread::spawn(move || sender.send(block_on(Group::join(&url)).map(|group| group.abort("enough"))));
    joined.recv_timeout(webccl_tests::process::HANG).unwrap().unwrap();
}

#[test]
fn a_page_that_other_machines_can_reach_needs_the_token() {
    let folder = tempfile::tempdir().unwrap();
    let script =
        "import { join } from './webccl/webccl.js'; await (await join()).allReduce(Int32Array.of(5));";
    std::fs::write(folder.path().join("index.html"), "<script type=module src=rank.js></script>").unwrap();
    std::fs::write(folder.path().join("rank.js"), script).unwrap();
    let mut settings = HubSettings::new(2);
    (settings.page, settings.public_url) =
        (Some(folder.path().into()), Some("https://hub.example/team/".into()));
    let hub = Hub::start(settings).unwrap();
    let get = |path: &str| get(&address(&hub), path, "Host: hub.example\r\nCookie: webccl=guess");
    assert!(get("/team/").starts_with("HTTP/1.1 200") && !get("/").contains("rank.js"));
    assert!(get("/team/rank.js").starts_with("HTTP/1.1 403") && get("/rank.js").starts_with("HTTP/1.1 403"));

    let Some(chromium) = webccl_tests::browser::Chromium::find() else { return };
    let _tab = chromium.open(&hub.local_url());
    let (sender, sum) = std::sync::mpsc::channel();
    let url = hub.local_url();
    std::thread::spawn(move || {
        let (group, mut values) = (block_on(Group::join(&url)).unwrap(), [1]);
        sender.send(block_on(group.all_reduce(&mut values, webccl::Op::Sum)).map(|_| values))
    });
    assert_eq!(sum.recv_timeout(webccl_tests::process::HANG).unwrap(), Ok([6]));
}
