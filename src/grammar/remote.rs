//! The counterpart of `compile` for the npm package, which calls into the second wasm module.

use super::about::About;
use js_sys::{Function, Reflect};
use serde_json::Value as Json;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use wasm_bindgen::prelude::*;

type Result<T> = std::result::Result<T, String>;

#[wasm_bindgen(typescript_custom_section)]
const TYPES: &str = r#"
/** One instance of the grammar module. */
export interface Grammars {
  /** Runs an export on a number and some bytes. What it throws has `fatal` set if the instance cannot go on. */
  run(name: string, number: number, bytes: Uint8Array): Uint32Array;
}
"#;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(extends = Function, typescript_type = "(tokenize: (text: string) => Uint32Array) => Grammars")]
    pub type Instantiate;

    type Instance;
    #[wasm_bindgen(method, catch)]
    fn run(this: &Instance, name: &str, number: u32, bytes: &[u8]) -> std::result::Result<Vec<u32>, JsValue>;
}

thread_local! {
    static INSTANTIATE: RefCell<Option<Instantiate>> = const { RefCell::new(None) };
}

/// Each model that needs grammars calls `instantiate` once.
#[wasm_bindgen(js_name = setGrammars)]
pub fn set_grammars(instantiate: Instantiate) {
    INSTANTIATE.set(Some(instantiate));
}

struct Link {
    instance: Instance,
    is_broken: Cell<bool>,
    _tokenize: Closure<dyn Fn(String) -> Vec<u32>>,
}

fn field(thrown: &JsValue, name: &str) -> JsValue {
    Reflect::get(thrown, &name.into()).unwrap_or_default()
}

fn message(thrown: &JsValue) -> String {
    field(thrown, "message").as_string().unwrap_or_else(|| "the grammar module failed".into())
}

impl Link {
    fn run(&self, name: &str, number: u32, bytes: &[u8]) -> Result<Vec<u32>> {
        if self.is_broken.get() {
            return Err("the grammar module stopped on another request".into());
        }
        self.instance.run(name, number, bytes).map_err(|thrown| {
            self.is_broken.set(field(&thrown, "fatal").is_truthy());
            message(&thrown)
        })
    }
}

pub struct Compiler(Rc<Link>);

impl Compiler {
    pub fn new(tokens: &[u8], end: u32, tokenize: impl Fn(&str) -> Vec<u32> + 'static) -> Result<Self> {
        let tokenize = Closure::<dyn Fn(String) -> Vec<u32>>::new(move |text: String| tokenize(&text));
        let made = INSTANTIATE.with_borrow(|slot| Some(slot.as_ref()?.call1(&JsValue::NULL, tokenize.as_ref())));
        let instance = made.ok_or("the grammar module is not loaded")?.map_err(|thrown| message(&thrown))?;
        let link = Link { instance: instance.unchecked_into(), is_broken: Cell::new(false), _tokenize: tokenize };
        link.run("vocabulary", end, tokens)?;
        Ok(Self(Rc::new(link)))
    }

    /// A trap leaves the instance's memory in no known state.
    pub fn is_broken(&self) -> bool {
        self.0.is_broken.get()
    }

    pub fn parser(&self, request: &Json) -> Result<Parser> {
        let handle = self.0.run("parser", 0, request.to_string().as_bytes())?[0];
        let mut parser = Parser { link: self.0.clone(), handle, about: About::default() };
        let notices = String::from_iter(self.0.run("notices", handle, &[])?.into_iter().filter_map(char::from_u32));
        parser.about.notices = notices.split_terminator('\0').map(String::from).collect();
        parser.about.named_tokens = self.0.run("named_tokens", handle, &[])?;
        Ok(parser)
    }
}

pub struct Parser {
    link: Rc<Link>,
    handle: u32,
    pub about: About,
}

impl Parser {
    pub fn mask(&mut self) -> Result<Vec<u32>> {
        self.link.run("mask", self.handle, &[])
    }

    pub fn consume(&mut self, tokens: &[u32]) -> Result<bool> {
        Ok(self.link.run("consume", self.handle, bytemuck::cast_slice(tokens))? == [1])
    }

    pub fn accepts(&mut self, tokens: &[u32]) -> Result<bool> {
        Ok(self.link.run("accepts", self.handle, bytemuck::cast_slice(tokens))? == [1])
    }

    pub fn check(&mut self, name: &str, json: &str) -> Result<()> {
        self.link.run("check", self.handle, format!("{name} {json}").as_bytes()).map(drop)
    }

    pub fn take_forced(&mut self) -> Result<Vec<u32>> {
        self.link.run("take_forced", self.handle, &[])
    }
}

impl Drop for Parser {
    fn drop(&mut self) {
        let _ = self.link.run("forget", self.handle, &[]);
    }
}
