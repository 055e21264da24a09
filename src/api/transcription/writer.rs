//! A transcript as text, subtitles or JSON, a segment at a time.

use crate::engine::speech::language_name;
use crate::engine::{Segment, TranscribeOptions, Transcription, Word};
use serde_json::{Value as Json, json};

const VTT_HEADER: &str = "WEBVTT\n\n";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TranscriptFormat {
    Text,
    Srt,
    Vtt,
    Json,
    VerboseJson,
}

impl TranscriptFormat {
    pub const NAMES: &[(&str, Self)] = &[
        ("text", Self::Text),
        ("srt", Self::Srt),
        ("vtt", Self::Vtt),
        ("json", Self::Json),
        ("verbose_json", Self::VerboseJson),
    ];

    pub fn has_times(self) -> bool {
        !matches!(self, Self::Text | Self::Json)
    }

    pub fn media_type(self) -> &'static str {
        match self {
            Self::Text | Self::Srt => "text/plain; charset=utf-8",
            Self::Vtt => "text/vtt; charset=utf-8",
            Self::Json | Self::VerboseJson => "application/json",
        }
    }
}

pub struct TranscriptWriter {
    format: TranscriptFormat,
    translates: bool,
    /// So far.
    text: String,
    count: usize,
    segments: Vec<Json>,
    /// If they are asked for.
    words: Option<Vec<Json>>,
}

impl TranscriptWriter {
    pub fn new(format: TranscriptFormat, options: &TranscribeOptions) -> Self {
        let words = options.words.then(Vec::new);
        Self { format, translates: options.translate, text: String::new(), count: 0, segments: Vec::new(), words }
    }

    /// What the segment adds to the output. JSON comes only at the end.
    pub fn segment(&mut self, segment: &Segment) -> String {
        let added = self.add(segment);
        // An empty line would end a cue, and an arrow would start one.
        let line = Vec::from_iter(segment.text.split_whitespace()).join(" ");
        let times = |mark| format!("{} --> {}", clock(segment.start, mark), clock(segment.end, mark));
        match self.format {
            TranscriptFormat::Text => added.into(),
            TranscriptFormat::Srt => format!("{}\n{}\n{}\n\n", self.count, times(','), line.replace("-->", "-- >")),
            TranscriptFormat::Vtt => {
                let header = if self.count == 1 { VTT_HEADER } else { "" };
                let escaped = line.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
                format!("{header}{}\n{escaped}\n\n", times('.'))
            }
            TranscriptFormat::Json | TranscriptFormat::VerboseJson => String::new(),
        }
    }

    /// The rest of the output.
    pub fn end(self, transcription: &Transcription) -> String {
        match self.format {
            TranscriptFormat::Text if self.count > 0 => "\n".into(),
            TranscriptFormat::Vtt if self.count == 0 => VTT_HEADER.into(),
            TranscriptFormat::Json | TranscriptFormat::VerboseJson => self.into_json(transcription).to_string(),
            _ => String::new(),
        }
    }

    /// In a verbose stream, it also has the segment and its words.
    pub fn delta_event(&mut self, segment: &Segment) -> Json {
        let mut event = json!({ "type": "transcript.text.delta", "delta": self.add(segment) });
        if let Some(last) = self.segments.last() {
            event["segment"] = last.clone();
        }
        if self.words.is_some() {
            event["words"] = segment.words.iter().map(word_json).collect();
        }
        event
    }

    pub fn done_event(self, transcription: &Transcription) -> Json {
        let mut event = self.into_json(transcription);
        event["type"] = "transcript.text.done".into();
        event
    }

    /// Returns what that adds to the text.
    fn add<'a>(&mut self, segment: &'a Segment) -> &'a str {
        let Segment { start, end, text, words, tokens, window } = segment;
        if self.format == TranscriptFormat::VerboseJson {
            self.segments.push(json!({
                "id": self.count, "seek": window.first_frame, "start": start, "end": end, "text": text, "tokens": tokens,
                "temperature": rounded(window.temperature), "avg_logprob": rounded(window.mean_logprob),
                "compression_ratio": rounded(window.compression), "no_speech_prob": rounded(window.no_speech),
            }));
        }
        self.words.iter_mut().for_each(|all| all.extend(words.iter().map(word_json)));
        let added = if self.count == 0 { text.trim_start() } else { text };
        self.text += added;
        self.count += 1;
        added
    }

    pub fn into_json(self, transcription: &Transcription) -> Json {
        let seconds = transcription.seconds().unwrap_or(0.0);
        let mut json = json!({ "text": self.text.trim_end() });
        if self.format == TranscriptFormat::VerboseJson {
            json["task"] = if self.translates { "translate" } else { "transcribe" }.into();
            json["language"] = transcription.language().map(language_name).unwrap_or_default().into();
            json["language_code"] = transcription.language().into();
            json["duration"] = seconds.into();
            json["segments"] = self.segments.into();
        }
        if let Some(words) = self.words {
            json["words"] = words.into();
        }
        json["usage"] = json!({ "type": "duration", "seconds": seconds.ceil() as u64 });
        json
    }
}

fn word_json(Word { start, end, text }: &Word) -> Json {
    json!({ "word": text, "start": start, "end": end })
}

/// Widening alone would print digits that mean nothing.
fn rounded(number: f32) -> f64 {
    (f64::from(number) * 1e6).round() / 1e6
}

/// `mark` comes before the milliseconds.
fn clock(seconds: f64, mark: char) -> String {
    let milliseconds = (seconds * 1000.0).round() as u64;
    let seconds = milliseconds / 1000;
    format!("{:02}:{:02}:{:02}{mark}{:03}", seconds / 3600, seconds / 60 % 60, seconds % 60, milliseconds % 1000)
}
