//! What threads need, and stable Rust cannot compile.

use crate::Result;
use walrus::ir::{AtomicOp, AtomicWidth, LoadKind, MemArg, Value};
use walrus::{ConstExpr, ExportItem, GlobalKind, ImportKind, Module};

const WORD: MemArg = MemArg { align: 4, offset: 0 };

/// Gives each import of `src/platform/wasm_threads.rs` its instruction.
pub fn define_imports(module: &mut Module) -> Result<()> {
    let memory = module.get_memory_id()?;
    let imports = module.imports.iter().filter(|import| import.module == "atomics");
    for (name, kind) in Vec::from_iter(imports.map(|import| (import.name.clone(), import.kind.clone()))) {
        let ImportKind::Function(function) = kind else { continue };
        module.replace_imported_func(function, |(body, arguments)| {
            for argument in arguments {
                body.local_get(*argument);
            }
            match name.as_str() {
                "atomic_load" => body.load(memory, LoadKind::I32 { atomic: true }, WORD),
                "atomic_add" => body.atomic_rmw(memory, AtomicOp::Add, AtomicWidth::I32, WORD),
                "atomic_swap" => body.atomic_rmw(memory, AtomicOp::Xchg, AtomicWidth::I32, WORD),
                // With no timeout, and for every waiter.
                "atomic_wait" => body.i64_const(-1).atomic_wait(memory, WORD, false),
                "atomic_notify" => body.i32_const(-1).atomic_notify(memory, WORD),
                _ => panic!("{name} has no instruction"),
            };
        })?;
    }
    Ok(())
}

/// The module has no thread-local data, so the linker gives that an alignment of 0. wasm-bindgen allocates it anyway.
pub fn align_thread_locals(module: &mut Module) -> Result<()> {
    let export = module.exports.iter().find(|export| export.name == "__tls_align").map(|export| export.item);
    let Some(ExportItem::Global(global)) = export else { return Err("__tls_align is not exported".into()) };
    module.globals.get_mut(global).kind = GlobalKind::Local(ConstExpr::Value(Value::I32(16)));
    Ok(())
}

/// The module gets a memory of its own, which reserves nothing ahead. Atomic instructions are valid on that too.
pub fn unshare_memory(module: &mut Module) -> Result<()> {
    let memory = module.memories.get_mut(module.get_memory_id()?);
    memory.shared = false;
    memory.maximum = None;
    module.imports.delete(memory.import.take().ok_or("the memory is not imported")?);
    Ok(())
}
