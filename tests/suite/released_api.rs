//! The public Rust API as it was released. This file stops compiling if an item is removed or changes its signature.
//!
//! Add to it when the API grows. Editing or deleting a line breaks users' code.

#![allow(dead_code, reason = "compiling these items is the test")]

use serde_json::Value as Json;
use std::fmt::{Debug, Display};
use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::sync::Arc;
use weft_llm::{
    Answer, AttentionPath, Backend, EncodedImage, Error, ErrorKind, Event, Exclusive, FinishReason, Format,
    GenerateOptions, Generation, Image, KvType, LoadOptions, Message, Model, Part, Piece, Pooling, Quantization,
    Result, Row, Sequence, SharedModel, Speculation, Tables, Tool, ToolCall, ToolChoice, Usage, wgpu,
};

/// The type has these traits.
macro_rules! implements {
    ($type:ty: $($bounds:tt)+) => {
        const _: () = {
            const fn check<T: $($bounds)+>() {}
            check::<$type>();
        };
    };
}

/// The struct has these public fields, with these types.
macro_rules! fields {
    ($struct:ty { $($field:ident: $type:ty),+ $(,)? }) => {
        $(const _: fn($struct) -> $type = |value| value.$field;)+
    };
}

/// The enum has these variants without data.
macro_rules! variants {
    ($enum:ident: $($variant:ident),+) => {
        $(const _: $enum = $enum::$variant;)+
    };
}

/// A future that may move between threads.
trait SendFuture<T>: Future<Output = T> + Send {}
impl<T, F: Future<Output = T> + Send> SendFuture<T> for F {}

// A generic or async function does not fit a function pointer, so a function with its signature calls it.

mod errors {
    use super::*;

    const _: fn(Result<u8>) -> std::result::Result<u8, Error> = |result| result;

    implements!(Error: Clone + Debug + Display + std::error::Error + Send + Sync);
    const _: fn(&Error) -> ErrorKind = Error::kind;

    implements!(ErrorKind: Copy + Debug + Eq + Send + Sync);
    variants!(ErrorKind: InvalidInput, Io, InvalidModel, Unsupported, ContextFull, Template);
    variants!(ErrorKind: NoAdapter, OutOfMemory, Device, NonFinite, InvalidState, Busy);
}

mod loading {
    use super::*;

    type Listener = Arc<dyn Fn(Event) + Send + Sync>;

    implements!(LoadOptions: Clone + Default + Send + Sync);
    fields!(LoadOptions {
        backend: Backend,
        adapter: Option<String>,
        baseline: bool,
        device: Option<(wgpu::Device, wgpu::Queue)>,
        context: Option<u32>,
        kv: KvType,
        attention: AttentionPath,
        speculation: Speculation,
        state_memory: Option<u64>,
        concurrency: Option<u32>,
        quantize: Option<Quantization>,
        pre_tokenizer: Option<String>,
        mmproj: Option<String>,
        image_pixels: Option<u32>,
        tables: Tables,
        device_memory: Option<u64>,
        pooling: Option<Pooling>,
        on_event: Option<Listener>,
    });

    implements!(Backend: Copy + Debug + Default + Eq + Send + Sync);
    variants!(Backend: Auto, Gpu, Cpu);

    implements!(KvType: Copy + Debug + Default + Eq + Send + Sync);
    variants!(KvType: F16, F32, Q8_0);

    implements!(AttentionPath: Copy + Debug + Default + Eq + Send + Sync);
    variants!(AttentionPath: Auto, Dense, Sparse);

    implements!(Speculation: Copy + Debug + Default + Eq + Send + Sync);
    variants!(Speculation: Auto, Always, Off);

    implements!(Quantization: Copy + Debug + Eq + Send + Sync);
    variants!(Quantization: F32, F16, BF16, Q8_0, Q4_0);

    implements!(Tables: Copy + Debug + Default + Eq + Send + Sync);
    variants!(Tables: Auto, Memory, File);

    implements!(Pooling: Copy + Debug + Eq + Send + Sync);
    variants!(Pooling: Mean, First, Last);

