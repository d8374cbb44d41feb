"""The real designer on a virtual screen, for scripts that drive it, time it and photograph it."""

import json
import os
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Self

ROOT = Path(__file__).resolve().parent.parent
SIZE = (1440, 900)
PATIENCE_SECS = 60


@dataclass
class Frame:
    """What the designer says of each frame that it draws."""

    at: float
    seconds: float
    last_seconds: float | None
    rows: str | None
    settled: bool


def build() -> Path:
    subprocess.run(["cargo", "build", "--release", "--bin", "designer"], cwd=ROOT, check=True)
    return ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release" / "designer"


class Window:
    def __init__(self, binary: Path, *files: Path, theme: str = "Light", scale: int = 1) -> None:
        self.command = [str(binary), *map(str, files)]
        self.theme, self.scale = theme, scale
        self.frames: list[Frame] = []

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            state = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
            (state / "designer.json").write_text(json.dumps({"version": 1, "theme": self.theme, "recent": []}))
            size = f"{SIZE[0] * self.scale}x{SIZE[1] * self.scale}x24"
            screen = subprocess.Popen(
                ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", size],
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                text=True,
            )
            cleanup.enter_context(screen)
            cleanup.callback(screen.terminate)
            assert screen.stdout
            self.environment = {name: value for name, value in os.environ.items() if name != "WAYLAND_DISPLAY"} | {
                "DISPLAY": f":{screen.stdout.readline().strip()}",
                "DBUS_SESSION_BUS_ADDRESS": "disabled:",
                "PENSTOCK_STATE_DIR": str(state),
                "PENSTOCK_TRACE": "1",
                "WINIT_X11_SCALE_FACTOR": str(self.scale),
            }
            self.launched = time.monotonic()
            self.designer = subprocess.Popen(self.command, env=self.environment, stderr=subprocess.PIPE, text=True)
            cleanup.callback(self.designer.wait)
            cleanup.callback(self.designer.terminate)
            threading.Thread(target=self._listen, daemon=True).start()
            self.settle()
            # There is no window manager to do this.
            self.send("search", "--onlyvisible", "--name", "Penstock", "windowmove", 0, 0, "windowfocus")
            self.cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.cleanup.close()

    def _listen(self) -> None:
        for line in self.designer.stderr or []:
            if line.startswith("{"):
                self.frames.append(Frame(time.monotonic(), **json.loads(line)))
            else:
                print(line, end="")

    def settle(self, quiet_secs: float = 0.3) -> None:
        """Waits until it has nothing left to do or to draw."""
        began = time.monotonic()
        while (
            not (self.frames and self.frames[-1].settled)
            or time.monotonic() < max(began, self.frames[-1].at) + quiet_secs
        ):
            if self.designer.poll() is not None or time.monotonic() > began + PATIENCE_SECS:
                raise RuntimeError("the designer ended, or never came to rest")
            time.sleep(0.02)

    def send(self, *arguments: object) -> None:
        subprocess.run(["xdotool", *map(str, arguments)], env=self.environment, check=True)

    def do(self, *arguments: object) -> None:
        self.send(*arguments)
        self.settle()

    def point(self, x: int, y: int) -> None:
        self.do("mousemove", x * self.scale, y * self.scale)

    def click(self, x: int, y: int, button: int = 1) -> None:
        self.point(x, y)
        self.do("click", button)

    def drag(self, start: tuple[int, int], end: tuple[int, int], let_go: bool = True) -> None:
        self.point(*start)
        self.do("mousedown", 1)
        self.point((start[0] + end[0]) // 2, (start[1] + end[1]) // 2)
        self.point(*end)
        if let_go:
            self.do("mouseup", 1)

    def type(self, text: str) -> None:
        self.do("type", "--", text)

    def press(self, *keys: str) -> None:
        for key in keys:
            self.do("key", key)

    def photograph(self, path: Path) -> None:
        subprocess.run(["import", "-window", "root", "-strip", path], env=self.environment, check=True)
