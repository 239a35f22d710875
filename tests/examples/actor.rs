fn main() {
    #[cfg(unix)]
    #[allow(unsafe_code, reason = "a background job inherits an ignored SIGINT")]
    // SAFETY: no handler is installed.
    unsafe { nix::sys::signal::signal(nix::sys::signal::SIGINT, nix::sys::signal::SigHandler::SigDfl) }
        .unwrap();
    let words: Vec<_> = std::env::args().skip(1).collect();
    if let Err(error) = pollster::block_on(webccl_tests::actor::act(&words)) {
        eprintln!("{}: {error}", error.kind());
        std::process::exit(1);
    }
}
