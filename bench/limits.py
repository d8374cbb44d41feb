#!/usr/bin/env python3
"""Measures what the race does not: a tiny run, the gain from threads, and memory under a budget.

Run it from the project's root; docs/performance.md has the method.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import data


def run(runner: str, job: str, folder: Path, options: Sequence[str] = ()) -> tuple[float, int]:
    """The seconds and the peak resident megabytes of one whole process."""
    extension = "csv" if job in ("clean", "lookup") else "parquet"
    with tempfile.TemporaryDirectory() as scratch:
        parameters = ["--param", f"data={folder}", "--param", f"out={scratch}/out.{extension}"]
        start = time.perf_counter()
        process = subprocess.Popen([runner, f"bench/{job}.ron", *parameters, *options, "--quiet"])
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    if status != 0:
        raise SystemExit(f"{job} failed")
    return seconds, usage.ru_maxrss // 1024


def inputs(rows: int) -> Path:
    folder = Path(tempfile.gettempdir()) / f"race-{rows}-1"
    data.generate(folder, rows, 1)
    return folder


def small(runner: str) -> None:
    folder = inputs(428)
    for job in ("clean", "lookup", "sort"):
        seconds = statistics.median(run(runner, job, folder)[0] for _ in range(21))
        print(f"{job:8}428 rows in {seconds * 1000:.0f} ms")


def threads(runner: str) -> None:
    folder = inputs(5_000_000)
    engines = (["--engine", "local"], ["--engine", "parallel", "--set", "threads=2"])
    for job in ("clean", "lookup"):
        # In turn, so that a change in the machine's load falls on both.
        pairs = [[run(runner, job, folder, engine)[0] for engine in engines] for _ in range(12)][1:]
        one, two = map(statistics.median, zip(*pairs, strict=True))
        print(f"{job:8}local {one:.3f} s, two threads {two:.3f} s, {one / two:.2f}x")


def memory(runner: str) -> None:
    folder = inputs(50_000_000)
    for job in ("sort", "group", "join"):
        seconds, peak = run(runner, job, folder, ["--set", "memory=512MB"])
        print(f"{job:8}50 million rows under memory=512MB in {seconds:.1f} s, peak {peak} MB")


def main() -> None:
    measures = {measure.__name__: measure for measure in (small, threads, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", default=list(measures), help=f"default: {' '.join(measures)}")
    parser.add_argument("--runner", default="target/release/runner")
    args = parser.parse_args()
    for name in args.measures:
        measures[name](args.runner)


if __name__ == "__main__":
    main()
