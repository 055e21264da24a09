use serde_json::Value as Json;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, LazyLock};
use weft_llm::internals::engine::load::{Opened, choose_gpu};
use weft_llm::internals::format::{Container, Tensor, gguf_write};
use weft_llm::internals::gpu::Gpu;
use weft_llm::{Backend, GenerateOptions, Image, LoadOptions, Model, Row, Speculation};

pub use pollster::block_on;

/// The families that every suite runs. Those that only differ from one of them in their layers are in `families.rs`.
pub const FIXTURES: [&str; 22] = [
    "deepseek2",
    "deepseek32",
    "deepseek4",
    "gemma3",
    "gemma4",
    "glm-dsa",
    "gpt2",
    "granitehybrid",
    "hy_v4",
    "kimi-linear",
    "lfm2",
    "llama",
    "qwen2",
    "qwen3",
    "qwen35",
    "qwen35moe",
    "qwen3moe",
    "qwen3next",
    "qwen3vl",
    "qwen4exp",
    "rwkv6qwen2",
    "rwkv7",
];

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// A fixture's checkpoint, or its GGUF file if transformers has no such family.
pub fn model_path(name: &str) -> PathBuf {
    Some(fixture(name).join("model.gguf")).filter(|file| file.exists()).unwrap_or_else(|| fixture(name))
}

pub fn read_json(path: impl AsRef<Path>) -> Json {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

pub fn expected(name: &str) -> Json {
    read_json(fixture(name).join("expected.json"))
}

pub fn ids(json: &Json) -> Vec<u32> {
    serde_json::from_value(json.clone()).unwrap()
}

pub fn read_npy(path: impl AsRef<Path>) -> Vec<f32> {
    let bytes = std::fs::read(path).unwrap();
    assert!(bytes.starts_with(b"\x93NUMPY\x01"));
    bytemuck::pod_collect_to_vec(&bytes[10 + usize::from(u16::from_le_bytes([bytes[8], bytes[9]]))..])
}

pub fn nmse(actual: &[f32], expected: &[f32]) -> f64 {
    assert_eq!(actual.len(), expected.len());
    let error: f64 = actual.iter().zip(expected).map(|(a, e)| f64::from(a - e).powi(2)).sum();
    error / expected.iter().map(|&e| f64::from(e).powi(2)).sum::<f64>()
}

#[track_caller]
pub fn assert_close(actual: &[f32], expected: &[f32], tolerance: f64, what: &str) {
    let nmse = nmse(actual, expected);
    assert!(nmse <= tolerance, "{what}: NMSE {nmse:e}");
}

pub fn on(backend: Backend) -> LoadOptions {
    let mut options = LoadOptions::default();
    // Whether `Auto` drafts depends on the clock, and tests count rows and steps.
    options.backend = backend;
    options.speculation = Speculation::Off;
    options
}

pub fn baseline() -> LoadOptions {
    let mut options = on(Backend::Gpu);
    options.baseline = true;
    options
}

pub fn both_backends() -> [LoadOptions; 2] {
    [on(Backend::Cpu), on(Backend::Gpu)]
}

pub fn gpu(options: &LoadOptions) -> Arc<Gpu> {
    block_on(choose_gpu(options)).unwrap().unwrap()
}

pub fn open(path: &Path, options: &LoadOptions) -> weft_llm::Result<Opened> {
    block_on(weft_llm::internals::locate::locate(path.to_str().unwrap(), options)?.open(options))
}

pub fn container(name: &str) -> Container {
    open(&model_path(name), &LoadOptions::default()).unwrap().container
}

pub fn load(path: &Path, options: &LoadOptions) -> Model {
    block_on(Model::load(path.to_str().unwrap(), options)).unwrap()
}

pub fn load_container(container: Container, options: &LoadOptions) -> weft_llm::Result<Model> {
    block_on(async { Opened { container, tokenizer_error: None }.load(choose_gpu(options).await?, options).await })
}

/// Models that share a device compile each kernel once.
pub fn shared_device() -> Arc<Gpu> {
    static DEVICE: LazyLock<Arc<Gpu>> = LazyLock::new(|| gpu(&on(Backend::Gpu)));
    DEVICE.clone()
}

pub fn load_on_shared_device(container: Container, options: &LoadOptions) -> Model {
    let device = (options.backend == Backend::Gpu).then(shared_device);
    let model = block_on(Opened { container, tokenizer_error: None }.load(device, options)).unwrap();
    assert_eq!(model.device_name() == "CPU", options.backend == Backend::Cpu);
    model
}

/// Also checks that a GPU model really dispatched.
pub fn logits(path: &Path, options: &LoadOptions, tokens: &[u32]) -> Vec<f32> {
    let device = block_on(choose_gpu(options)).unwrap();
    let mut model = block_on(open(path, options).unwrap().load(device.clone(), options)).unwrap();
    let logits = block_on(model.logits(tokens)).unwrap().concat();
    assert_eq!(device.is_some_and(|gpu| gpu.counts().dispatches > 0), options.backend == Backend::Gpu);
    logits
}

pub fn greedy(max_tokens: u32) -> GenerateOptions {
    let mut options = GenerateOptions::default();
    options.temperature = 0.0;
    options.max_tokens = Some(max_tokens);
    options
}

/// Greedy, and never an end token of any fixture.
pub fn endless(max_tokens: u32) -> GenerateOptions {
    let mut options = greedy(max_tokens);
    options.logit_bias = [0, 1, 2, 258].map(|token| (token, f32::NEG_INFINITY)).into();
    options
}

/// A copy of a fixture that a test may change.
pub fn copy_of(name: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for entry in std::fs::read_dir(fixture(name)).unwrap().map(Result::unwrap) {
        std::fs::copy(entry.path(), folder.path().join(entry.file_name())).unwrap();
    }
    folder
}

#[derive(Debug)]
pub struct Output {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        self.stdout
    }

    /// It failed with one message, and nothing on stdout.
    #[track_caller]
    pub fn error(self) -> String {
        assert_eq!((self.status, self.stdout.as_str()), (Some(1), ""), "{}", self.stderr);
        assert_eq!(self.stderr.lines().filter(|line| line.starts_with("error: ")).count(), 1, "{}", self.stderr);
        self.stderr
    }
}

