//! `webccl all-reduce` on small generated files.

use std::fs;

use serde_json::json;
use tempfile::TempDir;
use webccl::{DType, Op, bf16, testing};
use webccl_tests::process::{Ended, ranks, run};
use webccl_tests::reference::{self, hostile_inputs};

type Tensor = (&'static str, DType, Vec<usize>, Vec<u8>);

fn safetensors(tensors: &[Tensor], note: &str) -> Vec<u8> {
    let (mut header, mut data) = (json!({ "__metadata__": { "note": note } }), Vec::new());
    for (name, dtype, shape, bytes) in tensors {
        header[name] = json!({ "dtype": dtype.to_string().to_uppercase(), "shape": shape, "data_offsets": [data.len(), data.len() + bytes.len()] });
        data.extend_from_slice(bytes);
    }
    let header = header.to_string();
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &data].concat()
}

pub fn npy(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!(
        "{:117}\n",
        format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': {shape}, }}")
    );
    [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), data].concat()
}

/// Reduces the files, each over an output that says "old", and returns the outputs.
fn reduce(files: &[Vec<u8>], options: &str) -> (Ended, Vec<Vec<u8>>) {
    let folder = TempDir::new().unwrap();
    let path = |name: &str, rank: usize| folder.path().join(format!("{name}{rank}"));
    for (rank, file) in files.iter().enumerate() {
        fs::write(path("in", rank), file).unwrap();
        fs::write(path("out", rank), "old").unwrap();
    }
    let ended =
        run(ranks(files.len(), &format!("all-reduce in{{rank}} -o out{{rank}} {options}"))
            .current_dir(&folder));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2 * files.len(), "something was left behind");
    (ended, (0..files.len()).map(|rank| fs::read(path("out", rank)).unwrap()).collect())
}

/// The library's mean, except that the sum of two finite floats does not overflow.
fn mean_of_two(dtype: DType, inputs: &[Vec<u8>]) -> Vec<u8> {
    let mut means = reference::reduce(dtype, if dtype == DType::Bool { Op::And } else { Op::Avg }, inputs);
    if let DType::F32 | DType::Bf16 = dtype {
        let size = dtype.size();
        for at in (0..means.len()).step_by(size) {
            let value = |bytes: &[u8]| {
                let mut wide = [0; 4];
                wide[4 - size..].copy_from_slice(&bytes[at..at + size]);
                f32::from_le_bytes(wide)
            };
            if value(&means).is_infinite() {
                let mean = value(&inputs[0]) / 2.0 + value(&inputs[1]) / 2.0;
                let mean = if size == 2 { bf16::from_f32(mean).to_f32() } else { mean };
                means[at..at + size].copy_from_slice(&mean.to_le_bytes()[4 - size..]);
            }
        }
    }
    means
}

#[test]
fn the_mean_of_the_largest_floats_is_that_float() {
    for (size, memory) in [(2, "host"), (3, "gpu"), (7, "host")] {
        if memory == "gpu" && testing::gpu().is_none() {
            continue;
        }
        // Each row is rank 0's element, the other ranks', and their mean.
        let rows = |most: f64, tiny: f64| {
            let (infinity, power) = (f64::INFINITY, 2_f64.powi(most.log2().round() as i32 - 1));
            let same = [-most, most, tiny, -tiny, infinity, -infinity, f64::NAN, 1.5].map(|value| [value; 3]);
            let mixed = [[infinity, -most, infinity], [infinity, -infinity, f64::NAN]];
            let uneven = [power * (1.0 + size as f64 / 8.0), power, power * 1.125];
            [&same[..], &mixed, &[uneven]].concat()
        };
        let file = |column: usize| {
            let tensor = |name, dtype, most, tiny, encode: fn(f64) -> Vec<u8>| -> Tensor {
                let rows = rows(most, tiny);
                (name, dtype, vec![rows.len()], rows.iter().flat_map(|row| encode(row[column])).collect())
            };
            let tensors = [
                tensor("a", DType::Bf16, bf16::MAX.into(), bf16::from_bits(1).into(), |value| {
                    bf16::from_f32(value as f32).to_le_bytes().into()
                }),
                tensor("b", DType::F32, f32::MAX.into(), f32::from_bits(1).into(), |value| {
                    (value as f32).to_le_bytes().into()
                }),
                tensor("c", DType::F64, f64::MAX, f64::from_bits(1), |value| value.to_le_bytes().into()),
            ];
            safetensors(&tensors, "")
        };
        let files: Vec<_> = (0..size).map(|rank| file(rank.min(1))).collect();
        let (ended, outputs) = reduce(&files, &format!("--op avg --memory {memory}"));
        ended.succeeded();
        assert_eq!(outputs, vec![file(2); size], "{size} ranks");
    }
}

#[test]
fn npy_files_from_python_2_are_read() {
    for shape in ["(2L,)", "(1L, 2L)"] {
        let (ended, outputs) = reduce(&vec![npy("|u1", "False", shape, &[1, 2]); 2], "");
        ended.succeeded();
        assert_eq!(outputs, vec![npy("|u1", "False", shape, &[2, 4]); 2]);
    }
}

