"""A game of ale-py with the preprocessing of Mnih et al. (2015), but for the stacking of frames."""

import random
from dataclasses import dataclass
from typing import Any

import ale_py
import gymnasium
import numpy as np

from .faults import FatalError
from .loading import Params
from .observations import Array


@dataclass
class Preprocessing:
    preprocess: bool
    frame_size: int
    frame_skip: int
    noop_max: int
    grayscale: bool
    clip_rewards: bool
    end_on_life_loss: bool
    crop: list[int]
    actions: list[str]


def area_weights(source: int, target: int) -> Array:
    """[target, source]: the share that each source pixel has in each target pixel."""
    edges = np.arange(target + 1) * source / target
    pixels = np.arange(source)
    overlap = np.minimum(edges[1:, None], pixels + 1) - np.maximum(edges[:-1, None], pixels)
    return np.asarray(overlap.clip(0) * target / source, np.float32)


class AtariGame(gymnasium.Env[Array, Any]):
    """Repeats sticky actions itself, since seeding the emulator means loading the game again."""

    rollq_frame_stack = 4

    def __init__(self, name: str, params: Params, settings: Preprocessing) -> None:
        if "frameskip" in params:
            raise FatalError("set env.atari.frame_skip in place of env.params.frameskip")
        self._made_with = (name, params, settings)
        self._settings = settings
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 60 / settings.frame_skip}
        sticky = "repeat_action_probability"
        self._stickiness = {**gymnasium.spec(name).kwargs, **params}.get(sticky, 0.25)
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        game: Any = gymnasium.make(name, **{**params, "frameskip": 1, sticky: 0.0}).unwrapped
        self.ale = game.ale
        self._actions = self._chosen_actions(game.get_action_meanings())
        self.ale.reset_game()
        self._first_state = self.ale.cloneState(include_rng=True)
        self._prepare_frames()
        self.action_space = gymnasium.spaces.Discrete(len(self._actions))
        self._random = random.Random()
        self._held = ale_py.Action.NOOP
        self._lives = 0
        self._score = 0.0
        self._goes_on = False

    def _chosen_actions(self, meanings: list[str]) -> list[Any]:
        for name in self._settings.actions:
            if name not in meanings:
                raise FatalError(f"env.atari.actions: '{name}' is not among {', '.join(meanings)}")
        return [getattr(ale_py.Action, name) for name in self._settings.actions or meanings]

    def _prepare_frames(self) -> None:
        settings = self._settings
        height, width = self.ale.getScreenDims()
        top, bottom, left, right = settings.crop or (0, 0, 0, 0)
        if top + bottom >= height or left + right >= width:
            raise FatalError(f"env.atari.crop leaves nothing of a screen of {height} by {width}")
        self._window = np.s_[top : height - bottom, left : width - right]
        self._down = area_weights(height - top - bottom, settings.frame_size)
        self._across = area_weights(width - left - right, settings.frame_size).T.copy()
        colours = () if settings.grayscale else (3,)
        self._screens = np.zeros((2, height, width, *colours), np.uint8)
        shape = (*colours, settings.frame_size, settings.frame_size)
        self.observation_space = gymnasium.spaces.Box(0, 255, shape, np.uint8)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, Params]:
        if seed is not None:
            self._random.seed(seed)
        if not self._goes_on:
            self.ale.restoreState(self._first_state)
            self._held, self._score = ale_py.Action.NOOP, 0.0
            # At least one, since a restored state has no screen.
            for _ in range(self._random.randint(1, max(self._settings.noop_max, 1))):
                self.ale.act(self._held)
            self._capture(0)
            self._capture(1)
        self._goes_on = False
        self._lives = self.ale.lives()
        return self._frame(), {}

    def step(self, action: int) -> tuple[Array, float, bool, bool, Params]:
        ale, settings, reward = self.ale, self._settings, 0.0
        for left in range(settings.frame_skip - 1, -1, -1):
            if self._random.random() >= self._stickiness:
                self._held = self._actions[action]
            reward += ale.act(self._held)
            if left < 2:
                self._capture(left)
        if settings.frame_skip == 1:
            self._screens[1] = self._screens[0]
        self._score += reward
        over, truncated = ale.game_over(with_truncation=False), ale.game_truncated()
        lost_life = settings.end_on_life_loss and ale.lives() < self._lives
        self._goes_on = lost_life and not (over or truncated)
        self._lives = ale.lives()
        info = {"score": self._score} if over or truncated else {}
        reward = float(np.sign(reward)) if settings.clip_rewards and reward else reward
        return self._frame(), reward, over or lost_life, truncated, info

    def render(self) -> Any:
        return self.ale.getScreenRGB()

    def _capture(self, index: int) -> None:
        read = self.ale.getScreenGrayscale if self._settings.grayscale else self.ale.getScreenRGB
        read(self._screens[index])

    def _frame(self) -> Array:
        screen = np.maximum(self._screens[0][self._window], self._screens[1][self._window])
        if screen.ndim == 3:
            screen = screen.transpose(2, 0, 1)
        return np.asarray(self._down @ screen.astype(np.float32) @ self._across + 0.5, np.uint8)

    def __getstate__(self) -> Any:
        names = ("_random", "_lives", "_score", "_goes_on")
        progress = {name: getattr(self, name) for name in names}
        return self._made_with, self.ale.cloneState(include_rng=True), self._held.name, progress

    def __setstate__(self, state: Any) -> None:
        made_with, emulator, held, progress = state
        AtariGame.__init__(self, *made_with)
        self.ale.restoreState(emulator)
        vars(self).update(progress, _held=getattr(ale_py.Action, held))
