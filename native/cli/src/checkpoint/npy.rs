use std::fs::File;
use std::io::Seek;

use anyhow::{Context, Result};
use npyz::{Endianness, NpyHeader, Order, TypeChar};

use super::file::{Entry, Layout};

pub const MAGIC: &[u8] = b"\x93NUMPY";

/// The name of a file's one tensor, as numpy gives it in an archive.
const NAME: &str = "arr_0";

pub fn layout(file: &mut File) -> Result<Layout> {
    let header = NpyHeader::from_reader(&mut *file).context("its .npy header is damaged or cut short")?;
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