    implements!(Event<'static>: Copy + Debug + Send + Sync);
    const _: fn(&str, u64, Option<u64>) -> Event<'_> = |file, done, total| Event::Download { file, done, total };
    const _: fn(u64, u64) -> Event<'static> = |done, total| Event::Load { done, total };
    const _: fn(&'static str) -> Event<'static> = Event::Notice;

    fn load(name: &str, options: &LoadOptions) -> impl SendFuture<Result<Model>> {
        Model::load(name, options)
    }

    fn tune(options: &LoadOptions) -> impl SendFuture<Result<()>> {
        weft_llm::tune(options)
    }
}

mod model {
    use super::*;

    implements!(Model: Send);
    const _: fn(&Model) -> u32 = Model::context;
    const _: fn(&Model) -> String = Model::device_name;
    const _: fn(&Model, &str) -> Result<Vec<u32>> = Model::tokenize;

    implements!(Row: Clone + Debug + Send + Sync);
    const _: fn(u32) -> Row = Row::Token;
    const _: fn(Vec<f32>) -> Row = Row::Embedding;
    const _: fn(EncodedImage) -> Row = Row::Image;

    fn logits(model: &mut Model, tokens: &[u32]) -> impl SendFuture<Result<Vec<Vec<f32>>>> {
        model.logits(tokens)
    }

    fn logits_of(model: &mut Model, rows: &[Row]) -> impl SendFuture<Result<Vec<Vec<f32>>>> {
        model.logits_of(rows)
    }

    fn embed(model: &mut Model, texts: &[impl AsRef<str>]) -> impl Future<Output = Result<Vec<Vec<f32>>>> {
        model.embed(texts)
    }

    fn embed_on_any_thread(model: &mut Model, texts: &[String]) -> impl SendFuture<Result<Vec<Vec<f32>>>> {
        model.embed(texts)
    }

    fn embed_tokens(model: &mut Model, texts: &[Vec<u32>]) -> impl SendFuture<Result<Vec<Vec<f32>>>> {
        model.embed_tokens(texts)
    }

    fn load_adapter(model: &mut Model, name: &str, scale: f32) -> impl SendFuture<Result<()>> {
        model.load_adapter(name, scale)
    }

    fn scale_adapter(model: &mut Model, scale: f32) -> impl SendFuture<Result<()>> {
        model.scale_adapter(scale)
    }

    fn remove_adapter(model: &mut Model) -> impl SendFuture<Result<()>> {
        model.remove_adapter()
    }
}

mod sequences {
    use super::*;

    implements!(Sequence: Clone + Debug + Send + Sync);
    const _: fn(&Model) -> &[u32] = Model::tokens;
    const _: fn(&mut Model, usize) -> Result<()> = Model::rewind;
    const _: fn(&Model) -> Sequence = Model::sequence;
    const _: fn(&mut Model) -> Sequence = Model::fork;
    const _: fn(&mut Model, &Sequence) -> Result<()> = Model::select;

    fn append(model: &mut Model, tokens: &[u32]) -> impl SendFuture<Result<Vec<f32>>> {
        model.append(tokens)
    }

    fn append_rows(model: &mut Model, rows: &[Row]) -> impl SendFuture<Result<Vec<f32>>> {
        model.append_rows(rows)
    }

    fn save_state(model: &mut Model) -> impl SendFuture<Result<Vec<u8>>> {
        model.save_state()
    }

    fn load_state(model: &mut Model, saved: &[u8]) -> impl SendFuture<Result<()>> {
        model.load_state(saved)
    }

    fn save_state_to(model: &mut Model, path: impl AsRef<Path>) -> impl Future<Output = Result<()>> {
        model.save_state_to(path)
    }

    fn save_state_to_on_any_thread(model: &mut Model, path: &Path) -> impl SendFuture<Result<()>> {
        model.save_state_to(path)
    }

    fn load_state_from(model: &mut Model, path: impl AsRef<Path>) -> impl Future<Output = Result<()>> {
        model.load_state_from(path)
    }

    fn load_state_from_on_any_thread(model: &mut Model, path: &Path) -> impl SendFuture<Result<()>> {
        model.load_state_from(path)
    }
}

mod messages {
    use super::*;

    implements!(Message: Clone + Debug + Eq + Send + Sync);
    const _: fn(Vec<Part>) -> Message = Message::user_parts;
    const _: fn(&mut Message, Piece) = Message::push;
    const _: fn(&Message) -> String = Message::text;
    const _: fn(&Message) -> &str = Message::reasoning;
    const _: fn(&Message) -> &[ToolCall] = Message::tool_calls;

    fn system(content: impl Into<String>) -> Message {
        Message::system(content)
    }

    fn user(content: impl Into<String>) -> Message {
        Message::user(content)
    }

    fn assistant(content: impl Into<String>) -> Message {
        Message::assistant(content)
    }

    fn tool(content: impl Into<String>) -> Message {
        Message::tool(content)
    }

    fn tool_result(call: &ToolCall, content: impl Into<String>) -> Message {
        Message::tool_result(call, content)
    }

    implements!(Part: Clone + Debug + Eq + Send + Sync);
    const _: fn(String) -> Part = Part::Text;
    const _: fn(EncodedImage) -> Part = Part::Image;

    implements!(ToolCall: Clone + Debug + Eq + Send + Sync);
    fields!(ToolCall { id: String, name: String, arguments: String });
}

mod images {
    use super::*;

    implements!(Image: Clone + Debug + Eq + Send + Sync);
    const _: u32 = Image::MAX_PIXELS;
    const _: fn(u32, u32, Vec<u8>) -> Result<Image> = Image::from_rgba;
    const _: fn(&[u8]) -> Result<Image> = Image::decode;
    const _: fn(&Image) -> u32 = Image::width;
    const _: fn(&Image) -> u32 = Image::height;

    fn open(path: impl AsRef<Path>) -> Result<Image> {
        Image::open(path)
    }

    implements!(EncodedImage: Clone + Debug + Eq + Send + Sync);
    const _: fn(&EncodedImage) -> u32 = EncodedImage::rows;

    fn encode_image(model: &mut Model, image: &Image) -> impl SendFuture<Result<EncodedImage>> {
        model.encode_image(image)
    }
}

mod generate_options {
    use super::*;

    implements!(GenerateOptions: Clone + Debug + Default + Send + Sync);
    fields!(GenerateOptions {
        max_tokens: Option<u32>,
        stop: Vec<String>,
        temperature: f32,
        top_k: u32,
        top_p: f32,
        min_p: f32,
        repetition_penalty: f32,
        presence_penalty: f32,
        frequency_penalty: f32,
        logit_bias: Vec<(u32, f32)>,
        seed: Option<u64>,
        format: Option<Format>,
        tools: Vec<Tool>,
        tool_choice: ToolChoice,
        parallel_tool_calls: bool,
        reasoning: Option<bool>,
    });

    implements!(Format: Clone + Debug + Eq + Send + Sync);
    variants!(Format: Json);
    const _: fn(Json) -> Format = Format::Schema;
    const _: fn(String) -> Format = Format::Regex;
    const _: fn(String) -> Format = Format::Grammar;

    implements!(Tool: Clone + Debug + Eq + Send + Sync);

    fn new_tool(name: impl Into<String>, description: impl Into<String>, parameters: Json) -> Tool {
        Tool::new(name, description, parameters)
    }

    implements!(ToolChoice: Clone + Debug + Default + Eq + Send + Sync);
    variants!(ToolChoice: Auto, None, Required);
    const _: fn(String) -> ToolChoice = ToolChoice::Named;
}

mod generation {
    use super::*;

    const _: for<'a> fn(&'a mut Model, &[Message], &GenerateOptions) -> Result<Generation<'a>> = Model::chat;
    const _: for<'a> fn(&'a mut Model, &str, &GenerateOptions) -> Result<Generation<'a>> = Model::complete;
    const _: for<'a> fn(&'a mut Model, &str, &GenerateOptions) -> Result<Generation<'a>> = Model::resume;

    implements!(Generation<'static>: Send);
    const _: fn(&Generation<'static>) -> Option<FinishReason> = Generation::finish_reason;
    const _: fn(&Generation<'static>) -> Usage = Generation::usage;

    fn next_piece(generation: &mut Generation) -> impl SendFuture<Result<Option<Piece>>> {
        generation.next_piece()
    }

    fn next(generation: &mut Generation) -> impl SendFuture<Result<Option<String>>> {
        generation.next()
    }

    fn text(generation: &mut Generation) -> impl SendFuture<Result<String>> {
        generation.text()
    }

    implements!(Piece: Clone + Debug + Eq + Send + Sync);
    const _: fn(String) -> Piece = Piece::Text;
    const _: fn(String) -> Piece = Piece::Reasoning;
    const _: fn(usize, String) -> Piece = |index, name| Piece::ToolCall { index, name };
    const _: fn(usize, String) -> Piece = |index, text| Piece::Arguments { index, text };

    implements!(FinishReason: Copy + Debug + Eq + Send + Sync);
    variants!(FinishReason: Stop, Length, ToolCalls);

    implements!(Usage: Copy + Debug + Eq + Send + Sync);
    fields!(Usage { prompt_tokens: u32, cached_tokens: u32, completion_tokens: u32 });
}

mod long_inputs_and_settings {
    use super::*;
    use weft_llm::{EmbedOptions, Sampling, Truncation};

    implements!(Sampling: Copy + Debug + Default + Eq + Send + Sync);
    implements!(Truncation: Copy + Debug + Default + Eq + Send + Sync);
    implements!(EmbedOptions: Clone + Default + Send + Sync);
    const _: [Sampling; 3] = [Sampling::Auto, Sampling::Model, Sampling::Off];
    const _: [Truncation; 2] = [Truncation::Auto, Truncation::Disabled];
    const _: ErrorKind = ErrorKind::InvalidOutput;

    fields!(LoadOptions { chat_template: Option<String>, sampling: Sampling });
    fields!(GenerateOptions { strict: bool, continue_final_message: bool, truncation: Truncation });
    fields!(EmbedOptions { truncate: bool });
    fields!(Usage { dropped_messages: u32 });

    const _: [fn(&Error) -> Option<u32>; 2] = [Error::tokens, Error::context];
    const _: fn(&mut Model, &[Message], &GenerateOptions) -> Result<u32> = Model::count_tokens;

    fn embed_with(model: &mut Model, texts: &[&str], options: &EmbedOptions) -> impl SendFuture<Result<Vec<Vec<f32>>>> {
        model.embed_with(texts, options)
    }
}

mod shared_model {
    use super::*;

    implements!(SharedModel: Clone + Send + Sync);
    const _: fn(Model) -> SharedModel = Model::share;

    fn chat(model: &SharedModel, messages: &[Message], options: &GenerateOptions) -> impl SendFuture<Result<Answer>> {
        model.chat(messages, options)
    }

    fn complete(model: &SharedModel, text: &str, options: &GenerateOptions) -> impl SendFuture<Result<Answer>> {
        model.complete(text, options)
    }

    fn exclusive(model: &SharedModel) -> impl SendFuture<Result<Exclusive>> {
        model.exclusive()
    }

    implements!(Exclusive: Deref<Target = Model> + DerefMut + Send);

    implements!(Answer: Send + Sync);
    const _: fn(&Answer) -> Option<FinishReason> = Answer::finish_reason;
    const _: fn(&Answer) -> Usage = Answer::usage;

    fn next_piece(answer: &mut Answer) -> impl SendFuture<Result<Option<Piece>>> {
        answer.next_piece()
    }

    fn next(answer: &mut Answer) -> impl SendFuture<Result<Option<String>>> {
        answer.next()
    }

    fn text(answer: &mut Answer) -> impl SendFuture<Result<String>> {
        answer.text()
    }
}
