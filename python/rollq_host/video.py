"""Films the first episode that is played, for `rollq eval --video`."""

import shutil
import subprocess
from pathlib import Path
from typing import Any

import numpy as np

from .faults import FatalError
from .forms import CurrentForm
from .layers import innermost, is_a, parameters_of
from .observations import Array

_DEFAULT_RATE = 30
# Browsers slow down a GIF whose frames last less than two hundredths of a second.
_SHORTEST_GIF_FRAME = 2


class GifWriter:
    """Writes each frame as it comes, so that a long episode needs no more memory."""

    def __init__(self, path: Path, rate: float) -> None:
        try:
            from PIL import GifImagePlugin, Image
        except ImportError:
            raise FatalError("--video needs Pillow for a GIF: pip install pillow") from None
        self._gif, self._images = GifImagePlugin, Image
        self._file = path.open("wb")
        self._rate = rate
        self._frames = self._hundredths = 0

    def add(self, frame: Array) -> None:
        self._frames += 1
        length = round(100 * self._frames / self._rate) - self._hundredths
        if length < _SHORTEST_GIF_FRAME and self._frames > 1:
            return
        length = max(length, _SHORTEST_GIF_FRAME)
        self._hundredths += length
        image = self._images.fromarray(frame).quantize(method=self._images.Quantize.FASTOCTREE)
        if self._frames == 1:
            self._file.writelines(self._gif.getheader(image, info={"loop": 0})[0])
        self._file.writelines(
            self._gif.getdata(image, duration=10 * length, include_color_table=True)
        )

    def close(self) -> None:
        self._file.write(b";")
        self._file.close()


class FfmpegWriter:
    def __init__(self, path: Path, rate: float, first: Array) -> None:
        if not shutil.which("ffmpeg"):
            raise FatalError(f"--video needs ffmpeg for {path.suffix}; install it, or name a .gif")
        height, width, _ = first.shape
        source = f"-f rawvideo -pixel_format rgb24 -video_size {width}x{height} -framerate {rate}"
        # Players take only this pixel format, which needs even sides.
        target = "-vf pad=ceil(iw/2)*2:ceil(ih/2)*2 -pix_fmt yuv420p"
        self._process = subprocess.Popen(
            [
                "ffmpeg",
                "-y",
                "-loglevel",
                "error",
                *source.split(),
                "-i",
                "-",
                *target.split(),
                path,
            ],
            stdin=subprocess.PIPE,
        )

    def add(self, frame: Array) -> None:
        assert self._process.stdin
        try:
            self._process.stdin.write(frame.tobytes())
        except BrokenPipeError:
            self.close()

    def close(self) -> None:
        self._process.communicate()
        if self._process.returncode != 0:
            raise FatalError(f"--video: ffmpeg exited with status {self._process.returncode}")


class Filmed(CurrentForm):
    """The file is whole once the episode has ended."""

    def __init__(self, env: Any, path: Path) -> None:
        super().__init__(env)
        self._path = path
        self._writer: GifWriter | FfmpegWriter | None = None
        self._is_done = False

    def step(self, action: Any) -> Any:
        if self._is_done:
            return super().step(action)
        # Not at a reset, since the host also resets an environment that it only describes.
        writer = self._writer = self._writer or self._begin()
        result = super().step(action)
        writer.add(self._frame())
        if result[2] or result[3]:
            self._is_done = True
            writer.close()
        return result

    def _begin(self) -> GifWriter | FfmpegWriter:
        first = self._frame()
        self._shape = first.shape
        rate = getattr(self.env, "metadata", {}).get("render_fps") or _DEFAULT_RATE
        is_gif = self._path.suffix == ".gif"
        writer = GifWriter(self._path, rate) if is_gif else FfmpegWriter(self._path, rate, first)
        writer.add(first)
        return writer

    def _frame(self) -> Array:
        render = getattr(innermost(self.env), "render", None)
        # The older Gym is told the mode at each call.
        mode = {"mode": "rgb_array"} if render and "mode" in parameters_of(render) else {}
        try:
            drawn = self.env.render(**mode) if hasattr(self.env, "render") else None
        except NotImplementedError:
            drawn = None
        except Exception as error:
            if not is_a(error, "DependencyNotInstalled"):
                raise
            raise FatalError(f"--video: {error}") from None
        frame = np.asarray(drawn)
        if frame.ndim != 3 or frame.shape[2] != 3 or frame.dtype != np.uint8:
            found = f"{frame.dtype}{list(frame.shape)}" if frame.ndim else f"{drawn!r:.40}"
            raise FatalError(
                f"--video needs render() to give uint8[height, width, 3] in the render_mode "
                f"'rgb_array', and it gave {found}"
            )
        if self._writer and frame.shape != self._shape:
            raise FatalError(f"--video: its frames changed from {self._shape} to {frame.shape}")
        return frame
