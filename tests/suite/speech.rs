//! Transcribing with a seeded Whisper, whose window is two seconds. `scripts/acceptance speech` has released ones.

use crate::audio_files::samples_of;
use crate::served::*;
use crate::state::exact;
use crate::support::*;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::join_all;
use serde_json::{Value as Json, json};
use std::io::Write;
use weft_llm::{Audio, Backend, ErrorKind, Model, Segment, TranscribeOptions, Transcription};

fn cases() -> Vec<Json> {
    expected("whisper")["cases"].as_array().unwrap().clone()
}

fn sound(case: &Json) -> Audio {
    Audio::open(fixture("whisper").join(case["file"].as_str().unwrap())).unwrap()
}

fn options_of(case: &Json) -> TranscribeOptions {
    let mut options = TranscribeOptions::default();
    options.language = case["language"].as_str().map(String::from);
    options.prompt = case["prompt"].as_str().map(String::from);
    options.translate = case["translate"] == true;
    options.timestamps = case["timestamps"] == true;
    options
}

fn text_of(case: &Json) -> String {
    let segments = case["segments"].as_array().unwrap();
    String::from_iter(segments.iter().map(|segment| segment["text"].as_str().unwrap())).trim().into()
}

fn all(mut transcription: Transcription) -> Vec<Segment> {
    std::iter::from_fn(|| block_on(transcription.next()).unwrap()).collect()
}

fn whisper(backend: Backend) -> Model {
    load_on_shared_device(container("whisper"), &exact(backend))
}

#[test]
fn text_and_times_are_those_of_transformers() {
    for backend in [Backend::Cpu, Backend::Gpu] {
        let mut model = whisper(backend);
        for case in cases() {
            let described = |(at, Segment { text, start, end, .. })| match case["segments"][at]["end"].is_null() {
                false => json!({ "text": text, "start": start, "end": end }),
                true => json!({ "text": text }),
            };
            let segments = all(model.transcribe(&sound(&case), &options_of(&case)).unwrap());
            assert_eq!(
                Json::from_iter(segments.into_iter().enumerate().map(described)),
                case["segments"],
                "{backend:?}"
            );
        }
    }
}

#[test]
fn words_make_up_their_segment_and_have_the_same_times_on_both_backends() {
    let case = &cases()[5];
    let mut options = options_of(case);
    options.words = true;
    let [cpu, gpu] =
        [Backend::Cpu, Backend::Gpu].map(|on| all(whisper(on).transcribe(&sound(case), &options).unwrap()));
    assert!(cpu.iter().map(|segment| &segment.words).eq(gpu.iter().map(|segment| &segment.words)));
    assert_eq!(cpu.len(), case["segments"].as_array().unwrap().len());
    for Segment { start, end, text, words, .. } in cpu {
        assert_eq!(String::from_iter(words.iter().map(|word| word.text.replace(' ', ""))), text.replace(' ', ""));
        assert!(
            [start].into_iter().chain(words.iter().flat_map(|word| [word.start, word.end])).chain([end]).is_sorted()
        );
    }
}

#[test]
fn silence_has_no_text_and_a_long_one_keeps_the_times_after_it() {
    let mut model = whisper(Backend::Cpu);
    let options = TranscribeOptions::default();
    let mut samples = vec![0.0; 16_000 * 9];
    assert_eq!(all(model.transcribe(&Audio::from_samples(samples.clone(), 16_000), &options).unwrap()), []);
    samples.extend(samples_of(Ok(sound(&cases()[0]))).unwrap());
    let segments = all(model.transcribe(&Audio::from_samples(samples, 16_000), &options).unwrap());
    assert!(segments[0].start >= 8.0);
}

#[test]
fn recordings_share_steps_and_keep_their_own_text() {
    let options = exact(Backend::Gpu);
    let device = gpu(&options);
    let model = block_on(open(&fixture("whisper"), &options).unwrap().load(Some(device.clone()), &options)).unwrap();
    let model = model.share();
    let dispatches = |cases: &[Json]| {
        let before = device.counts().dispatches;
        let text = async |case: &Json| model.transcribe(&sound(case), &options_of(case)).await?.text().await;
        let texts = block_on(join_all(cases.iter().map(text)));
        assert!(texts.into_iter().map(Result::unwrap).eq(cases.iter().map(text_of)));
        device.counts().dispatches - before
    };
    dispatches(&cases());
    assert!(dispatches(&cases()[..4]) < 2 * dispatches(&cases()[..1]));
}

/// whisper-tiny has twice the layers, and may take 55.
#[test]
fn a_decoded_token_takes_few_dispatches() {
    let options = exact(Backend::Gpu);
    let device = gpu(&options);
    let mut model =
        block_on(open(&fixture("whisper"), &options).unwrap().load(Some(device.clone()), &options)).unwrap();
    let mut dispatches = |case: &Json| {
        let before = device.counts().dispatches;
        all(model.transcribe(&sound(case), &options_of(case)).unwrap());
        device.counts().dispatches - before
    };
    dispatches(&cases()[0]);
    // Detecting the language is one more step of one token.
    assert!((1..=27).contains(&(dispatches(&cases()[0]) - dispatches(&cases()[1]))));
}

