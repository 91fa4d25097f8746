"""A game of ale-py with the preprocessing of Mnih et al. (2015), but for the stacking of frames."""

import math
import random
from dataclasses import dataclass
from typing import Any

import ale_py
import gymnasium
import numpy as np

from .faults import FatalError
from .loading import Params
from .maker import ATARI_DEFAULTS
from .observations import Array
from .registries import Registered
from .resizing import shared_resizer
from .time_limits import LIMIT, limit_in

# The emulator's action and the paddle's strength.
_Move = tuple[Any, float]


@dataclass
class Preprocessing:
    frame_size: int
    frame_skip: int
    noop_max: int
    grayscale: bool
    clip_rewards: bool
    end_on_life_loss: bool
    crop: list[int]
    actions: list[str]
    # That release ignored max_episode_steps, obs_type and continuous, and reported clipped returns.
    is_first_release: bool = True


def _stated_in(spec: Any, params: Params) -> Params:
    """The job's parameters over the id's. An id that says "rgb" only repeats ale-py's default."""
    of_id = {name: value for name, value in spec.kwargs.items() if value != "rgb"}
    return {LIMIT: spec.max_episode_steps or 0, **of_id, **params}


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
        game: Any = Registered(name)(**{**params, "frameskip": 1, sticky: 0.0}).unwrapped
        self.ale = game.ale
        self.ale.reset_game()
        self._first_state = self.ale.cloneState(include_rng=True)
        stated = {} if settings.is_first_release else _stated_in(gymnasium.spec(name), params)
        self._limit = limit_in(stated) or math.inf
        self._prepare_actions(game, stated)
        self._prepare_observations(stated)
        if settings.clip_rewards and not settings.is_first_release:
            self.rollq_unscaled_reward = 0.0
        self._random = random.Random()
        self._held, self._strength = ale_py.Action.NOOP, 1.0
        self._lives = self._steps = 0
        self._score = 0.0
        self.rollq_goes_on = False

    def _prepare_actions(self, game: Any, stated: Params) -> None:
        self._joystick = game if stated.get("continuous") else None
        if self._joystick and self._settings.actions:
            raise FatalError("env.atari.actions has no effect with continuous = true; remove it")
        self._actions = self._chosen_actions(game.get_action_meanings())
        choices = gymnasium.spaces.Discrete(len(self._actions))
        self.action_space = game.action_space if self._joystick else choices

    def _move_of(self, action: Any) -> _Move:
        """A continuous action is a radius, an angle and a press of the button, as in ale-py."""
        if not self._joystick:
            return self._actions[action], 1.0
        radius, angle, press = action
        least = self._joystick.continuous_action_threshold
        across, up = (
            int(side > least) - int(side < -least)
            for side in (radius * np.cos(angle), radius * np.sin(angle))
        )
        return self._joystick.map_action_idx(across, up, bool(press > least)), float(radius)

    def _prepare_observations(self, stated: Params) -> None:
        if stated.get("sound_obs"):
            raise FatalError("sound_obs = true needs env.atari.preprocess = false")
        settings, kind = self._settings, stated.get("obs_type")
        self._shows_ram = kind == "ram"
        self._is_grey = settings.grayscale and kind != "rgb"
        idle = {
            "grayscale": not settings.grayscale and kind in ("grayscale", "ram"),
            "frame_size": self._shows_ram and settings.frame_size != ATARI_DEFAULTS["frame_size"],
            "crop": self._shows_ram and settings.crop,
        }
        for key in filter(idle.get, idle):
            raise FatalError(f'env.atari.{key} has no effect with obs_type = "{kind}"; remove it')
        if not self._shows_ram:
            return self._prepare_frames()
        self.rollq_frame_stack = 1
        self.observation_space = gymnasium.spaces.Box(0, 255, (self.ale.getRAMSize(),), np.uint8)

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
        rows, columns = height - top - bottom, width - left - right
        self._resizer = shared_resizer(rows, columns, settings.frame_size)
        colours = () if self._is_grey else (3,)
        self._screens = list(np.zeros((2, height, width, *colours), np.uint8))
        self._windows = [one[top : height - bottom, left : width - right] for one in self._screens]
        shape = (*colours, settings.frame_size, settings.frame_size)
        self.observation_space = gymnasium.spaces.Box(0, 255, shape, np.uint8)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, Params]:
        if seed is not None:
            self._random.seed(seed)
        if not self.rollq_goes_on:
            self.ale.restoreState(self._first_state)
            self._held, self._strength = ale_py.Action.NOOP, 1.0
            self._score, self._steps = 0.0, 0
            # At least one, since a restored state has no screen.
            for _ in range(self._random.randint(1, max(self._settings.noop_max, 1))):
                self.ale.act(self._held)
            self._capture(0)
            self._capture(1)
        self.rollq_goes_on = False
        self._lives = self.ale.lives()
        return self._frame(), {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, Params]:
        ale, settings, reward = self.ale, self._settings, 0.0
        move = self._move_of(action)
        for left in range(settings.frame_skip - 1, -1, -1):
            if self._random.random() >= self._stickiness:
                self._held, self._strength = move
            reward += ale.act(self._held, self._strength) if self._joystick else ale.act(self._held)
            if left < 2:
                self._capture(left)
        if settings.frame_skip == 1:
            self._capture(1)
        self._score += reward
        self._steps += 1
        over = ale.game_over(with_truncation=False)
        truncated = ale.game_truncated() or self._steps >= self._limit
        lost_life = settings.end_on_life_loss and ale.lives() < self._lives
        self.rollq_goes_on = lost_life and not (over or truncated)
        self._lives = ale.lives()
        info = {"score": self._score} if over or truncated else {}
        if hasattr(self, "rollq_unscaled_reward"):
            self.rollq_unscaled_reward = reward
        reward = float(np.sign(reward)) if settings.clip_rewards and reward else reward
        return self._frame(), reward, over or lost_life, truncated, info

    def render(self) -> Any:
        return self.ale.getScreenRGB()

    def _capture(self, index: int) -> None:
        if not self._shows_ram:
            read = self.ale.getScreenGrayscale if self._is_grey else self.ale.getScreenRGB
            read(self._screens[index])

    def _frame(self) -> Array:
        if self._shows_ram:
            return np.asarray(self.ale.getRAM())
        screen = np.maximum(*self._windows)
        if self._is_grey:
            return self._resizer.resize(screen)
        return np.stack([self._resizer.resize(plane) for plane in screen.transpose(2, 0, 1)])

    def __getstate__(self) -> Any:
        names = ("_random", "_lives", "_score", "_steps", "_strength")
        progress = {name: getattr(self, name) for name in names}
        return self._made_with, self.ale.cloneState(include_rng=True), self._held.name, progress

    def __setstate__(self, state: Any) -> None:
        made_with, emulator, held, progress = state
        AtariGame.__init__(self, *made_with)
        self.ale.restoreState(emulator)
        vars(self).update(progress, _held=getattr(ale_py.Action, held))
