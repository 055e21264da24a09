use crate::support::*;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use weft_llm::KvType;
use weft_llm::internals::gpu::choice::Matrices;
use weft_llm::internals::gpu::dispatch::{Resource, View};
use weft_llm::internals::gpu::layout::Layout;
use weft_llm::internals::gpu::params::{Member, Params};
use weft_llm::internals::gpu::recipe::{PlanKey, Recipe};
use weft_llm::internals::gpu::shader::{FILES, Shader, kernel_name};
use weft_llm::internals::gpu::step::{DrawRecord, Header, RowRecord, SpanRecord};
use weft_llm::internals::gpu::{Capabilities, measure};
use weft_llm::internals::graph::StateConfig;
use weft_llm::internals::models::{self, synth};

struct Variant {
    shader: Shader,
    /// Each list of members that some dispatch gives as its `Params`.
    params: BTreeSet<Vec<Member>>,
}

fn variant_of(variants: &mut BTreeMap<String, Variant>, shader: Shader) -> &mut Variant {
    let name = format!("{} {}", shader.kernel, shader.settings);
    variants.entry(name).or_insert(Variant { shader, params: BTreeSet::new() })
}

fn without_settings(kernel: &'static str) -> Shader {
    Shader { kernel, settings: serde_json::json!({}) }
}

/// Every variant that the op table or a preset uses, at every row bucket and subgroup width.
fn variants() -> BTreeMap<String, Variant> {
    let mut variants = BTreeMap::new();
    // These are in no plan, and have no uniforms.
    for shader in [without_settings("copy"), measure::shader(false), measure::shader(true)] {
        variant_of(&mut variants, shader);
    }
    let mut collect = |layout: &Layout, key| {
        for dispatch in Recipe::new(layout, key, true).dispatches {
            variant_of(&mut variants, dispatch.shader).params.insert(dispatch.params.members().to_vec());
        }
    };
    let devices = [1, 4, 8, 16, 32, 64, 128].map(|lanes| {
        let matrices = (8..=64).contains(&lanes).then_some(Matrices { size: if lanes < 32 { 8 } else { 16 }, lanes });
        Capabilities { subgroup_width: lanes, matrices, has_packed_dot: true, ..Capabilities::BASELINE }
    });
    for case in weft_llm::internals::check::cases() {
        let test = (case.build)().unwrap();
        let flushes_subnormals = case.name.contains("subnormal");
        for layout in devices.map(|device| test.layout(Capabilities { flushes_subnormals, ..device }).unwrap()) {
            for (batch, draws) in &test.steps {
                collect(&layout, PlanKey::of(batch, batch.outputs.len(), !draws.is_empty()));
            }
        }
    }
    let presets = synth::PRESETS.iter().map(|preset| {
        let layers = if preset.name == "gemma4-e2b" { 10 } else { 4 };
        preset.container(Some(layers), None).unwrap()
    });
    let models =
        presets.chain(["bert", "deepseek4", "hy_v4", "kimi-linear", "lfm2", "qwen4exp", "rwkv7"].map(container));
    let projector = synth::preset("qwen3-vl-2b").unwrap().projector(Some(1)).unwrap();
    let encoder = (models::towers::of_family("qwen3vl").unwrap().build)(&projector).unwrap().graph;
    for (graph, raw) in models.map(|model| (models::build(&model).unwrap().graph, false)).chain([(encoder, true)]) {
        for device in devices {
            let config = StateConfig { kv: KvType::F16, pages: 64, ring_pages: 29, slots: 1, state_slots: 4 };
            let layout = Layout::new(graph.clone(), device, config).unwrap();
            for rows in [1, 16, 32, 512] {
                collect(&layout, PlanKey { raw, ..PlanKey::new(rows, 1, true) });
            }
        }
    }
    variants
}

/// A member of a struct, as either language lays it out. Offset and size are in bytes.
#[derive(Debug, PartialEq)]
struct Field {
    /// Such as `mask.runs`, for a member of a nested struct.
    path: String,
    offset: usize,
    size: usize,
    is_float: bool,
}

fn path_of(parent: Option<&str>, name: &str) -> String {
    parent.map_or(name.to_owned(), |parent| format!("{parent}.{name}"))
}

fn given_fields(members: &[Member]) -> Vec<Field> {
    let field = |&Member { parent, name, offset, size, is_float }: &Member| Field {
        path: path_of(parent, name),
        offset,
        size,
        is_float,
    };
    members.iter().map(field).collect()
}

