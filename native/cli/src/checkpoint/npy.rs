use std::fs::File;
use std::io::{self, Read, Seek};

use anyhow::{Context, Result};
use npyz::{Endianness, NpyHeader, Order, TypeChar};

use super::file::{Entry, Layout};

pub const MAGIC: &[u8] = b"\x93NUMPY";

/// The name of a file's one tensor, as numpy gives it in an archive.
const NAME: &str = "arr_0";

pub fn layout(file: &mut File) -> Result<Layout> {
    let header = read_header(file).context("its .npy header is damaged or cut short")?;
    let unsupported = || format!("its array holds {}, which webccl cannot reduce", header.dtype().descr());
    let npyz::DType::Plain(element) = header.dtype() else { anyhow::bail!(unsupported()) };
    let name = match (element.type_char(), element.size_field().saturating_mul(8)) {
        (TypeChar::Bool, _) => "bool".into(),
        (TypeChar::Float, bits) => format!("f{bits}"),
        (TypeChar::Int, bits) => format!("i{bits}"),
        (TypeChar::Uint, bits) => format!("u{bits}"),
        _ => String::new(),
    };
    let dtype: webccl::DType = name.parse().ok().with_context(unsupported)?;

    let (header_len, shape) = (file.stream_position()?, header.shape().to_vec());
    let len = shape.iter().try_fold(dtype.size() as u64, |len, &axis| len.checked_mul(axis));
    let end =
        len.and_then(|len| len.checked_add(header_len)).context("its array's shape is impossibly large")?;
    let entry = Entry { dtype, shape, bytes: header_len..end };
    Ok(Layout {
        extension: "npy",
        header_len,
        big_endian: (element.endianness() == Endianness::Big).then_some(dtype.size()),
        fortran: (header.order() == Order::Fortran).then(|| entry.clone()),
        entries: [(NAME.into(), entry)].into(),
    })
}

/// Leaves the file at the end of the header.
fn read_header(file: &mut File) -> io::Result<NpyHeader> {
    // After the magic come the version's two bytes, and the text's length in two bytes or, from version 2, four.
    let mut bytes = vec![0; MAGIC.len() + 2];
    file.read_exact(&mut bytes)?;
    let (mut len, len_size) = ([0; 4], if bytes[MAGIC.len()] == 1 { 2 } else { 4 });
    file.read_exact(&mut len[..len_size])?;
    bytes.extend_from_slice(&len[..len_size]);
    let start = bytes.len();
    file.take(u32::from_le_bytes(len).into()).read_to_end(&mut bytes)?;
    // Python 2 wrote its long integers like `2L`.
    for at in start + 1..bytes.len() {
        if bytes[at] == b'L' && bytes[at - 1].is_ascii_digit() {
            bytes[at] = b' ';
        }
    }
    NpyHeader::from_reader(&bytes[..])
}

/// Transposes an array in C order of this shape, whose elements have `size` bytes.
pub fn reverse_axes<'a>(bytes: &[u8], shape: impl Iterator<Item = &'a u64>, size: usize) -> Vec<u8> {
    let mut result = Vec::with_capacity(bytes.len());
    if bytes.is_empty() {
        return result;
    }
    // Each axis as its length, its stride and the current index; the one that will vary fastest first.
    let (mut axes, mut stride) = (Vec::new(), bytes.len());
    for &len in shape {
        stride /= len as usize;
        axes.push((len as usize, stride, 0));
    }
    let mut offset = 0;
    while result.len() < bytes.len() {
        result.extend_from_slice(&bytes[offset..offset + size]);
        for (len, stride, index) in &mut axes {
            (*index, offset) = (*index + 1, offset + *stride);
            if index < len {
                break;
            }
            (*index, offset) = (0, offset - *len * *stride);
        }
    }
    result
}
