//! Devices that go wrong as real drivers do. Each rewrites the kernels' WGSL before it compiles.

use crate::support::*;
use std::sync::Arc;
use weft_llm::internals::engine::load::device::{DeviceRecords, prepare};
use weft_llm::internals::gpu::{Gpu, adapter};
use weft_llm::internals::platform::{MemoryText, StoredText};

pub trait Driver: Fn(&str, String) -> String + Send + Sync + 'static {}
impl<T: Fn(&str, String) -> String + Send + Sync + 'static> Driver for T {}

pub fn unmeasured(driver: impl Driver) -> Gpu {
    let found = block_on(adapter::find(adapter::Search::new(false), None)).unwrap();
    let mut gpu = block_on(adapter::open(&found, false)).unwrap();
    gpu.rewrite = Some(Arc::new(driver));
    gpu
}

pub fn measured(gpu: Gpu, checks: Arc<dyn StoredText>) -> Arc<Gpu> {
    block_on(prepare(
        gpu,
        DeviceRecords { tunings: Arc::new(MemoryText::default()), checks, adapter_name: String::new() },
    ))
    .unwrap()
}

/// It shares no results of checks with another device.
pub fn device_with(driver: impl Driver) -> Arc<Gpu> {
    measured(unmeasured(driver), Arc::new(MemoryText::default()))
}

pub fn faultless(_: &str, source: String) -> String {
    source
}

pub fn wrong_subgroups(wrong: &'static str) -> impl Driver {
    move |kernel: &str, source: String| match kernel == wrong {
        true => source
            .replace("subgroupShuffleXor(", "subgroupShuffle(")
            .replace("subgroupBallot(", "subgroupBallot(thread % 4u != 1u && "),
        false => source,
    }
}

pub fn refusing(refused: &'static str) -> impl Driver {
    move |kernel: &str, source: String| if kernel == refused { "not WGSL".into() } else { source }
}

/// The kernel's first workgroup does nothing.
pub fn skipping(wrong: &'static str) -> impl Driver {
    move |kernel: &str, source: String| match kernel == wrong {
        true => at_start_of_main(&source, "if (all(id == vec3(0u))) { return; }"),
        false => source,
    }
}

pub fn flushing_subnormals(_: &str, source: String) -> String {
    source.replace("pack2x16float(", "pack_flushing(")
        + "
        fn flushed(word: u32) -> u32 {
            return word & (select(0xffffu, 0u, (word & 0x7c00u) == 0u) | select(0xffff0000u, 0u, (word & 0x7c000000u) == 0u));
        }
        fn unpack_flushing(word: u32) -> vec2f { return unpack2x16float(flushed(word)); }
        fn pack_flushing(values: vec2f) -> u32 { return flushed(pack2x16float(values)); }"
}

/// Workgroup memory starts with every bit set, which is NaN. A GPU leaves there whatever ran before.
pub fn dirty_workgroup_memory(_: &str, source: String) -> String {
    let module = naga::front::wgsl::parse_str(&source).unwrap();
    let globals = module.global_variables.iter().map(|(_, global)| global);
    let shared = globals.filter(|global| global.space == naga::AddressSpace::WorkGroup);
    let fills: String = shared.map(|global| fill(&module, global.name.as_ref().unwrap(), global.ty, 0)).collect();
    if fills.is_empty() {
        return source;
    }
    // A constant NaN would not compile.
    let ones = "let ones = batch.depth | 0xffffffffu; let dirt = bitcast<f32>(ones);";
    at_start_of_main(&source, &format!("{{ {ones} {fills} workgroupBarrier(); }}"))
}

fn fill(module: &naga::Module, place: &str, ty: naga::Handle<naga::Type>, depth: u32) -> String {
    use naga::TypeInner::{Array, Atomic, Matrix, Scalar, Struct, Vector};
    let value = |scalar| match scalar {
        naga::Scalar::U32 => "ones",
        naga::Scalar::F16 => "f16(dirt)",
        _ => "dirt",
    };
    match module.types[ty].inner {
        Scalar(scalar) => format!("{place} = {};", value(scalar)),
        Atomic(_) => format!("atomicStore(&{place}, ones);"),
        Vector { size, scalar } => format!("{place} = vec{}({});", size as u8, value(scalar)),
        Matrix { columns, rows, .. } => {
            (0..columns as u8).map(|column| format!("{place}[{column}] = vec{}(dirt);", rows as u8)).collect()
        }
        Array { base, size: naga::ArraySize::Constant(length), .. } => {
            let threads = module.entry_points[0].workgroup_size[0];
            let (first, step) = if depth == 0 { ("thread", threads) } else { ("0u", 1) };
            let at = format!("dirty{depth}");
            let body = fill(module, &format!("{place}[{at}]"), base, depth + 1);
            format!("for (var {at} = {first}; {at} < {length}u; {at} += {step}u) {{ {body} }}")
        }
        Struct { ref members, .. } => {
            let member = |member: &naga::StructMember| {
                fill(module, &format!("{place}.{}", member.name.as_ref().unwrap()), member.ty, depth)
            };
            members.iter().map(member).collect()
        }
        ref other => panic!("{place} is a {other:?}"),
    }
}

pub fn at_start_of_main(source: &str, statement: &str) -> String {
    let (before, main) = source.split_once("fn main(").unwrap();
    format!("{before}fn main({}", main.replacen('{', &format!("{{ {statement}"), 1))
}
