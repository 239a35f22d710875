//! Makes a test of each Rust sample, named after its page and line, and a list of the shell samples.

use std::fmt::Write;
use std::path::Path;

fn main() {
    println!("cargo::rerun-if-changed=../../README.md\ncargo::rerun-if-changed=../../docs");
    let pages = std::fs::read_dir("../../docs").unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.filter(|path| path.extension().is_some_and(|kind| kind == "md"));
    let (mut tests, mut shell) = (String::new(), Vec::new());
    for path in pages.chain(["../../README.md".into()]) {
        let page = path.file_stem().unwrap().to_str().unwrap().to_lowercase().replace('-', "_");
        let text = std::fs::read_to_string(&path).unwrap();
        let mut lines = (1..).zip(text.lines());
        let mut program = None;
        while let Some((number, fence)) = lines.find(|(_, line)| line.starts_with("```")) {
            let block = lines.by_ref().take_while(|(_, line)| *line != "```");
            let code: String = block.map(|(_, line)| format!("{line}\n")).collect();
            let test = match fence {
                "```sh" => {
                    shell.push(code);
                    continue;
                }
                "```rust" if code.contains("fn main") => {
                    format!("{} #[test] fn runs() {{ main().unwrap() }}", program.insert(code))
                }
                "```rust" if program.is_some() => format!(
                    "{} #[test] fn runs() {{ if webccl::testing::gpu().is_some() {{ main().unwrap() }} }}",
                    spliced(program.as_deref().unwrap(), &code)
                ),
                "```rust" if page == "cuda" => format!(
                    "#[cfg(target_os = \"linux\")] #[test] fn runs() {{ use crate::*; \
                     with_cuda(async |group, (ordinal, address, len, stream)| {{ {code} Ok(()) }}) }}"
                ),
                "```rust" => format!(
                    "#[test] fn runs() {{ use crate::*; with_names(async |Names {{ group, gpu, device, queue, buffer, \
                     first, second, a, b, mut values, mut gradients, mut weights, mut on_host }}| {{ {code} Ok(()) }}) }}"
                ),
                _ => continue,
            };
            writeln!(tests, "#[allow(unused)] mod {page}_line_{number} {{ {test} }}").unwrap();
        }
    }
    writeln!(tests, "#[cfg(unix)] const SHELL: &[&str] = &{shell:?};").unwrap();
    std::fs::write(Path::new(&std::env::var_os("OUT_DIR").unwrap()).join("samples.rs"), tests).unwrap();
}

/// A sample that follows a whole program on its page takes the place of that program's all-reduce.
fn spliced(program: &str, sample: &str) -> String {
    let call = program.lines().find(|line| line.contains(".all_reduce(")).expect("the program has one");
    program.replace(call, sample)
}
