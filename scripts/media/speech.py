"""Whisper's text against transformers' and against what was said, from every format, and its word times."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import transformers

from .clips import LIBRIVOX, RECORDINGS, make, run

MOST_ERRORS = {"openai/whisper-tiny": 2, "openai/whisper-base": 1}
# ffmpeg's options for each file. A browser writes WebM as a stream, with no length.
FORMATS = {
    "8k.wav": "-ar 8000 -c:a pcm_mulaw",
    "six.wav": "-ar 96000 -ac 6 -c:a pcm_s24le",
    "a.mp3": "-ar 44100 -ac 2",
    "a.flac": "-ar 22050",
    "a.m4a": "-ar 48000 -ac 2",
    "vorbis.ogg": "-ar 32000 -c:a libvorbis",
    "opus.ogg": "-c:a libopus -b:a 12k -application voip",
    "long-frames.opus": "-frame_duration 120 -ac 2",
    "a.webm": "-c:a libopus -ac 2 -b:a 128k -live 1",
}


def words_of(text: str) -> list[str]:
    return re.findall(r"[\w']+", text.lower().replace("mr.", "mister"))


def word_errors(heard: list[str], said: list[str]) -> int:
    row = list(range(len(said) + 1))
    for count, word in enumerate(heard, 1):
        above, row = row, [count]
        for at, other in enumerate(said):
            row.append(min(above[at] + (word != other), above[at + 1] + 1, row[at] + 1))
    return row[-1]


def generate(model: Any, processor: Any, clip: Path, **options: Any) -> Any:
    samples, rate = soundfile.read(clip, dtype="float32")
    is_long = len(samples) > 30 * rate
    whole = {"truncation": False, "padding": "longest"} if is_long else {}
    inputs = processor(samples, sampling_rate=rate, return_tensors="pt", return_attention_mask=True, **whole)
    return model.generate(**inputs, **{"return_timestamps": is_long, "task": "transcribe"} | options)


def word_time_error(weft: str, name: str, model: Any, processor: Any) -> float:
    """The median distance of the words' ends."""
    ours = json.loads(run(weft, "transcribe", name, RECORDINGS[0], "--format=json", "--words"))["words"]
    output = generate(model, processor, RECORDINGS[0], return_token_timestamps=True, return_timestamps=True)
    tokens = [processor.decode([token], skip_special_tokens=True) for token in output["sequences"][0].tolist()]
    timed = [(text, time) for text, time in zip(tokens, output["token_timestamps"][0].tolist(), strict=True) if text]
    ends = [time for (_, time), (after, _) in zip(timed, [*timed[1:], (" ", 0)], strict=True) if after[0] == " "]
    return float(np.median([abs(word["end"] - end) for word, end in zip(ours, ends, strict=True)]))


def compare(weft: str, folder: Path) -> bool:
    results = []

    def report(is_met: bool, text: str) -> None:
        print("met   " if is_met else "MISSED", text, flush=True)
        results.append(is_met)

    clips = make(folder)
    said = [words_of(line) for line in re.findall("<s>(.*)</s>", (LIBRIVOX / "transcription").read_text())]
    for name, most in MOST_ERRORS.items():
        heard = run(weft, "transcribe", name, *RECORDINGS).splitlines()
        errors = sum(word_errors(words_of(line), words) for line, words in zip(heard, said, strict=True))
        report(errors <= most, f"{name}: {errors} errors in {sum(map(len, said))} words")
        model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(name, attn_implementation="eager")
        processor = transformers.AutoProcessor.from_pretrained(name)
        for clip, task in [("de", "transcribe"), ("es", "transcribe"), ("de", "translate"), ("long", "transcribe")]:
            tokens = generate(model, processor, clips[clip], task=task)[0]
            theirs = processor.decode(tokens, skip_special_tokens=True).strip()
            flags = ["--translate"] * (task == "translate")
            for backend in ["cpu", "gpu"] if "tiny" in name else ["cpu"]:
                ours = run(weft, "transcribe", name, clips[clip], "--backend", backend, *flags).strip()
                report(ours == theirs, f"{name}, {task} {clip} on the {backend}")
                if ours != theirs:
                    print(ours, theirs, sep="\n")
        distance = word_time_error(weft, name, model, processor)
        report(distance <= 0.04, f"{name}: words end {distance:.2f} s from transformers'")

    plan = run(weft, "inspect", "openai/whisper-tiny", "--plan", "--backend=gpu")
    dispatches = int(re.findall(r"Decoding step.* (\d+) dispatches", plan)[0])
    report(dispatches <= 55, f"a token of whisper-tiny takes {dispatches} dispatches")
    for file, options in FORMATS.items():
        run("ffmpeg", "-y", "-i", RECORDINGS[4], *options.split(), folder / file)
        heard_text = run(weft, "transcribe", "openai/whisper-base", folder / file)
        report(word_errors(words_of(heard_text), said[4]) == 0, f"{file}: {heard_text.strip()}")
    for sound in ["sine 0", "whitenoise vol 0.0005", "pinknoise vol 0.02"]:
        run("sox", "-R", "-n", "-r", 16000, folder / "quiet.wav", "synth", 8, *sound.split())
        heard_text = run(weft, "transcribe", "openai/whisper-tiny", folder / "quiet.wav")
        report(not heard_text, f"{sound}: {heard_text!r}")
    return all(results)
