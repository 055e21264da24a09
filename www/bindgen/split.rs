//! Moves the code that plain chat does not need into a second module, which is fetched on first use.
//!
//! The two share the memory, the globals and the tables. A call from one into the other goes through one more table, so
//! a deferred function traps if it is called before `platform::load_deferred_code`.

use crate::Result;
use std::collections::BTreeSet;
use walrus::ir::{Value, Visitor, dfs_in_order};
use walrus::{
    ConstExpr, ElementItems, ElementKind, ExportItem, Function, FunctionBuilder, FunctionId, FunctionKind, ImportKind,
    Module, ModuleConfig, RefType, TableId,
};

const CRATE: &str = "weft_llm::";
/// The paths of the deferred code, within the crate. What only that code calls is deferred with it.
const DEFERRED: &[&str] = &[
    "api::transcription::",
    "audio::",
    "check::attention::",
    "check::cases::",
    "check::cross_attention::",
    "check::exact::",
    "check::experts::",
    "check::projection::",
    "check::recurrence::",
    "check::rowwise::",
    "check::sampling::",
    "check::sparse::",
    "check::streams::",
    "engine::media::Media::open_projector::",
    "engine::media::audio::",
    "engine::media::encoding::",
    "engine::media::images::",
    "engine::model::transcribe::",
    "engine::speech::",
    "models::checkpoint::projector::",
    "models::families::whisper::",
    "models::speech::",
    "models::towers::",
    "web::diagnostics::",
    "web::speech::",
];
const DEFERRED_CRATES: &[&str] = &["audioadapter", "rubato"];
/// Plain chat calls these. What they call stays too.
const KEPT: &[&str] = &["models::towers::PositionRule", "models::towers::of_family", "models::towers::takes_pictures"];
/// Every task of the CPU's helper threads starts in one of these closures, whatever the compiler has inlined into it.
/// A helper has no second module, so all that they call stays.
const HELPER_TASKS: &[&str] = &["platform::wasm_threads::for_each_chunk::"];
/// The compiler merges functions that have the same code, under the name of any one of them. Long ones are never alike.
const MIN_INSTRUCTIONS: u64 = 80;
/// What the second module calls the first.
const MAIN: &str = "main";

pub struct Split {
    pub main: Vec<u8>,
    pub deferred: Vec<u8>,
}

/// Functions are known by their place in the module, which is the same in each parse of it.
struct Plan {
    is_deferred: Vec<bool>,
    /// The table's first entries: the main module's functions that deferred ones call.
    borrowed: Vec<usize>,
    /// The rest: the deferred functions that the main module refers to.
    entries: Vec<usize>,
}

/// `wasm` must have its functions' names.
pub fn split(config: &ModuleConfig, wasm: &[u8]) -> Result<Split> {
    let mut main = config.parse(wasm)?;
    let plan = Plan::new(&main);
    if plan.entries.is_empty() {
        return Err("no function is deferred; has the module lost its names?".into());
    }
    if !main.funcs.iter().any(|function| is_under(HELPER_TASKS, CRATE, function)) {
        return Err("no task of the helper threads was found; has their function been renamed?".into());
    }
    for (name, item) in shared_items(&mut main, &plan) {
        main.exports.add(&name, item);
    }
    link(&mut main, (&plan.borrowed, 0), (&plan.entries, plan.borrowed.len()));

    let mut deferred = config.parse(wasm)?;
    import_everything(&mut deferred, &plan);
    link(&mut deferred, (&plan.entries, plan.borrowed.len()), (&plan.borrowed, 0));
    Ok(Split { main: main.emit_wasm(), deferred: deferred.emit_wasm() })
}

fn is_under(prefixes: &[&str], krate: &str, function: &Function) -> bool {
    // A method's name starts with its type.
    let path = function.name.as_deref().and_then(|name| name.trim_start_matches('<').strip_prefix(krate));
    path.is_some_and(|path| prefixes.iter().any(|prefix| path.starts_with(prefix)))
}

#[derive(Default)]
struct Callees(Vec<usize>);

impl Visitor<'_> for Callees {
    fn visit_function_id(&mut self, function: &FunctionId) {
        self.0.push(function.index());
    }
}

impl Plan {
    fn new(module: &Module) -> Self {
        let (mut callees, mut is_marked, mut is_local) = (Vec::new(), Vec::new(), Vec::new());
        for function in module.funcs.iter() {
            let mut found = Callees::default();
            let mut size = 0;
            if let FunctionKind::Local(local) = &function.kind {
                dfs_in_order(&mut found, local, local.entry_block());
                size = local.size();
            }
            callees.push(found.0);
            is_local.push(size > 0);
            let is_listed = is_under(DEFERRED, CRATE, function) || is_under(DEFERRED_CRATES, "", function);
            is_marked.push(is_listed && size >= MIN_INSTRUCTIONS);
        }
        let stays = |function: &&Function| is_under(KEPT, CRATE, function) || is_under(HELPER_TASKS, CRATE, function);
        let kept = module.funcs.iter().filter(stays);
        let mut pending = Vec::from_iter(kept.map(|function| function.id().index()));
        let mut seen = BTreeSet::new();
        while let Some(function) = pending.pop() {
            is_marked[function] = false;
            pending.extend(callees[function].iter().filter(|&&callee| seen.insert(callee)));
        }

        let mut is_deferred = is_local;
        let mut entries = BTreeSet::new();
        let mut pending = roots(module);
        while let Some(function) = pending.pop() {
            if is_marked[function] {
                entries.insert(function);
            } else if std::mem::take(&mut is_deferred[function]) {
                pending.extend(&callees[function]);
            }
        }
        let called =
            (0..callees.len()).filter(|&function| is_deferred[function]).flat_map(|function| &callees[function]);
        let borrowed = BTreeSet::from_iter(called.copied().filter(|&function| !is_deferred[function]));
        Self { is_deferred, borrowed: Vec::from_iter(borrowed), entries: Vec::from_iter(entries) }
    }
}

