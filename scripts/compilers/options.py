"""The command line."""

import argparse
import os
from dataclasses import dataclass
from pathlib import Path

from .amd import Amd
from .compiler import Compiler
from .direct3d import Dxc, Fxc
from .intel import Intel
from .nvidia import Nvidia

COMPILERS = {compiler.name: compiler for compiler in (Amd(), Intel(), Nvidia(), Dxc(), Fxc())}

DESCRIPTION = """Compiles Weft's kernels with the compilers of real GPUs, and fails unless all are accepted and
within their budgets.
With no files, --presets, --models or --op-table, it takes every preset and the op table."""


@dataclass(frozen=True)
class Options:
    files: list[Path]
    compilers: list[Compiler]
    presets: list[str]
    models: list[str]
    op_table: bool
    only: str
    loops: bool
    json: Path | None
    jobs: int
    limit: int
    fresh: bool
    weft: Path | None
    variants: Path | None

    @property
    def widths(self) -> list[int]:
        return sorted({width for compiler in self.compilers for width in compiler.widths})

    @property
    def everything(self) -> bool:
        return not (self.files or self.presets or self.models or self.op_table)


def names(text: str) -> list[str]:
    return list(dict.fromkeys(text.split(",")))


def compilers(text: str) -> list[Compiler]:
    for name in names(text):
        if name not in COMPILERS:
            raise argparse.ArgumentTypeError(f"there is no compiler {name!r} (these exist: {', '.join(COMPILERS)})")
    return [COMPILERS[name] for name in names(text)]


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text} is not a positive whole number")
    return int(text)


def file(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"there is no file {text}")
    return Path(text)


def program(text: str) -> Path:
    return file(text).resolve()


def new_file(text: str) -> Path:
    if Path(text).is_dir() or not Path(text).parent.is_dir():
        raise argparse.ArgumentTypeError(f"cannot write {text}")
    return Path(text)


def parse() -> Options:
    parser = argparse.ArgumentParser(prog="scripts/check-compilers", description=DESCRIPTION)
    add = parser.add_argument
    cores = len(os.sched_getaffinity(0))
    add("files", nargs="*", type=file, metavar="FILE.wgsl", help="compile these files")
    add("--compilers", type=compilers, default=",".join(COMPILERS), metavar="A,B", help="default: %(default)s")
    add("--presets", type=names, default=[], metavar="A,B", help="compile these presets of `weft synth`, or `all`")
    add("--models", type=names, default=[], metavar="A,B", help="compile these models, and hold them to the budgets")
    add("--op-table", action="store_true", help="compile the op table's variants, with FXC and DXC")
    add("--only", default="", metavar="TEXT", help="keep the shaders whose names contain this")
    add("--loops", action="store_true", help="show the counts of each shader and each of its loops")
    add("--json", type=new_file, metavar="FILE", help="write every result and count here")
    add("--jobs", type=positive, default=cores, metavar="N", help="compile this many at once (default: %(default)s)")
    add("--limit", type=positive, default=600, metavar="SECONDS", help="for one shader (default: %(default)s)")
    add("--fresh", action="store_true", help="compile again what the cache has")
    add("--weft", type=program, metavar="FILE", help="use this binary, and build none")
    add("--variants", type=file, metavar="FILE", help="use this wgsl-variants.json, and run no test")
    return Options(**vars(parser.parse_args()))
