"""The WGSL to compile: the presets', the op table's, or files that the user names."""

import hashlib
import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from .places import SHADERS
from .process import require, text

# More than any preset's header, and more than any whole preset.
HEADER_BYTES = 32 << 20
MODEL_BYTES = 64 << 30
# What the name of a model that is no preset starts with.
MODELS = "models/"

OPTIONAL_FEATURE = re.compile(r"^enable |\bsubgroup[A-Z]\w*\(|@builtin\(\w*subgroup", re.MULTILINE)


@dataclass(frozen=True)
class Shader:
    name: str
    path: Path
    # The preset that uses it, and the narrowest subgroup of the device that it was written for.
    preset: str | None = None
    width: int | None = None

    @property
    def kernel(self) -> str:
        """Of a preset's shader."""
        return self.path.stem.split("-")[1]

    def constant(self, name: str) -> int:
        """One that the source gives as a plain number."""
        found = re.search(rf"^const {name} = (\d+)u;", self.path.read_text(), re.MULTILINE)
        if not found:
            sys.exit(f"error: {self.name} has no constant {name}")
        return int(found[1])

    def is_portable(self) -> bool:
        return not OPTIONAL_FEATURE.search(self.path.read_text(errors="replace"))


def preset_names(weft: Path) -> list[str]:
    usage = subprocess.run([weft, "synth", "--help"], capture_output=True, text=True, check=True).stdout
    listed = re.search(r"One of: (.+)", usage)
    if not listed:
        sys.exit("error: `weft synth --help` does not list the presets")
    return listed[1].split(", ")


def write_hollow_model(weft: Path, preset: str, path: Path) -> None:
    """The whole preset's header, with a hole for its weights. Which shaders it uses depends only on the header."""
    command: list[str | Path] = [weft, "synth", preset, "/dev/stdout"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as synth:
        assert synth.stdout and synth.stderr
        start = synth.stdout.read(HEADER_BYTES)
        synth.kill()
        if not start:
            sys.exit(text(synth.stderr.read()).strip())
    with path.open("wb") as file:
        file.write(start)
        file.truncate(MODEL_BYTES)


def of_preset(weft: Path, preset: str, widths: Iterable[int]) -> list[Shader]:
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch) / "model.gguf"
        write_hollow_model(weft, preset, model)
        return written([weft, "inspect", model], preset, widths)


def of_model(weft: Path, model: str, widths: Iterable[int]) -> list[Shader]:
    """A checkpoint is taken in Q8_0."""
    flags = [] if model.endswith(".gguf") else ["--quant", "q8_0"]
    return written([weft, "inspect", model, *flags], f"{MODELS}{Path(model).name}", widths)


def written(inspect: list[str | Path], name: str, widths: Iterable[int]) -> list[Shader]:
    shaders = []
    for width in widths:
        folder = SHADERS / name / f"w{width}"
        shutil.rmtree(folder, ignore_errors=True)
        folder.parent.mkdir(parents=True, exist_ok=True)
        require([*inspect, "--shaders", folder, "--subgroup", str(width)])
        paths = sorted(folder.glob("*.wgsl"))
        if not paths:
            sys.exit(f"error: weft wrote no shaders for {name}")
        shaders += [Shader(f"{name}/w{width}/{path.stem}", path, name, width) for path in paths]
    return shaders


def of_op_table(variants: Path) -> list[Shader]:
    """A variant is named by its kernel and a hash of its settings, which its file ends with."""
    sources: dict[str, str] = json.loads(variants.read_text())
    folder = SHADERS / "ops"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    shaders = []
    for variant, source in sources.items():
        kernel, settings = variant.split(" ", 1)
        name = f"{kernel}-{hashlib.sha256(settings.encode()).hexdigest()[:10]}"
        path = folder / f"{name}.wgsl"
        path.write_text(f"{source}\n// {settings}\n")
        shaders.append(Shader(f"ops/{name}", path))
    return shaders


def of_files(paths: Iterable[Path]) -> list[Shader]:
    return [Shader(str(path), path.resolve()) for path in paths]
