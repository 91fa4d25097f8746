"""env.wrappers, and what MiniGrid's observations become."""

import numpy as np
import pytest
from hosting import Hosting

CARTPOLE = 'gymnasium = "CartPole-v1"\n'
SHIFT = '{ name = "sights.py:Shift", params = { by = 3 } }'


@pytest.fixture
def hosting(tmp_path):
    return Hosting(tmp_path)


def seen(trace):
    return np.array([row["observation"] for row in trace.rows()])


def test_wrappers_travel_and_apply_from_the_inside_out(hosting):
    plain = seen(hosting.play(CARTPOLE))
    wrapped = hosting.play(f'{CARTPOLE}wrappers = [{SHIFT}, "sights.py:doubled"]')
    np.testing.assert_allclose(seen(wrapped), 2 * (plain + 3), atol=1e-5)


def test_a_vector_takes_wrappers_of_each_environment_and_then_its_own(hosting):
    clip = '{ name = "gymnasium.wrappers.vector:ClipReward", params = { max_reward = 0.5 } }'
    vector = hosting.play(f"{CARTPOLE}vector = true\nwrappers = [{SHIFT}, {clip}]", envs=2)
    np.testing.assert_allclose(seen(vector), seen(hosting.play(CARTPOLE, envs=2)) + 3, atol=1e-5)
    assert {row["reward"] for row in vector.of()[1:]} == {0.5}


@pytest.mark.parametrize(
    ("wrappers", "status", "advice"),
    [
        ('["sights.py"]', 2, "add a colon and the name"),
        ('["lost.py:Shift"]', 2, "env.wrappers: there is no"),
        ('[{ name = "sights.py:Shift", by = 3 }]', 2, "write params = { by = ... }"),
        ("[{ params = { by = 3 } }]", 2, "needs a name"),
        ('[{ name = "a:B", params.by = { start = 0, end = 1, steps = 9 } }]', 2, "schedule"),
        ('["sights.py:forgetful"]', 1, "gave None; it must return an environment"),
    ],
)
def test_a_bad_wrapper_is_refused(hosting, wrappers, status, advice):
    assert advice in hosting.error(f"{CARTPOLE}wrappers = {wrappers}", status)


@pytest.mark.long
def test_an_atari_game_keeps_its_stack_and_its_lives_under_a_wrapper(hosting):
    env = 'gymnasium = "ALE/Breakout-v5"\natari = { frame_size = 8, end_on_life_loss = true }\n'
    wrapped = hosting.play(env + 'wrappers = ["gymnasium:Wrapper"]', steps=200)
    plain = hosting.play(env, steps=200)
    assert (wrapped.spec, wrapped.steps) == (plain.spec, plain.steps)


@pytest.mark.parametrize(
    ("more", "row"),
    [
        ("", "f32[151]"),
        ('wrappers = ["minigrid.wrappers:ImgObsWrapper"]', "f32[3, 7, 7]"),
        pytest.param("vector = true", "f32[151]", marks=pytest.mark.long),
        pytest.param(
            'wrappers = ["minigrid.wrappers:RGBImgPartialObsWrapper", '
            '"minigrid.wrappers:ImgObsWrapper"]',
            "u8[3, 56, 56]",
            marks=pytest.mark.long,
        ),
    ],
)
def test_the_codes_of_minigrid_are_no_image_and_its_pixels_are(hosting, more, row):
    trace = hosting.play(f'gymnasium = "MiniGrid-Empty-5x5-v0"\n{more}', steps=1)
    assert trace.spec[0]["observation"] == row
