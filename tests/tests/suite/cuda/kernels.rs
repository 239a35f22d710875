//! The printer, and NVIDIA's compilers on what it prints.

use std::path::Path;
use std::process::Command;

use webccl::cuda::CudaError;
use webccl::cuda::kernel::{Nvrtc, Source, Target};
use webccl::{CustomOp, DType, Error, Replicas, testing};
use webccl_core::arithmetic::Kernel;
use webccl_tests::case::{Placed, assert_same};
use webccl_tests::cuda::{Double, compilers};
use webccl_tests::process::run;
use webccl_tests::reference::hostile_inputs;

use super::Guarded;
use crate::arithmetic::on_device;

/// What the printer takes, in the corners where C++ and WGSL differ, under names that C++ has taken.
const CORNERS: &str = "
    struct FUNCTION { int: i32, float: array<vec2<u32>, 3> }
    const TABLE = array(3, -5, 7);
    override DOUBLED: u32 = 2u * RAW_SIZE;
    var<private> threadIdx = vec2(1u, 2u);
    fn größe(x: ptr<function, FUNCTION>, by: u32) -> u32 {
        (*x).float[by % 3u].y += by;
        threadIdx = threadIdx.yx + by;
        return threadIdx.x;
    }
    fn combine(a: i32, b: i32) -> i32 {
        var s = FUNCTION(a / b + a % b - abs(b) * -a, array<vec2<u32>, 3>());
        let shifted = vec3(vec2(a << u32(b), a >> u32(b)), firstLeadingBit(a) + countLeadingZeros(b));
        for (var i = 0u; i < DOUBLED; i++) {
            var fresh: u32;
            if i == 1u { continue; } else if i == 6u && a > b { break; }
            fresh += größe(&s, u32(b) / u32(a)) - größe(&s, u32(b) % u32(a) + i);
            s.int ^= i32(fresh) + TABLE[i % 3u];
        }
        let chosen = select(shifted, ~shifted, shifted < vec3(b));
        let float = max(abs(f32(a >> 20u)), 0.5) - min(-f32(b >> 20u), 3.0) * 2.0;
        return s.int + i32(s.float[1].y) + chosen.x + chosen.y + chosen.z + clamp(a, -9, 9) + countOneBits(b)
            + i32(any(chosen > vec3(0)) != !bool(a)) + bitcast<i32>(float + 5000.0);
    }";

#[allow(unsafe_code)]
fn load(nvrtc: &Path) -> Nvrtc {
    // SAFETY: it is the NVRTC that `scripts/cuda-tools` installed.
    unsafe { Nvrtc::load(nvrtc) }.unwrap()
}

fn print(dtype: DType, wgsl: &str) -> Result<Source, CudaError> {
    let kernel = Kernel::new(dtype, &(&CustomOp::wgsl("custom", dtype, wgsl)).into()).unwrap();
    Source::print(&kernel.shader().unwrap())
}

fn check_every_variant_compiles(architecture: i32) {
    let Some((nvrtc, ptxas)) = compilers() else { return };
    let (nvrtc, folder) = (load(&nvrtc), tempfile::tempdir().unwrap());
    let mut sources: Vec<_> =
        crate::shaders::variants().iter().map(|shader| Source::print(shader).unwrap()).collect();
    sources.push(print(DType::I32, CORNERS).unwrap());
    for source in &sources {
        let ptx = nvrtc.compile(source, Target::Ptx(architecture)).unwrap();
        let ptx = std::str::from_utf8(&ptx).unwrap().trim_end_matches('\0');
        // The host cannot show these: each would change a result's bits on a GPU only.
        for inexact in ["fma.", "mad.f32", ".ftz", ".approx", "add.f32", "mul.f32"] {
            assert!(!ptx.contains(inexact), "{inexact} in {:?}", source.defines);
        }
        std::fs::write(folder.path().join("kernel.ptx"), ptx).unwrap();
        let arguments = ["--warning-as-error", &format!("--gpu-name=sm_{architecture}"), "kernel.ptx"];
        run(Command::new(&ptxas).args(arguments).current_dir(&folder)).succeeded();
    }
    assert!(nvrtc.compile(&sources[0], Target::Cubin(architecture)).unwrap().starts_with(b"\x7fELF"));
}

