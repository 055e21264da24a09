"""The pass marks, on made-up figures."""

import io
import json
import unittest
from contextlib import redirect_stdout

import judge


def json_lines(values: list[object]) -> str:
    return "\n".join(map(json.dumps, values))


def steps(ms_by_rows: dict[int, float]) -> str:
    return json_lines([{"prompt_tokens": rows, "prefill_tok_s": 1e3 * rows / ms} for rows, ms in ms_by_rows.items()])


def attention(*, all_keys: float, dense: float) -> str:
    row = {"sizes": "256/256", "depth": 32768, "all_keys_ms": all_keys, "dense_ms": dense, "sparse_ms": 1}
    return json.dumps({"attention": [row]})


def starts(*, cold: list[float], warm: list[float], check_pipelines: int = 5) -> str:
    """Rounds in which a start takes these seconds with the check, and one second without it."""

    def report(seconds: float, pipelines: int) -> dict[str, float]:
        return {"device_s": 0, "load_s": 0, "prompt_s": seconds, "first_token_s": seconds, "pipelines": pipelines}

    rounds: list[object] = []
    for cache, times in {"cold": cold, "warm": warm}.items():
        for seconds in times:
            checked = report(seconds, 17 + check_pipelines)
            rounds.append({"cache": cache, "checked": checked, "remembered": report(1, 17)})
    return json_lines(rounds)


class Marks(unittest.TestCase):
    def is_met(self, gate: str, *arguments: str) -> bool:
        with redirect_stdout(io.StringIO()) as printed:
            met = judge.CHECKS[gate](*arguments)
        self.assertFalse(met and "MISSED" in printed.getvalue(), "it printed a miss and passed")
        return met

    def test_sparse_attention_must_beat_both_other_paths(self) -> None:
        self.assertTrue(self.is_met("sparse", attention(all_keys=16, dense=4)))
        self.assertFalse(self.is_met("sparse", attention(all_keys=16, dense=3.9)))
        self.assertFalse(self.is_met("sparse", attention(all_keys=3.9, dense=4)))

    def test_a_cliff_is_missed_at_any_number_of_rows(self) -> None:
        smooth = {1: 100.0, 4: 150.0, 16: 480.0, 17: 520.0, 32: 900.0, 33: 950.0}
        self.assertTrue(self.is_met("rows", steps(smooth)))
        for rows, ms in {4: 610, 16: 920, 17: 620, 33: 1800}.items():
            with self.subTest(rows=rows):
                self.assertFalse(self.is_met("rows", steps(smooth | {rows: ms})))

    def test_fast_precision_must_round_and_keep_perplexity_within_its_limit(self) -> None:
        self.assertTrue(self.is_met("precision", "a model", "PPL = 10.029", "PPL = 10.000"))
        for fast in ("10.031", "9.969", "10.000"):
            with self.subTest(fast=fast):
                self.assertFalse(self.is_met("precision", "a model", f"PPL = {fast}", "PPL = 10.000"))

    def test_steps_that_stop_short_of_17_rows_are_missed(self) -> None:
        self.assertFalse(self.is_met("rows", steps({1: 100, 16: 480})))

    def test_the_check_at_load_has_a_limit_for_each_kind_of_start(self) -> None:
        self.assertTrue(self.is_met("start", starts(cold=[1.24], warm=[1.09])))
        self.assertFalse(self.is_met("start", starts(cold=[1.25], warm=[1.09])))
        self.assertFalse(self.is_met("start", starts(cold=[1.24], warm=[1.11])))

    def test_starts_are_judged_by_their_median(self) -> None:
        self.assertTrue(self.is_met("start", starts(cold=[1, 9, 1], warm=[1])))
        self.assertFalse(self.is_met("start", starts(cold=[2, 1, 2], warm=[1])))

    def test_starts_that_do_not_differ_by_the_check_are_missed(self) -> None:
        self.assertFalse(self.is_met("start", starts(cold=[1], warm=[1], check_pipelines=0)))

    def test_every_run_must_exit_with_0(self) -> None:
        self.assertTrue(self.is_met("exits", "3", "0\n0\n0"))
        self.assertFalse(self.is_met("exits", "3", "0\n139\n0"))
        self.assertFalse(self.is_met("exits", "3", "0\n0"))