/// The members of a WGSL struct, with those of a nested struct in its place.
fn declared_fields(module: &naga::Module, name: &str) -> Vec<Field> {
    let found = module.types.iter().find(|(_, ty)| ty.name.as_deref() == Some(name));
    let Some((_, naga::Type { inner: naga::TypeInner::Struct { members, .. }, .. })) = found else {
        panic!("there is no struct {name}");
    };
    let mut fields = Vec::new();
    for member in members {
        let name = member.name.as_deref().unwrap();
        let offset = member.offset as usize;
        let ty = &module.types[member.ty];
        if matches!(ty.inner, naga::TypeInner::Struct { .. }) {
            for nested in declared_fields(module, ty.name.as_deref().unwrap()) {
                fields.push(Field {
                    path: path_of(Some(name), &nested.path),
                    offset: offset + nested.offset,
                    ..nested
                });
            }
        } else {
            let size = ty.inner.size(module.to_ctx()) as usize;
            let is_float = ty.inner.scalar_kind() == Some(naga::ScalarKind::Float);
            fields.push(Field { path: name.to_owned(), offset, size, is_float });
        }
    }
    fields
}

/// The named fields of a `repr(C)` struct.
macro_rules! record_fields {
    ($record:ty: $($name:ident),*) => {{
        let record = <$record>::default();
        let fields = vec![$(Field {
            path: stringify!($name).into(),
            offset: std::mem::offset_of!($record, $name),
            size: size_of_val(&record.$name),
            is_float: (&record.$name as &dyn std::any::Any).is::<f32>(),
        }),*];
        assert_eq!(fields.iter().map(|field| field.size).sum::<usize>(), size_of::<$record>(), "a field is not listed");
        fields
    }};
}

