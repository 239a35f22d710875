//! The page and the browser bundle, embedded so that the binary alone can serve tabs.

/// A file of webccl's own page.
pub fn page(name: &str) -> Option<&'static [u8]> {
    Some(match name {
        "index.html" => include_bytes!("../page/index.html"),
        "demo.js" => include_bytes!("../page/demo.js"),
        _ => return None,
    })
}

/// A file of the JavaScript package, as `www/build` made it.
pub fn bundle(name: &str) -> Option<&'static [u8]> {
    Some(match name {
        "webccl.js" => include_bytes!("../pkg/webccl.js"),
        "stages.js" => include_bytes!("../pkg/stages.js"),
        "bindings.js" => include_bytes!("../pkg/bindings.js"),
        "bindings_bg.wasm" => include_bytes!("../pkg/bindings_bg.wasm"),
        _ => return None,
    })
}
