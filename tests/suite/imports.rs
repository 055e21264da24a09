//! Imports point one way.

use regex::Regex;
use std::path::{Path, PathBuf};

/// Each module imports only those before it.
const CRATE: &str = "error random platform jinja grammar format text image audio graph models cpu gpu backend check engine \
                     hub locate state_file tune api server web cli";
const ENGINE: &str = "load cache speculate execute media speech generate schedule model perplexity bench";

fn rust_files(path: &Path) -> Vec<PathBuf> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| rust_files(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|extension| extension == "rs").then(|| path.into())),
    }
}

/// `prefix` is the path by which the modules in `folder` name each other. With `allows_root`, they may also use what
/// the module of that path re-exports.
fn wrong_imports(folder: &str, prefix: &str, order: &str, allows_root: impl Fn(&str) -> bool) -> Vec<String> {
    let order = Vec::from_iter(order.split_whitespace());
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    let path = Regex::new(&format!(r"\b{prefix}::(\w*)")).unwrap();
    let mut wrong = Vec::new();
    for file in rust_files(&folder) {
        let module = file.strip_prefix(&folder).unwrap().iter().next().unwrap().to_str().unwrap();
        let module = module.trim_end_matches(".rs");
        if ["lib", "main", "mod"].contains(&module) {
            continue;
        }
        let own = order.iter().position(|name| *name == module).unwrap_or_else(|| panic!("{module} has no place"));
        let source = std::fs::read_to_string(&file).unwrap();
        let code = source.lines().filter(|line| !line.trim_start().starts_with("//"));
        for (line, found) in code.flat_map(|line| path.captures_iter(line).map(move |found| (line, found))) {
            let place = order.iter().position(|name| **name == found[1]);
            if place.map_or(!allows_root(module), |place| place > own) {
                wrong.push(format!("{}: {}", file.display(), line.trim()));
            }
        }
    }
    wrong
}

#[test]
fn the_crate_imports_one_way() {
    let is_above_engine = |module: &str| CRATE.split_once("engine").unwrap().1.contains(module);
    assert_eq!(wrong_imports("src", "crate", CRATE, is_above_engine), [""; 0]);
}

#[test]
fn the_engine_imports_one_way() {
    assert_eq!(wrong_imports("src/engine", "crate::engine", ENGINE, |_| false), [""; 0]);
}

#[test]
fn an_import_against_the_order_is_found() {
    let swapped = ENGINE.replace("speculate execute", "execute speculate");
    let wrong = wrong_imports("src/engine", "crate::engine", &swapped, |_| false);
    assert!(wrong.iter().any(|line| line.ends_with("use crate::engine::speculate::DraftPolicy;")), "{wrong:?}");
}
