"""Seeded sounds, for the models that hear, and one of them as ffmpeg writes it in each format."""

import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

RATE = 16_000
FORMATS = {
    "stereo.wav": "-ar 22050 -ac 2 -c:a pcm_u8",
    "stereo.mp3": "-ar 44100 -ac 2 -b:a 64k",
    "six.flac": "-ar 24000 -ac 6 -sample_fmt s16",
    "stereo.m4a": "-ar 48000 -ac 2 -b:a 64k",
    "vorbis.ogg": "-ar 32000 -c:a libvorbis",
    "opus.ogg": "-c:a libopus -frame_duration 120",
    # As a browser records it, with no length.
    "opus.webm": "-c:a libopus -ac 2 -ar 48000 -live 1",
}


def write_chirps(path: Path, seconds: float) -> Any:
    """Tones that change five times a second, over noise. Returns the samples as the file has them."""
    random = np.random.default_rng(round(100 * seconds))
    count = round(seconds * RATE)
    steps = np.arange(count) // (RATE // 5)
    pitches = np.exp(random.uniform(np.log(100), np.log(6000), steps[-1] + 1))[steps]
    loudness = random.uniform(0.02, 0.6, steps[-1] + 1)[steps]
    samples = loudness * np.sin(2 * np.pi * np.cumsum(pitches) / RATE) + 0.003 * random.standard_normal(count)
    soundfile.write(path, samples, RATE, "PCM_16")
    return soundfile.read(path, dtype="float32")[0]


def record(folder: Path) -> None:
    write_chirps(folder / "source.wav", 0.6)
    for name, options in FORMATS.items():
        subprocess.run(["ffmpeg", "-i", "source.wav", *options.split(), "-bitexact", name], cwd=folder, check=True)
