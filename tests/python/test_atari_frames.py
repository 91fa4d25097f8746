"""The host's Atari steps against a slow, literal version."""

import functools
import random

import ale_py
import gymnasium
import numpy as np
import pytest
from hosting import ROOT


@pytest.fixture(autouse=True)
def host_on_path(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "python")


@functools.cache
def shares(source, target):
    """Cuts each source pixel into `target` slivers, of which a target pixel takes `source`."""
    fine = np.repeat(np.eye(source), target, axis=0)
    return (fine.reshape(target, source, source).sum(axis=1) / source).astype(np.float32)


def resized(screen, size):
    """Stored runs were made with these two products, whose rounding must be kept."""
    down, across = shares(screen.shape[-2], size), shares(screen.shape[-1], size).T.copy()
    return (down @ screen.astype(np.float32) @ across + 0.5).astype(np.uint8)


@pytest.mark.parametrize("band_rows", [12, 5])
@pytest.mark.parametrize("shape", [(210, 160, 84), (160, 160, 42), (202, 151, 53), (9, 7, 30)])
def test_resizing_by_bands_rounds_as_the_whole_product_does(monkeypatch, shape, band_rows):
    from rollq_host import resizing

    monkeypatch.setattr(resizing, "_BAND_ROWS", band_rows)
    resizer = resizing.Resizer(*shape)
    for screen in np.random.default_rng(1).integers(0, 256, (3, *shape[:2]), np.uint8):
        assert np.array_equal(resizer.resize(screen), resized(screen, shape[2]))


@pytest.mark.parametrize(
    "keys", [{}, {"frame_size": 42, "crop": [34, 16, 8, 0]}, {"frame_size": 20, "grayscale": False}]
)
def test_a_step_pools_crops_and_resizes_the_last_two_of_four_frames(keys):
    from rollq_host.atari import AtariGame, Preprocessing
    from rollq_host.maker import ATARI_DEFAULTS

    gymnasium.register_envs(ale_py)
    settings = Preprocessing(**ATARI_DEFAULTS | keys | {"noop_max": 0}, is_first_release=False)
    params = {"repeat_action_probability": 0.0}
    ours = AtariGame("ALE/Pong-v5", params, settings)
    kind = "grayscale" if settings.grayscale else "rgb"
    theirs = gymnasium.make("ALE/Pong-v5", frameskip=1, obs_type=kind, **params).unwrapped
    ours.reset(seed=0)
    theirs.ale.restoreState(ours.ale.cloneState(include_rng=True))
    top, bottom, left, right = settings.crop or (0, 0, 0, 0)
    steps = []
    for action in random.Random(0).choices(range(6), k=180):
        screens, rewards, *_ = zip(*(theirs.step(action) for _ in range(4)), strict=True)
        screen = np.maximum(*screens[2:])[top : 210 - bottom, left : 160 - right]
        screen = screen if settings.grayscale else screen.transpose(2, 0, 1)
        steps.append((*ours.step(action)[:2], screen, sum(rewards)))
    for frame, reward, screen, points in steps:
        assert reward == points
        assert np.array_equal(frame, resized(screen, settings.frame_size))
    assert any(reward for _, reward, *_ in steps)
