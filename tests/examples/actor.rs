fn main() {
    let words: Vec<_> = std::env::args().skip(1).collect();
    if let Err(error) = pollster::block_on(webccl_tests::actor::act(&words)) {
        eprintln!("{}: {error}", error.kind());
        std::process::exit(1);
    }
}
