use std::process::Command;

use sha2::{Digest, Sha256};
use webccl_tests::process::repository;

#[test]
fn the_committed_bundle_was_built_from_these_sources() {
    let listing = std::fs::read_to_string(repository().join("www/pkg/SOURCES")).unwrap();
    assert!(listing.contains("core/src/lib.rs"));
    for (hash, path) in listing.lines().map(|line| line.split_once("  ").unwrap()) {
        let now = hex::encode(Sha256::digest(std::fs::read(repository().join(path)).unwrap_or_default()));
        assert!(now == hash, "{path} has changed; run www/build");
    }
}

fn file(name: &str) -> Vec<u8> {
    std::fs::read(repository().join("www/pkg").join(name)).unwrap()
}

#[test]
fn a_page_loads_at_most_350_kb_gzipped() {
    let gzipped = |name| {
        let output =
            Command::new("gzip").arg("-9nc").arg(repository().join("www/pkg").join(name)).output().unwrap();
        assert!(output.status.success());
        output.stdout.len()
    };
    let total = gzipped("webccl.js") + gzipped("webccl.wasm");
    assert!(total <= 350_000, "{total} bytes");
}

/// Compiled for size like the rest, they would quietly be scalar.
#[test]
fn the_bundles_kernels_are_vector_code() {
    const F32X4_ADD: [u8; 3] = [0xfd, 0xe4, 0x01];
    assert!(file("webccl.wasm").windows(3).filter(|bytes| *bytes == F32X4_ADD).count() >= 8);
}

#[test]
fn the_package_has_the_workspaces_version() {
    let package: serde_json::Value = serde_json::from_slice(&file("package.json")).unwrap();
    assert_eq!(package["version"], env!("CARGO_PKG_VERSION"));
}