/// The functions that JavaScript or a pointer can reach.
fn roots(module: &Module) -> Vec<usize> {
    let mut roots = Vec::from_iter(module.start);
    for export in module.exports.iter() {
        if let ExportItem::Function(function) = export.item {
            roots.push(function);
        }
    }
    for element in module.elements.iter() {
        if let ElementItems::Functions(functions) = &element.items {
            roots.extend(functions);
        }
    }
    roots.iter().map(FunctionId::index).collect()
}

/// Adds the table for calls between the modules, and names all that they share.
fn shared_items(module: &mut Module, plan: &Plan) -> Vec<(String, ExportItem)> {
    let size = (plan.borrowed.len() + plan.entries.len()) as u64;
    module.tables.add_local(false, size, Some(size), RefType::FUNCREF);
    let memories = module.memories.iter().map(|memory| memory.id().into());
    let tables = module.tables.iter().map(|table| table.id().into());
    let globals = module.globals.iter().map(|global| global.id().into());
    memories.chain(tables).chain(globals).enumerate().map(|(index, item)| (format!("shared{index}"), item)).collect()
}

/// Leaves a module that has only code.
fn import_everything(module: &mut Module, plan: &Plan) {
    module.start = None;
    Vec::from_iter(module.exports.iter().map(|export| export.id()))
        .into_iter()
        .for_each(|id| module.exports.delete(id));
    Vec::from_iter(module.imports.iter().map(|import| import.id()))
        .into_iter()
        .for_each(|id| module.imports.delete(id));
    Vec::from_iter(module.elements.iter().map(|element| element.id()))
        .into_iter()
        .for_each(|id| module.elements.delete(id));
    Vec::from_iter(module.data.iter().map(|data| data.id())).into_iter().for_each(|id| module.data.delete(id));
    for (name, item) in shared_items(module, plan) {
        match item {
            ExportItem::Memory(id) => {
                let memory = module.memories.get_mut(id);
                memory.import = Some(module.imports.add(MAIN, &name, ImportKind::Memory(id)));
                memory.data_segments = Default::default();
            }
            ExportItem::Table(id) => {
                let table = module.tables.get_mut(id);
                table.import = Some(module.imports.add(MAIN, &name, ImportKind::Table(id)));
                table.elem_segments = Default::default();
            }
            ExportItem::Global(id) => {
                let import = module.imports.add(MAIN, &name, ImportKind::Global(id));
                module.globals.get_mut(id).kind = walrus::GlobalKind::Import(import);
            }
            _ => unreachable!("nothing else is shared"),
        }
    }
    let unused = module.funcs.iter().map(|function| function.id());
    for id in Vec::from_iter(unused.filter(|id| !plan.is_deferred[id.index()] && !plan.borrowed.contains(&id.index())))
    {
        module.funcs.delete(id);
    }
}

/// Puts the module's `own` functions into the table, and calls the `other` module's through it. Each list comes with
/// its first place there.
fn link(module: &mut Module, own: (&[usize], usize), other: (&[usize], usize)) {
    let table = module.tables.iter().last().expect("the table has been added").id();
    let ids = |module: &Module, places: &[usize]| {
        Vec::from_iter(module.funcs.iter().map(|function| function.id()).filter(|id| places.contains(&id.index())))
    };
    let active = ElementKind::Active { table, offset: ConstExpr::Value(Value::I32(own.1 as i32)) };
    let element = module.elements.add(active, ElementItems::Functions(ids(module, own.0)));
    module.tables.get_mut(table).elem_segments.insert(element);
    for (function, place) in ids(module, other.0).into_iter().zip(other.1..) {
        forward(module, function, table, place);
    }
    walrus::passes::gc::run(module);
}

fn forward(module: &mut Module, function: FunctionId, table: TableId, place: usize) {
    let type_id = module.funcs.get(function).ty();
    let (parameters, results) = module.types.params_results(type_id);
    let (parameters, results) = (parameters.to_vec(), results.to_vec());
    let arguments = Vec::from_iter(parameters.iter().map(|&parameter| module.locals.add(parameter)));
    let mut builder = FunctionBuilder::new(&mut module.types, &parameters, &results);
    let mut body = builder.func_body();
    for &argument in &arguments {
        body.local_get(argument);
    }
    body.i32_const(place as i32).call_indirect(type_id, table);
    module.funcs.get_mut(function).kind = FunctionKind::Local(builder.local_func(arguments));
}
