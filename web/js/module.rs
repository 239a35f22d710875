//! Links the WebAssembly module. It has no code, so `www/build` can compile it for speed, which is what makes
//! the link-time optimiser vectorise the kernels, while all else stays compiled for size.

#[cfg(target_arch = "wasm32")]
use webccl_js as _;
