"""Times the real designer on a virtual screen: `python bench/designer.py FILE.csv`, with the race's `orders.csv`."""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "scripts"))
from window import Window, build  # noqa: E402

REPEATS = 5
STEPS = 500
CANVAS = (600, 120)
EXPRESSION_FIELD = (1385, 213)


def graph(folder: Path, steps: list[str]) -> Path:
    path = folder / "graph.ron"
    path.write_text("Graph(version: 1, steps: [\n" + ",\n".join(steps) + "\n])\n")
    return path


def window_ready(binary: Path) -> Iterator[float]:
    """From starting the process to the end of its second frame, by which the first is on the screen."""
    for _ in range(REPEATS):
        with Window(binary) as window:
            yield window.frames[1].at - window.launched


def first_rows(binary: Path, data: Path) -> Iterator[float]:
    """From the frame that takes the file's name to the frame that draws its rows."""
    for _ in range(REPEATS):
        with Window(binary) as window:
            window.press("ctrl+shift+o", "ctrl+a")
            window.type(str(data))
            start = len(window.frames)
            window.press("Return")
            yield until_rows(window, start)


def until_rows(window: Window, start: int) -> float:
    frames = window.frames[start:]
    return next(frame.at for frame in frames[1:] if frame.rows) - (frames[0].at - frames[0].seconds)


def edited_preview(binary: Path, data: Path, folder: Path) -> Iterator[float]:
    """From the frame that takes a key to the frame that draws the expression's new values."""
    steps = [
        f'(name: "orders", step: Read(path: {json.dumps(str(data))}))',
        '(name: "priced", from: ["orders"], step: Calculate(columns: {"net": "quantity * 2 + 1"}))',
    ]
    with Window(binary, graph(folder, steps)) as window:
        window.press("ctrl+f")
        window.type("priced")
        window.press("Return")
        window.click(*EXPRESSION_FIELD)
        for digit in range(REPEATS):
            start = len(window.frames)
            window.type(str(digit))
            if window.frames[start].rows:
                raise RuntimeError("the key did not reach the expression")
            yield until_rows(window, start)


def large_graph(binary: Path, folder: Path) -> dict[str, list[float]]:
    """Frames while the pointer moves over 500 steps, all of them in sight and then at their actual size."""
    steps = [
        f'(name: "step {number}", from: ["step {number - 1}"], step: Filter(keep: "n > {number}"))'
        if number % 20
        else f'(name: "step {number}", step: Rows(columns: {{"n": "integer"}}, rows: [[1], [250], [999]]))'
        for number in range(STEPS)
    ]
    figures = {}
    with Window(binary, graph(folder, steps)) as window:
        for zoom, key in [("all in sight", "f"), ("actual size", "0")]:
            window.press(key)
            start = len(window.frames)
            for offset in range(0, 200, 5):
                window.send("mousemove", CANVAS[0] + offset, CANVAS[1] + offset)
                time.sleep(0.05)
            window.settle()
            frames = window.frames[start + 2 :]
            figures[f"frame, {STEPS} steps, {zoom}: our part"] = [frame.seconds for frame in frames]
            figures[f"frame, {STEPS} steps, {zoom}: with GL calls"] = [frame.last_seconds or 0 for frame in frames]
        window.settle(quiet_secs=2)
        drawn = len(window.frames)
        time.sleep(5)
        print(f"frames in 5 idle seconds: {len(window.frames) - drawn}")
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a large CSV file with a column `quantity`")
    parser.add_argument("--binary", type=Path, help="by default a release build is made")
    arguments = parser.parse_args()
    binary, data = arguments.binary or build(), arguments.data.resolve()
    with tempfile.TemporaryDirectory() as folder:
        figures = {
            "window ready": list(window_ready(binary)),
            "first rows": list(first_rows(binary, data)),
            "preview of an edited expression": list(edited_preview(binary, data, Path(folder))),
        } | large_graph(binary, Path(folder))
    for name, seconds in figures.items():
        print(f"{name}: median {statistics.median(seconds) * 1e3:.1f} ms, most {max(seconds) * 1e3:.1f} ms")


if __name__ == "__main__":
    main()