#[test]
fn wrong_models_and_options_are_refused() {
    let (case, mut model) = (&cases()[0], whisper(Backend::Cpu));
    let error = model.transcribe(&sound(case), &options_of(&json!({ "language": "Klingon" }))).err().unwrap();
    assert_mentions(error, "en, de, ja");
    assert_eq!(block_on(model.logits(&[1])).unwrap_err().kind(), ErrorKind::Unsupported);
    let mut llama = load(&fixture("llama"), &exact(Backend::Cpu));
    assert_mentions(llama.transcribe(&sound(case), &options_of(case)).err().unwrap(), "Whisper");
    assert_mentions(run(weft().arg("run").arg(fixture("whisper")).arg("Hi")).error(), "transcribe");
}

#[test]
fn the_command_prints_each_format_from_a_converted_file() {
    let folder = tempfile::tempdir().unwrap();
    let model = folder.path().join("whisper.gguf");
    run(weft().arg("convert").arg(fixture("whisper")).arg(&model).arg("--quant=F32")).ok();
    let print = |arguments: &[&str]| {
        let flags = ["--backend=cpu", "--kv=f32"];
        run(weft().current_dir(fixture("whisper")).arg("transcribe").arg(&model).args(flags).args(arguments))
    };
    let (short, long) = (&cases()[0], &cases()[5]);
    assert_eq!(print(&["long.flac", "short.flac"]).ok(), format!("{}\n{}\n", text_of(long), text_of(short)));
    let first = &long["segments"][0];
    let [start, end] = ["start", "end"].map(|key| format!("00:00:{:06.3}", first[key].as_f64().unwrap()));
    let cue = format!("{start} --> {end}\n{}\n\n", first["text"].as_str().unwrap());
    assert!(print(&["long.flac", "--format=vtt"]).ok().starts_with(&format!("WEBVTT\n\n{cue}")));
    assert!(print(&["long.flac", "--format=srt"]).ok().starts_with(&format!("1\n{}2\n", cue.replace('.', ","))));
    let json: Json = serde_json::from_str(&print(&["long.flac", "--format=json"]).ok()).unwrap();
    assert_eq!((&json["text"], &json["duration"]), (&json!(text_of(long)), &json!(5.3)));
    assert_mentions(print(&["short.flac", "config.json"]).error(), "config.json");
}

fn post_form(served: &Served, route: &str, fields: &[(&str, &[u8])]) -> Reply {
    let mut body = Vec::new();
    for (name, value) in fields {
        body.extend(
            [format!("--cut\r\ncontent-disposition: form-data; name=\"{name}\"\r\n\r\n").as_bytes(), value, b"\r\n"]
                .concat(),
        );
    }
    body.extend(b"--cut--\r\n");
    let headers = format!("content-type: multipart/form-data; boundary=cut\r\ncontent-length: {}\r\n", body.len());
    let mut stream = served.send(&format!("POST /v1/audio/{route}"), &headers, "");
    stream.write_all(&body).unwrap();
    Reply::read(stream)
}

#[test]
fn the_server_transcribes_translates_and_streams() {
    let served = Served::new(&["whisper"]);
    let file = std::fs::read(fixture("whisper/short.flac")).unwrap();
    let post =
        |route: &str, more: &[(&str, &[u8])]| post_form(&served, route, &[&[("file", &file[..])], more].concat());
    assert_eq!(post("transcriptions", &[("model", b"whisper-1")]).json()["text"], text_of(&cases()[0]));
    assert_eq!(
        post("translations", &[("language", b"ja"), ("response_format", b"text")]).body.trim(),
        text_of(&cases()[2])
    );
    let stream = post("transcriptions", &[("stream", b"true")]);
    let events =
        Vec::from_iter(stream.events().into_iter().filter_map(|event| serde_json::from_str::<Json>(event).ok()));
    assert_eq!([&events[0]["delta"], &events[1]["text"]], [&json!(text_of(&cases()[0])); 2]);
    assert_eq!(post("transcriptions", &[("temperature", b"warm")]).error().0, 400);
    assert_eq!(post_form(&served, "transcriptions", &[]).error().0, 400);
    assert_eq!(post_form(&served, "transcriptions", &[("file", b"no audio")]).error().0, 400);
    assert_eq!(served.post("/v1/audio/transcriptions", &question()).error().0, 400);
    assert_eq!(served.post(CHAT, &question()).error().0, 400);
}

#[test]
fn the_server_takes_audio_in_a_chat() {
    let path = fixture("towers/chirps.flac");
    let flags = ["What?", "--temperature=0", "--max-tokens=24", "--backend=cpu", "--kv=f32", "--audio"];
    let wanted = run(weft().arg("run").arg(fixture("towers/gemma4")).args(flags).arg(&path)).ok();
    let audio = json!({ "data": BASE64_STANDARD.encode(std::fs::read(path).unwrap()), "format": "flac" });
    let content = json!([{ "type": "input_audio", "input_audio": audio }, { "type": "text", "text": "What?" }]);
    let request = with(question(), json!({ "messages": [{ "role": "user", "content": content }] }));
    assert_eq!(Served::new(&["towers/gemma4"]).post(CHAT, &request).content().as_str().unwrap().trim(), wanted.trim());
    assert_mentions(Served::new(&["llama"]).post(CHAT, &request).body, "audio is not supported");
}