pub fn weft() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_weft"));
    // Without this, Mesa's layer for choosing a device prints an error of its own.
    command.env("XDG_RUNTIME_DIR", std::env::var_os("XDG_RUNTIME_DIR").unwrap_or(env!("CARGO_TARGET_TMPDIR").into()));
    command
}

pub fn feed(command: &mut Command, stdin: &str) -> Output {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // A command that fails early closes its end first.
    let _ = child.stdin.take().unwrap().write_all(stdin.as_bytes());
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Output { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

pub fn run(command: &mut Command) -> Output {
    feed(command, "")
}

#[track_caller]
pub fn assert_mentions(text: impl ToString, cause: &str) {
    let text = text.to_string();
    assert!(text.contains(cause), "{cause:?} is not in {text:?}");
}

pub fn bytes_of(container: &Container) -> Vec<u8> {
    let mut bytes = Vec::new();
    block_on(gguf_write::write(container, &mut bytes, |_| {})).unwrap();
    bytes
}

pub fn values(tensor: &Tensor) -> Vec<f32> {
    block_on(tensor.read_values()).unwrap()
}

/// The folder of conformance cases, which are kept outside the project.
pub fn cases(part: &str) -> PathBuf {
    Path::new(&std::env::var_os("WEFT_CONFORMANCE").expect("WEFT_CONFORMANCE is not set")).join(part)
}

/// Rows as `weft eval` takes them, with their pictures in `folder`.
pub fn rows_from(model: &mut Model, folder: &Path, input: &Json) -> Vec<Row> {
    let row = |row: &Json| match (row.as_u64(), row["image"].as_str()) {
        (Some(token), _) => Row::Token(token as u32),
        (_, Some(file)) => Row::Image(block_on(model.encode_image(&Image::open(folder.join(file)).unwrap())).unwrap()),
        _ => Row::Embedding(serde_json::from_value(row["embedding"].clone()).unwrap()),
    };
    input.as_array().unwrap().iter().map(row).collect()
}