/// The number that follows `prefix` where it first occurs in `text`.
fn number_after(text: &str, prefix: &str) -> Option<usize> {
    let (_, rest) = text.split_once(prefix)?;
    rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// Only Vulkan and Metal have the matrices, and only natively.
fn is_cooperative(shader: &Shader) -> bool {
    shader.kernel == "matmul_cooperative"
}

type Translated = Result<(), Box<dyn std::error::Error>>;

fn to_msl(module: &naga::Module, info: &naga::valid::ModuleInfo, lang_version: (u8, u8)) -> Translated {
    let options = naga::back::msl::Options { lang_version, ..Default::default() };
    Ok(naga::back::msl::write_string(module, info, &options, &Default::default())?
        .1
        .entry_point_names
        .remove(0)
        .map(drop)?)
}

/// As wgpu does for Metal and DX12, in the oldest versions that have subgroups. Nothing here can compile the results.
fn translate(module: &naga::Module, info: &naga::valid::ModuleInfo) -> Translated {
    use naga::back::hlsl;
    let options = hlsl::Options { shader_model: hlsl::ShaderModel::V6_0, ..Default::default() };
    let mut text = String::new();
    hlsl::Writer::new(&mut text, &options, &Default::default())
        .write(module, info, None)?
        .entry_point_names
        .remove(0)?;
    // naga writes a constructor for an aliased array type and another for the same type unnamed, and DXC refuses that.
    let mut constructors = BTreeSet::new();
    for line in text.lines().filter(|line| line.starts_with("typedef") && line.contains(" ret_")) {
        assert!(constructors.insert(line), "defined twice: {line}");
    }
    to_msl(module, info, (2, 1))
}

/// Leaves the variants where the browser tests compile them with Tint.
#[test]
fn every_variant_translates_to_msl_and_hlsl_gets_its_params_and_keeps_the_default_limits() {
    let variants = variants();
    let mut kernels = Vec::from_iter(FILES.iter().filter_map(|(path, _)| kernel_name(path)));
    kernels.sort();
    let used = BTreeSet::from_iter(variants.values().map(|variant| variant.shader.kernel));
    assert_eq!(Vec::from_iter(used), kernels);

    for (name, Variant { shader, params }) in &variants {
        let source = shader.source(false).unwrap();
        assert!(!source.contains("workgroupUniformLoad("), "{name} would be miscompiled on an M1");
        let module =
            naga::front::wgsl::parse_str(&source).unwrap_or_else(|e| panic!("{name}: {}", e.emit_to_string(&source)));
        for members in params {
            assert_eq!(given_fields(members), declared_fields(&module, "Params"), "{name}");
        }

        let mut features = naga::valid::Capabilities::default();
        features.set(naga::valid::Capabilities::SUBGROUP, shader.settings["shuffle"].as_u64() > Some(1));
        if is_cooperative(shader) {
            use naga::valid::Capabilities as Has;
            features |= Has::SUBGROUP | Has::SHADER_FLOAT16 | Has::COOPERATIVE_MATRIX;
        }
        let validated = naga::valid::Validator::new(naga::valid::ValidationFlags::all(), features).validate(&module);
        let info = validated.unwrap_or_else(|cause| panic!("{name}: {cause:?}"));
        let translated =
            if is_cooperative(shader) { to_msl(&module, &info, (2, 3)) } else { translate(&module, &info) };
        translated.unwrap_or_else(|cause| panic!("{name}: {cause}"));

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

    let for_browser = variants.iter().filter(|(_, variant)| !is_cooperative(&variant.shader));
    let for_browser: BTreeMap<_, _> =
        for_browser.map(|(name, variant)| (name, variant.shader.source(true).unwrap())).collect();
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("wgsl-variants.json");
    std::fs::write(path, serde_json::to_vec(&for_browser).unwrap()).unwrap();
}

#[test]
fn params_that_are_swapped_missing_or_of_another_type_differ_from_the_wgsl() {
    let module = naga::front::wgsl::parse_str(&without_settings("sinkhorn").source(false).unwrap()).unwrap();
    let fits = |params: Params| given_fields(params.members()) == declared_fields(&module, "Params");
    let view = View { buffer: Resource::Scratch(0), offset: 0, stride: 16 };
    let views = || Params::default().with("x", view).with("out", view);

    assert!(fits(views().with("space", 0u32).with("iterations", 20u32).with("epsilon", 1e-6f32)));
    assert!(!fits(views().with("iterations", 20u32).with("space", 0u32).with("epsilon", 1e-6f32)));
    assert!(!fits(views().with("space", 0u32).with("iterations", 20u32)));
    assert!(!fits(views().with("space", 0u32).with("iterations", 20u32).with("epsilon", 0u32)));
}

#[test]
fn the_records_of_a_batch_lie_where_the_kernels_read_them() {
    let source = without_settings("sample_score").source(false).unwrap();
    let module = naga::front::wgsl::parse_str(&source).unwrap();

    let mut header = declared_fields(&module, "Batch");
    let words = header.pop().unwrap();
    assert_eq!(header, record_fields!(Header: counts, depth, outputs_at, runs_at, draws_at, spans_at, chunks_at));
    assert_eq!(words.offset, size_of::<Header>());

    assert_eq!(declared_fields(&module, "Span"), record_fields!(SpanRecord: first, end, before, after));
    assert_eq!(number_after(&source, "batch.spans_at + "), Some(size_of::<SpanRecord>() / 4));

    // Each field of a row is read by a function of one line.
    assert_eq!(number_after(&source, "const ROW_WORDS = "), Some(size_of::<RowRecord>() / 4));
    for field in
        record_fields!(RowRecord: token, slot, index, page_table, position, span, segment, pooled, is_long, picture_end)
    {
        let function = format!("fn row_{}(", field.path.trim_end_matches("_table"));
        let line = source.lines().find(|line| line.starts_with(&function)).unwrap();
        assert_eq!(4 * number_after(line, "ROW_WORDS + ").unwrap_or(0), field.offset, "{line}");
    }

    // `draw_of` gives each member of a `Draw` on a line of its own.
    assert_eq!(number_after(&source, "batch.draws_at + "), Some(size_of::<DrawRecord>() / 4));
    let given = record_fields!(
        DrawRecord: slot, noise_key, flags, truncates, top_k, top_p, log_min_p, temperature, repetition_penalty,
        presence_penalty, frequency_penalty
    );
    let (_, arguments) = source.split_once("return Draw(").unwrap();
    let mut lines = arguments.lines().filter(|line| line.contains("draw_word("));
    for member in declared_fields(&module, "Draw") {
        let line = lines.next().unwrap();
        let name = if member.path.starts_with("uses_") { "flags" } else { &member.path };
        let field = given.iter().find(|field| field.path == name).unwrap();
        assert_eq!(number_after(line, "draw_word(output, "), Some(field.offset / 4), "{name}");
        assert_eq!(member.is_float, field.is_float, "{name}");
    }
}

#[test]
fn inspect_writes_a_models_shaders_without_an_adapter() {
    let folder = tempfile::tempdir().unwrap();
    let inspect = |width: &str| {
        let mut command = weft();
        command.env("VK_DRIVER_FILES", "none").arg("inspect").arg(fixture("qwen35")).args(["--backend=gpu"]);
        run(command.arg("--shaders").arg(folder.path().join(width)).args(["--subgroup", width]))
    };
    for (width, has_subgroups) in [("1", false), ("32", true)] {
        let mut kernels = BTreeSet::new();
        let mut sources = Vec::new();
        for (number, path) in inspect(width).ok().lines().map(Path::new).enumerate() {
            let name = path.file_name().unwrap().to_str().unwrap();
            let words = Vec::from_iter(name.strip_suffix(".wgsl").unwrap().split('-'));
            assert_eq!(words[0], format!("{number:02}"));
            kernels.insert(words[1].to_owned());
            sources.push(std::fs::read_to_string(path).unwrap());
        }
        for kernel in ["gather", "matvec", "matmul", "attention", "recurrence", "chunk_scan", "sample_pick"] {
            assert!(kernels.contains(kernel), "{kernel} is not in {kernels:?}");
        }
        for source in &sources {
            naga::front::wgsl::parse_str(source).unwrap();
        }
        assert_eq!(sources.iter().any(|source| source.contains("subgroupShuffleXor(")), has_subgroups);
        let listed = read_json(folder.path().join(width).join("dispatches.json"));
        let last = listed["decode"].as_array().unwrap().last().unwrap();
        assert!(last["file"].as_str().unwrap().ends_with("-sample_pick-decode.wgsl"), "{last}");
        assert_eq!(last["workgroups"], serde_json::json!([1, 1, 1]));
    }
    assert_mentions(inspect("24").stderr, "possible values: 1, 4, 8, 16, 32, 64, 128");
}