#[test]
fn every_variant_compiles_for_sm_75() {
    check_every_variant_compiles(75);
}

#[test]
fn every_variant_compiles_for_sm_90() {
    check_every_variant_compiles(90);
}

#[test]
fn nvrtc_makes_ptx_for_a_newer_device_and_reports_its_errors() {
    let Some((nvrtc, _)) = compilers() else { return };
    let nvrtc = load(&nvrtc);
    assert_eq!(
        [86, 120, 30].map(|device| nvrtc.target(device)),
        [Some(Target::Cubin(86)), Some(Target::Ptx(90)), None]
    );
    let broken = Source { text: "int x = missing;".into(), defines: vec![], threads: 1 };
    assert!(
        nvrtc.compile(&broken, Target::Ptx(75)).unwrap_err().to_string().contains("\"missing\" is undefined")
    );
}

#[test]
fn a_custom_operation_gives_the_same_bits_as_on_wgpu() {
    let Some((_, gpu)) = Double::load().zip(testing::gpu()) else { return };
    let largest = "fn combine(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return max(a, b.yx); }";
    on_device(1, async |group| {
        for (dtype, wgsl) in [(DType::I32, CORNERS), (DType::U64, largest)] {
            let (op, inputs) = (CustomOp::wgsl("custom", dtype, wgsl), hostile_inputs(dtype, 2, 5000, 4));
            let sources = || Replicas(inputs.iter().map(|input| webccl::Untyped(dtype, input)).collect());
            let mut expected = Placed::new(&inputs[0], dtype, Some(&gpu), 0);
            group.reduce_local(sources(), expected.buffer(), &op).await.unwrap();
            let got = Guarded::new(&group, 0, dtype, &inputs[0], 0).await;
            group.reduce_local(sources(), got.buffer(), &op).await.unwrap();
            assert_same(&got.read(&group).await, &expected.into_bytes(&group).await, dtype);
        }
    });
}

#[test]
fn what_cannot_be_printed_is_an_error_that_names_it() {
    for (globals, body, named) in [
        ("", "return sin(a);", "`sin`"),
        ("", "return a % b;", "the remainder of floats"),
        ("", "return f32(i32(a));", "a conversion from a float to an integer"),
        ("", "return (mat2x2(a, b, b, a) * vec2(a)).x;", "`matrix`"),
        ("", "switch bitcast<u32>(a) { case 1u: { return a; } default: { return b; } }", "`switch`"),
        ("var<workgroup> last: f32;", "last = a; return b;", "a variable in `workgroup`"),
        ("@group(0) @binding(1) var<storage> more: f32;", "return more;", "a variable in `storage`"),
        ("", "return c;", "no definition in scope for identifier: `c`"),
    ] {
        let printed = print(DType::F32, &format!("{globals} fn combine(a: f32, b: f32) -> f32 {{ {body} }}"));
        assert!(
            printed.as_ref().is_err_and(|error| error.to_string().contains(named)),
            "{body}: {:?}",
            printed.err()
        );
    }

    let Some(_) = Double::load() else { return };
    let closure = CustomOp::host("hypotenuse", f32::hypot);
    let both = closure.clone().with_wgsl("fn combine(a: f32, b: f32) -> f32 { return length(vec2(a, b)); }");
    on_device(1, async |group| {
        let target = Guarded::new(&group, 0, DType::F32, &[0; 4], 0).await;
        let call = |op| group.reduce_local(Replicas(vec![&[3_f32], &[4_f32]]), target.buffer(), op);
        call(&closure).await.unwrap();
        assert_eq!(target.read(&group).await, 5_f32.to_le_bytes());
        let error = call(&both).await.unwrap_err();
        assert!(matches!(&error, Error::RankFailed { cause, .. } if cause.contains("`length`")), "{error}");
    });
}
