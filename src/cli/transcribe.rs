//! `weft transcribe`.

use super::flags::one_of;
use super::io::print;
use super::progress::seconds_bar;
use crate::api::transcription::{TranscriptFormat, TranscriptWriter};
use crate::error::{Result, ensure, error};
use crate::{Audio, LoadOptions, Model, SharedModel, TranscribeOptions};
use clap::Args;
use futures_util::stream::{self, StreamExt};
use indicatif::ProgressBar;
use std::cell::Cell;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

const FORMATS: &[(&str, TranscriptFormat)] = &[
    ("text", TranscriptFormat::Text),
    ("srt", TranscriptFormat::Srt),
    ("vtt", TranscriptFormat::Vtt),
    ("json", TranscriptFormat::VerboseJson),
];

#[derive(Args)]
#[command(after_help = "With several recordings, each gets one line of text or of JSON, in their order.")]
pub struct Transcribe {
    model: String,
    /// WAV, MP3, FLAC, M4A, Ogg or WebM; - is stdin
    #[arg(required = true)]
    audio: Vec<PathBuf>,
    /// What to print; json has each segment with its times
    #[arg(long, default_value = "text", ignore_case = true, value_parser = one_of(FORMATS))]
    format: TranscriptFormat,
    /// The language that is spoken, such as de or german [default: detected]
    #[arg(long)]
    language: Option<String>,
    /// Write English, whatever the language
    #[arg(long)]
    translate: bool,
    /// Text to go on from, which suggests spellings and a style
    #[arg(long, value_name = "TEXT")]
    prompt: Option<String>,
    /// Give the times of each word too, with --format json
    #[arg(long)]
    words: bool,
    /// From 0 to 1; text that repeats itself is decoded again at higher ones
    #[arg(long, value_name = "X", default_value_t = 0.0)]
    temperature: f32,
}

impl Transcribe {
    pub async fn run(self, options: LoadOptions) -> Result<()> {
        let is_json = self.format == TranscriptFormat::VerboseJson;
        ensure!(is_json || !self.words, InvalidInput, "--words needs --format json");
        let is_a_line = is_json || self.format == TranscriptFormat::Text;
        ensure!(is_a_line || self.audio.len() == 1, InvalidInput, "subtitles are for one recording at a time");
        // A wrong name should not cost a download.
        let recordings = self.audio.iter().map(|path| open(path)).collect::<Result<Vec<_>>>()?;
        let concurrency = (recordings.len() == 1).then_some(1);
        let model = Model::load(&self.model, &LoadOptions { concurrency, ..options }).await?;
        let at_once = model.runner.max_running as usize;
        let output = Output { bar: seconds_bar("transcribing"), turn: Cell::new(0) };
        let model = model.share();
        let jobs = recordings.iter().enumerate().map(|(index, audio)| self.transcribe(&model, audio, index, &output));
        let mut rests = stream::iter(jobs).buffered(at_once);
        while let Some(rest) = rests.next().await {
            output.print(rest?)?;
            output.turn.set(output.turn.get() + 1);
        }
        Ok(())
    }

    /// Prints what it can, and returns the rest.
    async fn transcribe(&self, model: &SharedModel, audio: &Audio, index: usize, output: &Output) -> Result<String> {
        let options = TranscribeOptions {
            language: self.language.clone(),
            translate: self.translate,
            prompt: self.prompt.clone(),
            timestamps: self.format.has_times(),
            words: self.words,
            temperature: self.temperature,
            on_progress: Some(output.listener()),
        };
        let mut transcription = model.transcribe(audio, &options).await?;
        let mut writer = TranscriptWriter::new(self.format, &options);
        let is_one_of_several = self.audio.len() > 1;
        let mut unprinted = String::new();
        while let Some(mut segment) = transcription.next().await? {
            if is_one_of_several {
                segment.text = segment.text.replace('\n', " ");
            }
            unprinted += &writer.segment(&segment);
            if output.turn.get() == index && !unprinted.is_empty() {
                output.print(std::mem::take(&mut unprinted))?;
            }
        }
        let end = match self.format {
            TranscriptFormat::VerboseJson => format!("{}\n", writer.into_json(&transcription)),
            TranscriptFormat::Text if is_one_of_several => "\n".into(),
            _ => writer.end(&transcription),
        };
        Ok(unprinted + &end)
    }
}

struct Output {
    bar: ProgressBar,
    /// The recording whose text may be printed.
    turn: Cell<usize>,
}

impl Output {
    fn print(&self, text: String) -> Result<()> {
        // Text on the same terminal shows the progress itself, and the bar would overwrite a line that has not ended.
        if io::IsTerminal::is_terminal(&io::stdout()) {
            self.bar.finish_and_clear();
        }
        print(text)
    }

    /// For one recording, whose seconds it adds to those of the others.
    fn listener(&self) -> Arc<dyn Fn(f64, f64) + Send + Sync> {
        let bar = self.bar.clone();
        let counted = [AtomicU64::new(0), AtomicU64::new(0)];
        Arc::new(move |done, total| {
            let added = |at: usize, seconds: f64| seconds as u64 - counted[at].swap(seconds as u64, Ordering::Relaxed);
            bar.inc_length(added(0, total));
            bar.inc(added(1, done));
        })
    }
}

fn open(path: &Path) -> Result<Audio> {
    if path != Path::new("-") {
        return Audio::open(path);
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).map_err(|cause| error!(Io, "cannot read stdin: {cause}"))?;
    Audio::decode(bytes).map_err(|cause| cause.about("stdin"))
}
