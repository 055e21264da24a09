"""Gathers the shaders, gives each compiler its share, and reports."""

import sys
from concurrent.futures import ThreadPoolExecutor

from . import budgets, cargo, control, report, shaders
from .compiler import Compiler
from .direct3d import Fxc
from .options import Options, parse
from .process import say
from .runner import Result, Runner
from .shaders import Shader


def preset_shaders(options: Options) -> list[Shader]:
    if not (options.presets or options.everything):
        return []
    weft = options.weft or cargo.build_weft()
    presets = shaders.preset_names(weft) if options.presets in ([], ["all"]) else options.presets
    say("writing the presets' shaders")
    return [shader for preset in presets for shader in shaders.of_preset(weft, preset, options.widths)]


def model_shaders(options: Options) -> list[Shader]:
    if not options.models:
        return []
    weft = options.weft or cargo.build_weft()
    return [shader for model in options.models for shader in shaders.of_model(weft, model, options.widths)]


def op_table_shaders(options: Options) -> list[Shader]:
    wanted = options.op_table or options.everything
    if not (wanted and any(compiler.takes_op_table for compiler in options.compilers)):
        return []
    return shaders.of_op_table(options.variants or cargo.write_variants())


def share_out(options: Options) -> dict[Compiler, list[Shader]]:
    files, presets, op_table = shaders.of_files(options.files), preset_shaders(options), op_table_shaders(options)
    presets += model_shaders(options)
    shares = {}
    for compiler in options.compilers:
        share = [shader for shader in files if compiler.takes_file(shader)]
        share += [shader for shader in presets if shader.width in compiler.widths]
        if compiler.takes_op_table:
            share += [shader for shader in op_table if compiler.takes_file(shader)]
        shares[compiler] = [shader for shader in share if options.only in shader.name]
    return shares


def compile_share(runner: Runner, compiler: Compiler, share: list[Shader], show_loops: bool) -> list[Result]:
    if not share:
        return []
    if isinstance(compiler, Fxc):
        control.require_refusal(runner)
    report.print_heading()
    results = []
    for result in runner.results(compiler, share):
        report.print_row(compiler, result)
        if show_loops:
            report.print_loops(result)
        results.append(result)
    return results


def main() -> None:
    options = parse()
    shares = share_out(options)
    if not any(shares.values()):
        sys.exit("error: these options leave no shader to compile")

    pool = ThreadPoolExecutor(options.jobs)
    runner = Runner(cargo.build_translator(), pool, options.limit, options.fresh)
    try:
        results = {each: compile_share(runner, each, share, options.loops) for each, share in shares.items()}
    finally:
        pool.shutdown(cancel_futures=True)

    report.print_failures(results)
    report.print_summaries(results)
    if options.json:
        report.write_json(options.json, results)
    misses = budgets.judge(results)
    sys.stdout.flush()
    if failures := sum(not result.accepted for own in results.values() for result in own):
        sys.exit(f"error: {failures} not accepted")
    if misses:
        sys.exit(f"error: {misses} over budget")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