#[test]
fn checkpoints_are_averaged_by_name_and_keep_their_headers() {
    let kinds = [
        ("weight", DType::F32, 2_200_000),
        ("bias", DType::F32, 10),
        ("half", DType::Bf16, 11),
        ("steps", DType::I64, 0),
        ("mask", DType::Bool, 1),
    ];
    let (mut inputs, mut means) = ([vec![], vec![]], vec![]);
    for (name, dtype, count) in kinds {
        let data = hostile_inputs(dtype, 2, count, 1);
        let tensor = |bytes: &Vec<u8>| (name, dtype, vec![1, bytes.len() / dtype.size()], bytes.clone());
        inputs.iter_mut().zip(&data).for_each(|(input, bytes)| input.push(tensor(bytes)));
        means.push(tensor(&mean_of_two(dtype, &data)));
    }
    for tensors in inputs.iter_mut().chain([&mut means]) {
        tensors.push(("empty", DType::F16, vec![0, 3], vec![]));
    }
    // The second rank's file has its tensors in another order.
    let reversed = |tensors: &[Tensor]| tensors.iter().rev().cloned().collect::<Vec<_>>();
    let files = [safetensors(&inputs[0], "first"), safetensors(&reversed(&inputs[1]), "second")];
    for (memory, place) in [("host", "host"), ("gpu", "device")] {
        if memory == "host" || testing::gpu().is_some() {
            let (ended, outputs) = reduce(&files, &format!("--op avg --memory {memory}"));
            assert!(ended.succeeded().stderr.contains(&format!(
                "2 f32 tensors reduced on the {place}, 1 i64 tensor reduced on the host"
            )));
            assert!(outputs == [safetensors(&means, "first"), safetensors(&reversed(&means), "second")]);
        }
    }
}

#[test]
fn npy_files_may_be_in_fortran_order_or_big_endian() {
    let in_c_order: Vec<i32> = (0..24).collect();
    let in_fortran_order: Vec<i32> = (0..24).map(|at| at % 2 * 12 + at / 2 % 3 * 4 + at / 6).collect();
    let files = |factor: i32| {
        let bytes = |values: &[i32], encode: fn(i32) -> [u8; 4]| {
            values.iter().flat_map(|value| encode(value * factor)).collect::<Vec<_>>()
        };
        vec![
            npy("<i4", "False", "(2, 3, 4)", &bytes(&in_c_order, i32::to_le_bytes)),
            npy("<i4", "True", "(2, 3, 4)", &bytes(&in_fortran_order, i32::to_le_bytes)),
            npy(">i4", "False", "(2, 3, 4)", &bytes(&in_c_order, i32::to_be_bytes)),
            npy(">i4", "True", "(2, 3, 4)", &bytes(&in_fortran_order, i32::to_be_bytes)),
        ]
    };
    let (ended, outputs) = reduce(&files(100), "");
    ended.succeeded();
    assert_eq!(outputs, files(400));
}

#[test]
fn files_that_differ_or_are_damaged_fail_on_every_rank_and_replace_nothing() {
    let file = |name, dtype, shape: &[usize]| {
        safetensors(&[("a", DType::U8, vec![1], vec![0]), (name, dtype, shape.to_vec(), vec![0; 24])], "")
    };
    let good = file("w", DType::F32, &[2, 3]);
    let cases = [
        (file("x", DType::F32, &[2, 3]), "tensor \"x\" is f32 [2, 3] in in1, but missing in rank 0's in0"),
        (file("w", DType::F32, &[3, 2]), "tensor \"w\" is f32 [3, 2] in in1, but f32 [2, 3] in rank 0's in0"),
        (file("w", DType::I32, &[2, 3]), "tensor \"w\" is i32 [2, 3] in in1, but f32 [2, 3] in rank 0's in0"),
        (good[..good.len() - 1].to_vec(), "cannot use in1: it is cut short in tensor \"w\""),
        (good[..20].to_vec(), "cannot use in1: it is cut short in its header"),
        ([&good[..], b"more"].concat(), "cannot use in1: it has 4 bytes after its last tensor"),
        (file("w", DType::F32, &[7]), "cannot use in1: its .safetensors header is damaged"),
        (
            b"version 1 of a pointer to a large file".to_vec(),
            "cannot use in1: it is neither a .safetensors nor a .npy file",
        ),
        (npy("<f4", "False", "(4,)", &[0; 15]), "cannot use in1: it is cut short in tensor \"arr_0\""),
        (npy("<c8", "False", "(1,)", &[0; 8]), "cannot use in1: its array holds '<c8'"),
    ];
    for (bad, cause) in cases {
        let (ended, outputs) = reduce(&[good.clone(), bad], "");
        ended.failed_with(
            &[0, 1]
                .map(|rank| format!("[rank {rank}] webccl: rank 1 failed: {cause}"))
                .each_ref()
                .map(String::as_str),
        );
        assert_eq!(outputs, [b"old"; 2]);
    }
    reduce(&[good.clone(), good], "--op xor")
        .0
        .failed_with(&["tensor \"w\" of in", "xor has no meaning for f32"]);
}

#[cfg(unix)]
#[test]
fn an_output_that_is_a_link_is_written_through_and_keeps_its_mode() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = TempDir::new().unwrap();
    let (real, link) = (folder.path().join("real"), folder.path().join("link"));
    fs::write(&real, npy("|u1", "False", "()", &[3])).unwrap();
    fs::set_permissions(&real, fs::Permissions::from_mode(0o600)).unwrap();
    symlink("real", &link).unwrap();
    assert!(
        run(ranks(2, "all-reduce link -o link").current_dir(&folder))
            .succeeded()
            .stderr
            .contains("put {rank} in the name")
    );
    assert!(link.is_symlink());
    assert_eq!(
        (fs::read(&real).unwrap(), real.metadata().unwrap().permissions().mode() & 0o777),
        (npy("|u1", "False", "()", &[6]), 0o600)
    );
}
