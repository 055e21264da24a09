//! Makes the package's engine from one compiled module: its JavaScript, and a module for each kind of wasm engine.
//!
//! All have the same imports and exports, so they share the JavaScript. Unlike wasm-bindgen's own command, this has the
//! lock file's version and builds no web server.

mod atomics;
mod order;
mod relaxed;
mod split;

use std::error::Error;
use std::path::Path;
use std::{env, fs};
use walrus::ModuleConfig;
use wasm_bindgen_cli_support::Bindgen;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Whether there are threads, then the files: the main module, the same with relaxed SIMD, and the deferred code.
const VARIANTS: [(bool, [&str; 3]); 2] = [
    (false, ["weft_bg.wasm", "weft_relaxed.wasm", "weft_deferred.wasm"]),
    (true, ["weft_threads.wasm", "weft_threads_relaxed.wasm", "weft_threads_deferred.wasm"]),
];

/// Every call into the module goes through the glue's own `wasm`, so that is where a trap can be caught.
const WRAP_EXPORTS: [(&str, &str); 2] = [
    ("weft.js", "export function wrapExports(wrap) { wasm = wrap(wasm); }"),
    ("weft.d.ts", "export function wrapExports(wrap: (exports: WebAssembly.Exports) => WebAssembly.Exports): void;"),
];

fn main() -> Result<()> {
    let arguments = Vec::from_iter(env::args());
    let (compiled, folder, is_quick) = match &arguments[1..] {
        [compiled, folder] => (compiled, folder, false),
        [compiled, folder, flag] if flag == "--quick" => (compiled, folder, true),
        _ => return Err("usage: weft-bindgen MODULE.wasm FOLDER [--quick]".into()),
    };
    let keeps_names = env::var_os("WEFT_WASM_NAMES").is_some();
    let folder = Path::new(folder);
    let mut config = ModuleConfig::new();
    config.generate_producers_section(false);

    let mut module = config.parse_file(compiled)?;
    atomics::define_imports(&mut module)?;
    atomics::align_thread_locals(&mut module)?;
    let mut bindgen = Bindgen::new();
    bindgen.input_bytes("weft", module.emit_wasm()).out_name("weft").web(true)?.typescript(true);
    bindgen.remove_producers_section(true);
    bindgen.omit_default_module_path(true).generate(folder)?;
    for (file, line) in WRAP_EXPORTS {
        fs::write(folder.join(file), fs::read_to_string(folder.join(file))? + line + "\n")?;
    }

    let bound = fs::read(folder.join("weft_bg.wasm"))?;
    for (has_threads, files) in VARIANTS {
        let mut module = config.parse(&bound)?;
        if !has_threads {
            atomics::unshare_memory(&mut module)?;
        }
        let split::Split { main, deferred } = split::split(&config, &module.emit_wasm())?;
        for (file, (wasm, is_relaxed)) in files.into_iter().zip([(&main, false), (&main, true), (&deferred, false)]) {
            let mut module = config.clone().generate_name_section(keeps_names).parse(wasm)?;
            if !is_relaxed {
                relaxed::lower(&mut module)?;
            }
            let mut wasm = module.emit_wasm();
            if !is_quick && !keeps_names {
                wasm = order::by_similarity(&wasm)?;
            }
            fs::write(folder.join(file), wasm)?;
        }
    }
    Ok(())
}
