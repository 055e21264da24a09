//! OpenAI's requests to transcribe and to translate, and their responses.

mod writer;

pub use writer::{TranscriptFormat, TranscriptWriter};

use super::fields::{FLAG, Fields, NUMBER, Rule, TEXT, as_list, as_named};
use crate::audio::Audio;
use crate::engine::TranscribeOptions;
use crate::engine::model::Call;
use crate::error::{Result, ensure};
use serde_json::Value as Json;

const FIELDS: [&str; 7] =
    ["model", "language", "prompt", "response_format", "temperature", "timestamp_granularities", "stream"];

pub struct TranscriptionRequest {
    pub audio: Audio,
    pub options: TranscribeOptions,
    pub format: TranscriptFormat,
    pub is_streamed: bool,
}

impl TranscriptionRequest {
    /// `json` has the request's fields, but for the file.
    pub fn read(json: &Json, audio: Audio, translate: bool) -> Result<Self> {
        // The windows follow the model's own timestamps, whatever the strategy.
        let fields = Fields::of_request(json, "a request to transcribe")?.ignoring(&["chunking_strategy"]);
        fields.allow_only_in("a request to transcribe", &FIELDS)?;
        let formats = Rule("json, text, srt, vtt or verbose_json", |json| as_named(json, TranscriptFormat::NAMES));
        let format = fields.optional("response_format", formats)?.unwrap_or(TranscriptFormat::Json);
        let is_word: fn(&Json) -> Option<bool> = |json| as_named(json, &[("word", true), ("segment", false)]);
        let granularities = Rule("a list of \"word\" and \"segment\"", |json| as_list(json, is_word));
        let words = fields.optional("timestamp_granularities", granularities)?.unwrap_or_default().contains(&true);
        let is_streamed = fields.optional("stream", FLAG)? == Some(true);
        let is_subtitles = matches!(format, TranscriptFormat::Srt | TranscriptFormat::Vtt);
        ensure!(
            !is_streamed || !is_subtitles,
            InvalidInput,
            "subtitles cannot be streamed; stream verbose_json, which has times"
        );
        let is_verbose = format == TranscriptFormat::VerboseJson;
        ensure!(is_verbose || !words, InvalidInput, "timestamp_granularities needs the response_format verbose_json");
        let options = TranscribeOptions {
            language: fields.optional("language", TEXT)?.map(String::from),
            translate,
            prompt: fields.optional("prompt", TEXT)?.map(String::from),
            timestamps: format.has_times(),
            words,
            temperature: fields.optional("temperature", NUMBER)?.unwrap_or(0.0),
            on_progress: None,
        };
        Ok(Self { audio, options, format, is_streamed })
    }

    /// Passes each event of a stream to `send`. Without a stream, it returns the whole body.
    pub async fn run(self, call: Call, mut send: impl FnMut(Json)) -> Result<String> {
        let mut transcription = call.transcribe(&self.audio, &self.options).await?;
        let mut writer = TranscriptWriter::new(self.format, &self.options);
        let mut body = String::new();
        while let Some(segment) = transcription.next().await? {
            match self.is_streamed {
                true => send(writer.delta_event(&segment)),
                false => body += &writer.segment(&segment),
            }
        }
        match self.is_streamed {
            true => send(writer.done_event(&transcription)),
            false => body += &writer.end(&transcription),
        }
        Ok(body)
    }
}

/// Every field of a form is text. This gives it the type that it has in JSON.
pub fn add_form_field(fields: &mut Json, name: &str, text: String) {
    match name.split('[').next().unwrap_or(name) {
        name @ "timestamp_granularities" => {
            let earlier = fields[name].as_array().cloned().unwrap_or_default();
            fields[name] = earlier.into_iter().chain([text.into()]).collect();
        }
        name @ "temperature" => fields[name] = text.trim().parse::<f64>().map_or(text.into(), Json::from),
        // Python spells it with a capital.
        name @ "stream" => fields[name] = text.to_lowercase().parse::<bool>().map_or(text.into(), Json::from),
        name => fields[name] = text.into(),
    }
}
