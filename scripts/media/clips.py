"""Clips of speech: LibriVox's from Debian's pocketsphinx-testdata, and others that espeak-ng speaks."""

import subprocess
from pathlib import Path

LIBRIVOX = Path("/usr/share/pocketsphinx/test/data/librivox")
RECORDINGS = sorted(LIBRIVOX.glob("*.wav"))
SPOKEN = {
    "de": "Guten Morgen. Das Wetter ist heute sehr schön, und wir gehen zusammen in die Stadt.",
    "es": "Buenos días. Hoy hace buen tiempo y vamos juntos a la ciudad para comprar pan.",
    "en-us": "The weaver sits at her loom every morning. She passes the thread from left to right, and back again. "
    "When the sun goes down, she has made two meters of blue cloth. On Saturday she takes it to the market, "
    "where people from the whole valley come to buy it. With the money she pays for wool and for her children's "
    "books. In winter the days are short, so she works by the light of a lamp. Her daughter is nine years old, "
    "and wants to learn the trade. Next spring they will build a second loom together, from the wood of an old "
    "apple tree that fell in the storm.",
}


def run(*command: object) -> str:
    return subprocess.run([str(word) for word in command], check=True, capture_output=True, text=True).stdout


def make(folder: Path) -> dict[str, Path]:
    """By language, and `long` for one of over a minute."""
    clips = {name: folder / f"{name}.wav" for name in [*SPOKEN, "long"]}
    for voice, text in SPOKEN.items():
        run("espeak-ng", "-v", voice, "-s", 140, "-w", folder / "spoken.wav", text)
        run("sox", "-D", "-v", 0.8, folder / "spoken.wav", "-r", 16000, clips[voice])
    run("sox", *RECORDINGS, clips["en-us"], clips["long"])
    return clips
