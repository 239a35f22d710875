//! Headless Chromium, whose WebGPU adapter is SwiftShader.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;

use tempfile::TempDir;

use crate::process::Running;

pub struct Chromium(PathBuf);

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

impl Chromium {
    /// The browser that `CHROMIUM` names, or one on the path. Without one, the test is skipped aloud.
    pub fn find() -> Option<Self> {
        let names = std::env::var_os("CHROMIUM")
            .into_iter()
            .chain(["chromium", "chromium-browser", "google-chrome"].map(Into::into));
        let found = names.into_iter().find(|name| {
            Command::new(name).arg("--version").output().is_ok_and(|output| output.status.success())
        });
        if found.is_none() {
            webccl::testing::skip("Chromium was not found; install it or set CHROMIUM");
        }
        found.map(|name| Self(name.into()))
    }

    pub fn open(&self, url: &str) -> Tab {
        let profile = TempDir::new().unwrap();
        let mut command = Command::new(&self.0);
        command.args(["--headless", "--enable-unsafe-webgpu", "--no-first-run", "--disable-quic"]);
        command.args(["--disable-background-networking", "--disable-component-update", "--disable-sync"]);
        #[cfg(unix)]
        if nix::unistd::geteuid().is_root() {
            command.arg("--no-sandbox");
        }
        command.arg(format!("--user-data-dir={}", profile.path().display())).arg(url);
        Tab { process: Mutex::new(Running::start(&mut command)), _profile: profile }
    }
}
