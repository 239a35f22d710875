use std::collections::HashSet;

use naga::back::{hlsl, msl, pipeline_constants, spv};
use naga::valid::{Capabilities, ValidationFlags, Validator};
use strum::VariantArray;
use webccl::{CustomOp, DType, Operator, Wire};
use webccl_core::arithmetic::{Kernel, Shader};
use webccl_tests::reference::operations;

/// Every built-in variant, and a custom one for each type.
pub fn variants() -> HashSet<Shader> {
    let mut variants = HashSet::new();
    for &dtype in DType::VARIANTS {
        let name = match dtype {
            DType::F32 => "f32",
            DType::I8 | DType::I16 | DType::I32 => "i32",
            _ if dtype.size() == 8 => "vec2<u32>",
            _ => "u32",
        };
        let custom = CustomOp::wgsl(
            "max",
            dtype,
            &format!("fn combine(a: {name}, b: {name}) -> {name} {{ return max(a, b); }}"),
        );
        let operators = operations(dtype).into_iter().map(Operator::from).chain([Operator::from(&custom)]);
        for kernel in operators.map(|operator| Kernel::new(dtype, &operator).unwrap()) {
            variants.extend(
                Wire::VARIANTS.iter().filter_map(|&wire| kernel.clone().with_wire(wire).ok()?.shader()),
            );
        }
    }
    assert_eq!(variants.len(), 3 * 6 + 8 * 7 + 3 + 13 + 5 * 3);
    variants
}

#[test]
fn every_variant_is_valid_in_a_browser_and_translates_to_spirv_msl_and_hlsl() {
    for shader in variants() {
        let source = webccl_shaders::source(&shader);
        let module = naga::front::wgsl::parse_str(&source)
            .unwrap_or_else(|error| panic!("{}", error.emit_to_string(&source)));
        let info = Validator::new(ValidationFlags::all(), Capabilities::empty()).validate(&module).unwrap();
        let constants = webccl_shaders::constants(&shader)
            .map(|(name, value)| (name.to_owned(), value))
            .into_iter()
            .collect();
        let (module, info) = pipeline_constants::process_overrides(&module, &info, None, &constants).unwrap();

        assert!(!spv::write_vec(&module, &info, &Default::default(), None).unwrap().is_empty());
        let options = msl::Options { lang_version: (2, 0), ..Default::default() };
        let (_, translated) = msl::write_string(&module, &info, &options, &Default::default()).unwrap();
        assert!(translated.entry_point_names[0].is_ok(), "{shader:?}");
        let (mut text, options, pipeline) = (String::new(), Default::default(), Default::default());
        let translated =
            hlsl::Writer::new(&mut text, &options, &pipeline).write(&module, &info, None).unwrap();
        assert!(translated.entry_point_names[0].is_ok(), "{shader:?}");
    }
}
