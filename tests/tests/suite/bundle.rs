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
