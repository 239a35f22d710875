//! The page and the browser bundle, embedded so that the binary alone can serve tabs.

macro_rules! one_of {
    ($name:expr, $folder:literal: $($file:literal)*) => {
        match $name {
            $($file => Some(include_bytes!(concat!($folder, $file))),)*
            _ => None,
        }
    };
}

/// A file of webccl's own page.
pub fn page(name: &str) -> Option<&'static [u8]> {
    one_of!(name, "../page/":
        "index.html" "icon.svg" "style.css" "main.js" "bench.js" "cards.js" "demo.js" "tensor.js"
        "view/dom.js" "view/invite.js" "view/plot.js" "view/ranks.js" "view/routes.js" "view/status.js"
    )
}

/// A file that `www/build` made: the JavaScript package, and the page's QR encoder.
pub fn bundle(name: &str) -> Option<&'static [u8]> {
    one_of!(name, "../pkg/": "webccl.js" "webccl.wasm" "uqr.js")
}
