//! The npm package's second wasm module: the crate's grammar code, which plain chat never downloads.
//!
//! It needs no generated glue. `www/src/host/grammar.ts` fills the bytes at `input`, and calls an export with a number.
//! That tells the host its result through `answer` or `fail`. An instance serves one vocabulary.

#![cfg(target_arch = "wasm32")]

#[path = "../../src/grammar/about.rs"]
mod about;
#[allow(dead_code, reason = "the main module has the other callers")]
#[path = "../../src/grammar/compile/mod.rs"]
mod compile;
#[allow(dead_code, reason = "the main module has the other callers")]
#[path = "../../src/grammar/dialect.rs"]
mod dialect;
#[allow(dead_code, reason = "the main module has the other callers")]
#[path = "../../src/grammar/kinds.rs"]
mod kinds;

use compile::{Compiler, Parser};
use std::cell::RefCell;

#[link(wasm_import_module = "host")]
unsafe extern "C" {
    safe fn answer(words: *const u32, count: usize);
    safe fn fail(message: *const u8, length: usize);
    /// Writes at most `room` tokens, and returns how many.
    fn tokenize(text: *const u8, length: usize, tokens: *mut u32, room: usize) -> usize;
}

#[derive(Default)]
struct State {
    input: Vec<u8>,
    compiler: Option<Compiler>,
    /// By handle.
    parsers: Vec<Option<Parser>>,
}

thread_local! {
    static STATE: RefCell<State> = RefCell::default();
}

type Outcome = Result<Vec<u32>, String>;

fn respond(work: impl FnOnce(&mut State, &[u8]) -> Outcome) {
    let outcome = STATE.with_borrow_mut(|state| {
        let input = std::mem::take(&mut state.input);
        work(state, &input)
    });
    match outcome {
        Ok(words) => answer(words.as_ptr(), words.len()),
        Err(message) => fail(message.as_ptr(), message.len()),
    }
}

fn with_parser(handle: usize, work: impl FnOnce(&mut Parser, &[u8]) -> Outcome) {
    respond(|state, input| {
        work(state.parsers.get_mut(handle).and_then(Option::as_mut).ok_or("no such parser")?, input)
    });
}

fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

fn tokens_of(text: &str) -> Vec<u32> {
    let mut tokens = vec![0; text.len()];
    // SAFETY: the host writes within `tokens`.
    let count = unsafe { tokenize(text.as_ptr(), text.len(), tokens.as_mut_ptr(), tokens.len()) };
    tokens.truncate(count);
    tokens
}

/// llguidance reads a clock for its statistics alone.
#[unsafe(no_mangle)]
extern "C" fn now() -> f64 {
    0.0
}

#[unsafe(no_mangle)]
extern "C" fn input(length: usize) -> *mut u8 {
    STATE.with_borrow_mut(|state| {
        state.input = vec![0; length];
        state.input.as_mut_ptr()
    })
}

#[unsafe(no_mangle)]
extern "C" fn vocabulary(end: u32) {
    respond(|state, tokens| {
        state.compiler = Some(Compiler::new(tokens, end, tokens_of)?);
        Ok(Vec::new())
    });
}

#[unsafe(no_mangle)]
extern "C" fn parser() {
    respond(|State { compiler, parsers, .. }, request| {
        let request = serde_json::from_slice(request).map_err(|cause| cause.to_string())?;
        let parser = compiler.as_ref().ok_or("there is no vocabulary")?.parser(&request)?;
        let handle = parsers.iter().position(Option::is_none).unwrap_or(parsers.len());
        parsers.resize_with(parsers.len().max(handle + 1), || None);
        parsers[handle] = Some(parser);
        Ok(vec![handle as u32])
    });
}

#[unsafe(no_mangle)]
extern "C" fn mask(handle: usize) {
    with_parser(handle, |parser, _| parser.mask());
}

#[unsafe(no_mangle)]
extern "C" fn consume(handle: usize) {
    with_parser(handle, |parser, bytes| Ok(vec![parser.consume(&words(bytes))?.into()]));
}

#[unsafe(no_mangle)]
extern "C" fn accepts(handle: usize) {
    with_parser(handle, |parser, bytes| Ok(vec![parser.accepts(&words(bytes))?.into()]));
}

/// The input is a tool's name, a space and the JSON.
#[unsafe(no_mangle)]
extern "C" fn check(handle: usize) {
    with_parser(handle, |parser, bytes| {
        let input = String::from_utf8_lossy(bytes);
        let (name, json) = input.split_once(' ').unwrap_or_default();
        parser.check(name, json).map(|()| Vec::new())
    });
}

/// As code points, with a zero after each notice.
#[unsafe(no_mangle)]
extern "C" fn notices(handle: usize) {
    with_parser(handle, |parser, _| {
        Ok(parser.about.notices.iter().flat_map(|notice| notice.chars().map(u32::from).chain([0])).collect())
    });
}

#[unsafe(no_mangle)]
extern "C" fn named_tokens(handle: usize) {
    with_parser(handle, |parser, _| Ok(parser.about.named_tokens.clone()));
}

#[unsafe(no_mangle)]
extern "C" fn take_forced(handle: usize) {
    with_parser(handle, |parser, _| parser.take_forced());
}

#[unsafe(no_mangle)]
extern "C" fn forget(handle: usize) {
    respond(|state, _| {
        state.parsers.get_mut(handle).map(Option::take);
        Ok(Vec::new())
    });
}
