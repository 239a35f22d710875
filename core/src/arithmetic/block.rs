//! The unit in which host kernels read and write elements.

use bytemuck::{Pod, Zeroable};

/// Elements that a kernel handles at a time: few enough to stay in registers.
pub const BLOCK: usize = 32;

/// Payloads arrive unaligned, so blocks are moved as bytes.
#[inline(always)]
pub fn read<T: Pod>(bytes: &[u8], block: usize) -> [T; BLOCK] {
    let size = size_of::<[T; BLOCK]>();
    let mut values = <[T; BLOCK]>::zeroed();
    bytemuck::bytes_of_mut(&mut values).copy_from_slice(&bytes[block * size..][..size]);
    values
}

#[inline(always)]
pub fn write<T: Pod>(values: &[T; BLOCK], bytes: &mut [u8]) {
    bytes.copy_from_slice(bytemuck::bytes_of(values));
}
