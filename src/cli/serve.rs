//! `weft serve`.

use super::flags::Lora;
use super::io::note;
use crate::LoadOptions;
use crate::error::{Result, error};
use crate::format::is_gguf;
use crate::locate::pull;
use crate::server::{self, Access, ServedModel, Settings};
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;

#[derive(Args)]
pub struct Serve {
    /// With one model, any name in a request means it. With several, each loads when it is first asked for
    #[arg(required = true, value_name = "MODEL")]
    models: Vec<String>,
    /// The port to listen on; 0 takes a free one
    #[arg(long, default_value_t = 8080)]
    port: u16,
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// Requests must send this as their bearer token [default: WEFT_API_KEY]
    #[arg(long, value_name = "KEY", value_parser = NonEmptyStringValueParser::new())]
    api_key: Option<String>,
    /// Let pages of this origin, such as http://localhost:5173, make requests; * allows all; may be repeated
    #[arg(long, value_name = "ORIGIN", value_parser = parse_origin)]
    allow_origin: Vec<String>,
    /// Fetch pictures that a request names by an http: or https: URL
    #[arg(long)]
    fetch_images: bool,
    /// How many answers each model writes at once [default: 8]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=32))]
    concurrency: Option<u32>,
    /// How many models stay loaded
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u16).range(1..))]
    max_loaded: u16,
}

fn parse_origin(text: &str) -> std::result::Result<String, &'static str> {
    let origin = text.trim_end_matches('/').to_ascii_lowercase();
    let is_origin = origin.split_once("://").is_some_and(|(_, host)| !host.is_empty() && !host.contains(['/', '*']));
    if is_origin || origin == "*" { Ok(origin) } else { Err("expected * or an origin, as in https://example.com") }
}

impl Serve {
    /// It blocks, with an executor of its own.
    pub fn run(self, options: LoadOptions, lora: &Lora) -> Result<()> {
        let Self { models, port, host, api_key, allow_origin, fetch_images, concurrency, max_loaded } = self;
        // A port that is taken should not cost a download first.
        let cannot_listen = |cause| error!(Io, "cannot listen on {host}, port {port}: {cause}");
        let listener = TcpListener::bind((host.trim_matches(['[', ']']), port)).map_err(cannot_listen)?;
        let is_loopback = listener.local_addr().map_err(cannot_listen)?.ip().is_loopback();
        let api_key = api_key.or_else(|| std::env::var("WEFT_API_KEY").ok().filter(|key| !key.is_empty()));
        if !is_loopback && api_key.is_none() {
            note(format_args!(
                "warning: anyone who can reach {host} may use the models; set --api-key or WEFT_API_KEY"
            ));
        }

        // All that a request could need is downloaded now.
        for source in &models {
            pollster::block_on(pull(source, &options)).map_err(|cause| cause.about(short_name(source)))?;
        }
        pollster::block_on(lora.pull(&options))?;
        let options = LoadOptions { concurrency, is_offline: true, ..options };
        let lora = lora.clone();
        let log = |line: &str| note(line);
        let settings = Settings {
            models: named(models),
            loader: Arc::new(move |source| pollster::block_on(lora.load(source, &options))),
            max_loaded: max_loaded.into(),
            access: Access { api_key, origins: allow_origin, is_loopback },
            fetches_images: fetch_images,
            log,
        };
        server::serve(listener, settings, || server::first_signal(log))
    }
}

/// Models whose short names are the same go by what they were given as.
fn named(sources: Vec<String>) -> Vec<ServedModel> {
    let mut models = Vec::<ServedModel>::new();
    for source in &sources {
        let is_taken = sources.iter().any(|other| other != source && short_name(other) == short_name(source));
        let name = if is_taken { without_query(source).into() } else { short_name(source) };
        if models.iter().all(|model| model.source != *source) {
            models.push(ServedModel { name, source: source.clone() });
        }
    }
    models
}

/// A query may hold a signature.
fn without_query(source: &str) -> &str {
    source.split_once('?').filter(|(url, _)| url.contains("://")).map_or(source, |(url, _)| url)
}

/// A hub id as it is, or else the name of the file or folder.
fn short_name(source: &str) -> String {
    let path = Path::new(without_query(source));
    if !path.exists() && !source.contains("://") {
        return source.into();
    }
    let path = std::path::absolute(path).unwrap_or(path.into());
    let name = if is_gguf(without_query(source)) { path.file_stem() } else { path.file_name() };
    name.map_or(source.into(), |name| name.to_string_lossy().into())
}
