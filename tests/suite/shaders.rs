use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use weft_llm::KvType;
use weft_llm::internals::gpu::Capabilities;
use weft_llm::internals::gpu::layout::Layout;
use weft_llm::internals::gpu::recipe::{PlanKey, Recipe};
use weft_llm::internals::gpu::shader::{FILES, Shader};
use weft_llm::internals::graph::StateConfig;
use weft_llm::internals::models::{self, synth};

/// Every variant that the op table or a preset uses, at every row bucket and subgroup width.
fn variants() -> BTreeMap<String, Shader> {
    let mut shaders = vec![Shader { kernel: "copy", settings: serde_json::json!({}) }];
    let mut collect = |layout: &Layout, key| {
        shaders.extend(Recipe::new(layout, key, true).dispatches.into_iter().map(|dispatch| dispatch.shader));
    };
    let devices =
        [1, 4, 8, 16, 32, 64, 128].map(|subgroup_width| Capabilities { subgroup_width, ..Capabilities::BASELINE });
    for trial in weft_llm::internals::check::cases().iter().map(|case| (case.trial)().unwrap()) {
        for layout in devices.map(|device| trial.layout(device).unwrap()) {
            for (batch, draws) in &trial.steps {
                collect(&layout, PlanKey::of(batch, batch.outputs.len(), !draws.is_empty()));
            }
        }
    }
    let presets = synth::PRESETS
        .iter()
        .map(|preset| preset.container(Some(if preset.name == "gemma4-e2b" { 10 } else { 4 }), None).unwrap());
    let models = presets.chain(
        ["bert", "deepseek4", "hy_v4", "kimi-linear", "lfm2", "qwen4exp", "rwkv7"].map(crate::support::container),
    );
    let projector = synth::preset("qwen3-vl-2b").unwrap().projector(Some(1)).unwrap();
    let encoder = models::vision::build(&projector).unwrap().graph;
    for (graph, raw) in models.map(|model| (models::build(&model).unwrap().graph, false)).chain([(encoder, true)]) {
        for device in devices {
            let layout = Layout::new(
                graph.clone(),
                device,
                StateConfig { kv: KvType::F16, pages: 64, ring_pages: 29, slots: 1, state_slots: 4 },
            )
            .unwrap();
            [1, 16, 32, 512]
                .into_iter()
                .for_each(|rows| collect(&layout, PlanKey { raw, ..PlanKey::new(rows, 1, true) }));
        }
    }
    shaders.into_iter().map(|shader| (format!("{} {}", shader.kernel, shader.settings), shader)).collect()
}

/// As wgpu does for Metal and DX12, in the oldest versions that have subgroups. Nothing here can compile the results.
fn translate(module: &naga::Module, info: &naga::valid::ModuleInfo) -> Result<(), Box<dyn std::error::Error>> {
    use naga::back::{hlsl, msl};
    let options = msl::Options { lang_version: (2, 1), ..Default::default() };
    let (_, metal) = msl::write_string(module, info, &options, &Default::default())?;
    let (options, mut text) =
        (hlsl::Options { shader_model: hlsl::ShaderModel::V6_0, ..Default::default() }, String::new());
    let direct3d = hlsl::Writer::new(&mut text, &options, &Default::default()).write(module, info, None)?;
    match (&metal.entry_point_names[..], &direct3d.entry_point_names[..]) {
        ([Ok(_)], [Ok(_)]) => Ok(()),
        names => Err(format!("the entry points are {names:?}").into()),
    }
}

/// Leaves the variants where the browser tests compile them with Tint.
#[test]
fn every_variant_translates_to_msl_and_hlsl_and_keeps_the_default_limits() {
    let variants = variants();
    let kernels: BTreeSet<_> =
        FILES.iter().filter(|file| !file.0.contains('/')).map(|file| file.0.to_owned()).collect();
    assert_eq!(variants.values().map(|shader| format!("{}.wgsl", shader.kernel)).collect::<BTreeSet<_>>(), kernels);

    for (name, shader) in &variants {
        let source = shader.source(false).unwrap();
        let module =
            naga::front::wgsl::parse_str(&source).unwrap_or_else(|e| panic!("{name}: {}", e.emit_to_string(&source)));
        let mut features = naga::valid::Capabilities::default();
        features.set(naga::valid::Capabilities::SUBGROUP, shader.settings["shuffle"].as_u64() > Some(1));
        let validated = naga::valid::Validator::new(naga::valid::ValidationFlags::all(), features).validate(&module);
        let info = validated.unwrap_or_else(|cause| panic!("{name}: {cause:?}"));
        translate(&module, &info).unwrap_or_else(|cause| panic!("{name}: {cause}"));

        let globals = || module.global_variables.iter().map(|(_, global)| global);
        let in_workgroup = globals().filter(|global| global.space == naga::AddressSpace::WorkGroup);
        let bytes: u32 =
            in_workgroup.map(|global| module.types[global.ty].inner.size(module.to_ctx()).next_multiple_of(16)).sum();
        assert!(bytes <= 16 << 10, "{name} uses {bytes} bytes of workgroup memory");
        assert!(
            globals().filter(|global| matches!(global.space, naga::AddressSpace::Storage { .. })).count() <= 8,
            "{name}"
        );
        assert!(module.entry_points[0].workgroup_size.iter().product::<u32>() <= 256, "{name}");
    }

    let for_browser: BTreeMap<_, _> =
        variants.iter().map(|(name, shader)| (name, shader.source(true).unwrap())).collect();
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("wgsl-variants.json");
    std::fs::write(path, serde_json::to_vec(&for_browser).unwrap()).unwrap();
}
