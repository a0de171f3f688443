"""Records one episode of a stored policy, with no display."""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from rlbench.core.random import Purpose, seeds
from rlbench.envs.base import Env, task_for
from rlbench.envs.player import mask_from
from rlbench.errors import UserError
from rlbench.store.files import atomic
from rlbench.trial.policy import Policy

_CAPTION_HEIGHT, _SMALLEST_SIDE = 22, 200


class Recording(NamedTuple):
    path: Path
    steps: int
    score: float
    is_whole: bool
    sees: str | None = None


def record(env: Env, policy: Policy, path: Path, seed: int, max_steps: int) -> Recording:
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise UserError(f"{path}: a video's name ends in .gif or .mp4.")
    if seed < 0:
        raise UserError(f"--seed {seed}: a seed is 0 or more.")
    for driver in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER"):
        os.environ.setdefault(driver, "dummy")
    steps, score, is_over, sees = 0, 0.0, False, env.sees

    def frames(stage: gymnasium.Env[Any, Any]) -> Iterator[Image.Image]:
        nonlocal steps, score, is_over
        observation, info = stage.reset(seed=int(seeds(seed, Purpose.VIDEO)[0] >> np.uint64(33)))
        yield _captioned(_picture(stage), steps, score, sees)
        while not is_over and steps < max_steps:
            mask = mask_from(task_for(env).habits.mask, stage, observation, info)
            observation, reward, ended, cut, info = stage.step(policy.act(observation, mask))
            steps, score = steps + 1, score + float(np.sum(reward))  # type: ignore[call-overload]
            is_over = ended or cut or steps == task_for(env).max_steps
            yield _captioned(_picture(stage), steps, score, sees)

    path.parent.mkdir(parents=True, exist_ok=True)
    with env.stage() as stage:
        write = _write_gif if path.suffix.lower() == ".gif" else _write_mp4
        write(frames(stage), path, stage.metadata.get("render_fps", 30))
    return Recording(path, steps, score, is_over, sees)


def _picture(stage: gymnasium.Env[Any, Any]) -> Any:
    try:
        picture = np.asarray(stage.render())
    except NotImplementedError:
        picture = np.zeros(0)
    if picture.ndim < 2:
        raise UserError("This environment draws no pictures, so it can't be recorded.")
    if picture.dtype.kind == "f" and picture.max() <= 1:
        picture = 255 * picture
    zoom = max(1, _SMALLEST_SIDE // max(picture.shape[:2]))
    return picture.clip(0, 255).astype(np.uint8).repeat(zoom, axis=0).repeat(zoom, axis=1)


def _captioned(picture: Any, steps: int, score: float, sees: str | None) -> Image.Image:
    """The caption also keeps a GIF from merging steps that look alike."""
    height, width = picture.shape[:2]
    border = (0, 0, width % 2, _CAPTION_HEIGHT + height % 2)  # MP4 needs even sides
    image = ImageOps.expand(Image.fromarray(picture).convert("RGB"), border, "white")
    font = ImageFont.load_default(13)
    text = f"step {steps}   score {score:g}{f'   sees {sees}, not pixels' if sees else ''}"
    ImageDraw.Draw(image).text((4, height + 3), text, "black", font)
    return image


def _write_gif(frames: Iterable[Image.Image], path: Path, rate: float) -> None:
    first, *rest = (frame.quantize(method=Image.Quantize.FASTOCTREE) for frame in frames)
    with atomic(path) as file:
        first.save(
            file, "GIF", save_all=True, append_images=rest, duration=max(20, 1000 / rate), loop=0
        )


def _write_mp4(frames: Iterator[Image.Image], path: Path, rate: float) -> None:
    import imageio_ffmpeg

    first = next(frames)
    with contextlib.closing(
        imageio_ffmpeg.write_frames(path.absolute(), first.size, fps=rate, macro_block_size=2)
    ) as writer:
        writer.send(None)
        for frame in itertools.chain([first], frames):
            writer.send(frame.tobytes())
