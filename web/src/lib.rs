//! The driver of a webccl node wherever there is JavaScript. Applications use the `webccl` crate, which picks
//! this on wasm32.

#![cfg(target_arch = "wasm32")]

mod driver;
mod inbox;
mod keeper;
mod links;
mod page;
mod pause;
mod socket;

pub use driver::Driver;
use js_sys::Uint8Array;
pub use keeper::sleep;
pub use page::page_url;

/// Appends the bytes of an array.
pub fn append(array: &Uint8Array, into: &mut Vec<u8>) {
    let (start, len) = (into.len(), array.length() as usize);
    into.reserve(len);
    array.copy_to_uninit(&mut into.spare_capacity_mut()[..len]);
    #[allow(
        unsafe_code,
        reason = "filling the room with zeros first would be one more pass over every byte"
    )]
    // SAFETY: `copy_to_uninit` has written all `len` bytes.
    unsafe {
        into.set_len(start + len)
    };
}
