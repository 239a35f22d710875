//! Headless browsers. Chromium's WebGPU adapter is SwiftShader, and Firefox's is the system's.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;

use tempfile::TempDir;

use crate::process::Running;

pub struct Chromium(pub PathBuf);

pub struct Firefox(PathBuf);

/// A browser with one tab.
pub struct Tab {
    process: Mutex<Running>,
    _profile: TempDir,
}

impl Tab {
    /// Ends the browser, without a word to the page.
    pub fn kill(&self) {
        self.process.lock().unwrap().child.kill().unwrap();
    }
}

/// The program that `variable` names, or the first of `names` on the path. Without one, the test is skipped aloud.
fn find(variable: &str, names: &[&str]) -> Option<PathBuf> {
    let folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    let wanted = std::env::var_os(variable).into_iter().chain(names.iter().map(Into::into));
    let mut paths = wanted.flat_map(|name| folders.iter().map(move |folder| folder.join(&name)));
    let found = paths.find(|path| path.is_file());
    if found.is_none() {
        webccl::testing::skip(&format!("{} was not found; install it or set {variable}", names[0]));
    }
    found
}

impl Chromium {
    pub fn find() -> Option<Self> {
        find("CHROMIUM", &["chromium", "chromium-browser", "google-chrome"]).map(Self)
    }

    pub fn open(&self, url: &str) -> Tab {
        self.open_with(url, |command| command)
    }

    /// Lets `adjust` change or wrap the browser's command.
    pub fn open_with(&self, url: &str, adjust: impl FnOnce(Command) -> Command) -> Tab {
        let profile = TempDir::new().unwrap();
        let mut command = Command::new(&self.0);
        command.args(["--headless", "--enable-unsafe-webgpu", "--no-first-run", "--disable-quic"]);
        command.args(["--disable-background-networking", "--disable-component-update", "--disable-sync"]);
        command.arg("--disable-popup-blocking");
        #[cfg(unix)]
        if nix::unistd::geteuid().is_root() {
            command.arg("--no-sandbox");
        }
        command.arg(format!("--user-data-dir={}", profile.path().display())).arg(url);
        Tab { process: Mutex::new(Running::start(&mut adjust(command))), _profile: profile }
    }
}

/// WebGPU on an emulated adapter, and no traffic but the page's.
const FIREFOX_PREFERENCES: [(&str, &str); 14] = [
    ("dom.webgpu.enabled", "true"),
    ("gfx.webgpu.ignore-blocklist", "true"),
    ("dom.disable_open_during_load", "false"),
    ("browser.aboutwelcome.enabled", "false"),
    ("browser.preonboarding.enabled", "false"),
    ("browser.startup.homepage_override.mstone", "\"ignore\""),
    ("datareporting.policy.dataSubmissionEnabled", "false"),
    ("network.captive-portal-service.enabled", "false"),
    ("network.connectivity-service.enabled", "false"),
    ("network.proxy.type", "0"),
    // No name resolves but localhost.
    ("network.dns.disabled", "true"),
    ("browser.safebrowsing.update.enabled", "false"),
    ("dom.ipc.processPrelaunch.enabled", "false"),
    ("browser.newtab.preload", "false"),
];

impl Firefox {
    pub fn find() -> Option<Self> {
        find("FIREFOX", &["firefox", "firefox-esr"]).map(Self)
    }

    pub fn open(&self, url: &str) -> Tab {
        let profile = TempDir::new().unwrap();
        let lines = FIREFOX_PREFERENCES.map(|(name, value)| format!("user_pref(\"{name}\", {value});\n"));
        std::fs::write(profile.path().join("user.js"), lines.concat()).unwrap();
        let mut command = Command::new(&self.0);
        command.args(["--headless", "--no-remote", "--profile"]).arg(profile.path()).arg(url);
        Tab { process: Mutex::new(Running::start(&mut command)), _profile: profile }
    }
}
