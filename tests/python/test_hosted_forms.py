"""Environments as people write them: older forms, masks by a method, ids, limits and turns."""

import itertools
import json
import shutil

import numpy as np
import pytest
from hosting import BIN, Hosting, compile_plugin


@pytest.fixture
def hosting(tmp_path):
    return Hosting(tmp_path)


def episodes_of(trace, env=0, seat=0):
    """The rows of each whole episode's steps."""
    episodes = [[]]
    for row in trace.of(env, seat)[1:]:
        episodes[-1].append(row)
        episodes += [[]] * row["restarted"]
    return episodes[:-1]


def returns_of(trace, seat=0):
    return [sum(row["reward"] for row in rows) for rows in episodes_of(trace, seat=seat)]


def transitions_of(trace, env):
    """Without the steps in which a vector's environment only waits or resets."""
    pairs = itertools.pairwise(trace.of(env))
    return [(before, row) for before, row in pairs if before["observation"] is not None]


def test_the_older_forms_of_one_agent_step_as_gymnasiums_does(hosting):
    def played(env):
        rows = hosting.play(env + "\nparams.level = 3", envs=2, steps=20).rows()
        for row in rows:
            row["metrics"].pop("TimeLimit.truncated", None)
        return rows

    current = played('gymnasium = "toys.py:Counter"')
    assert any(row["truncated"] for row in current) and any(row["terminated"] for row in current)
    assert played('gymnasium = "older.py:OldWrapper"') == current
    assert played('gymnasium = "older.py:Configured"') == current
    assert played('rllib = "older.py:Configured"') == current


def test_an_older_observation_that_is_a_pair_is_not_taken_for_one_with_an_info(hosting):
    assert hosting.play('gymnasium = "older.py:Pair"', steps=1).of()[0]["observation"] == [1, 2]


def test_older_environments_that_take_their_seed_when_made_are_no_copies(hosting):
    trace = hosting.play('gymnasium = "older.py:SeededWhenMade"', envs=4, steps=0)
    assert len({row["observation"][1] for row in trace.rows()}) == 4


def test_an_older_vector_gives_each_last_observation_and_tells_a_time_limit(hosting):
    trace = hosting.play('gymnasium = "older.py:OldVector"\nvector = true', envs=3, steps=20)
    assert len(trace.metrics()) >= 12
    for env in range(3):
        assert len(transitions_of(trace, env)) == 20
        for before, row in transitions_of(trace, env):
            step, mark = before["observation"]
            assert (row["final"] or row["observation"]) == [step + 1, mark]
            assert row["truncated"] == (row["restarted"] and mark % 2 == 1)


def test_an_older_game_of_rllibs_needs_no_list_of_its_agents(hosting):
    trace = hosting.play('rllib = "older.py:OldDuel"', steps=8)
    assert [seat["agent"] for seat in trace.spec] == ["north", "south"]
    assert [returns_of(trace, seat) for seat in (0, 1)] == [[2, 2], [2, 2]]
    ends = [(seat["truncated"], seat["final"]) for seat in trace.steps[4][0]["seats"]]
    assert ends == [(True, [4]), (True, [4])]


@pytest.mark.parametrize(
    "env",
    [
        'gymnasium = "habits.py:legal"',
        'gymnasium = "habits.py:Legal"\nsave_state = true\nparams.max_episode_steps = 4',
        'gymnasium = "habits.py:legal"\nvector = true',
        'pettingzoo = "tables.py:MaskedTurns"',
        'pettingzoo = "tables.py:MaskedTogether"\nparams.steps = 4',
    ],
)
def test_action_masks_is_called_through_wrappers_and_for_each_agent(hosting, env):
    trace = hosting.play(env, envs=2, steps=12)
    assert not any(row["interrupted"] for row in trace.rows())
    for seat in range(len(trace.spec)):
        shift = seat if "Together" in env else 0
        shown = [row for row in trace.of(1, seat) if row["observation"]]
        assert len(shown) >= 6
        for row in shown:
            assert row["mask"] == np.eye(3)[(int(row["observation"][0]) + shift) % 3].tolist()


def test_a_mask_for_other_actions_than_the_outermost_is_refused(hosting):
    error = hosting.error('gymnasium = "habits.py:legal"\nparams.binary = true')
    assert "action_masks() of Legal is for the actions Discrete(3)" in error


def test_an_evaluation_function_gets_masks_and_the_time_limit(hosting):
    evaluation = '[evaluation]\nfunction = "habits.py:in_order"\nparams.max_episode_steps = 2'
    job = hosting.job(f'gymnasium = "habits.py:Legal"\n{evaluation}')
    result = hosting.run([BIN / "rollq", "check", job, "--json"])
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["played"]["evaluation"] == {"legal": 2, "length": 2}


def test_an_id_without_a_version_is_the_newest(hosting):
    assert hosting.play('gymnasium = "habits.py:Habit"').metrics()[0]["level"] == 10
    assert hosting.play('gymnasium = "Acrobot"', steps=0).spec[0]["action"] == "Discrete(3)"


@pytest.mark.parametrize("name", ["classic/tictactoe_v3", "tictactoe"])
def test_pettingzoos_ids_name_its_games(hosting, name):
    trace = hosting.play(f'pettingzoo = "{name}"', steps=9)
    assert [seat["action"] for seat in trace.spec] == ["Discrete(9)"] * 2
    assert len(trace.metrics()) == 1


@pytest.mark.parametrize(
    "books",
    [
        "right",
        "rewards is cleared",
        "rewards is wrong",
        "last is never cleared",
        "last is never filled",
    ],
)
def test_a_player_earns_what_the_game_meant_to_pay(hosting, books):
    trace = hosting.play(f'pettingzoo = "tables.py:Turns"\nparams.books = "{books}"', steps=12)
    assert [returns_of(trace, seat) for seat in (0, 1)] == [[10.5] * 2, [13.5] * 2]
    # Up to each of its turns, too, so that each action is credited with what followed it.
    paid = np.cumsum([row["reward"] for row in trace.of()[:5]])
    assert (paid[2], paid[4]) == (1.5, 5)


def test_an_agent_that_comes_back_acts_again(hosting):
    env = 'pettingzoo = "tables.py:Together"\nparams = { returns = true, steps = 6 }'
    (rows,) = episodes_of(hosting.play(env, steps=6), seat=1)
    assert [row["reward"] for row in rows] == [1, 1, 0, 0, 1, 1]
    assert [row["terminated"] for row in rows] == [False, True, False, False, False, True]

    row = hosting.play('pettingzoo = "tables.py:Phoenix"', steps=2).of()[2]
    assert (row["terminated"], row["final"], row["observation"]) == (True, [2], [10])


def test_an_episode_goes_on_while_no_agent_is_there(hosting):
    trace = hosting.play('rllib = "tables.py:Traffic"', steps=3)
    assert [row["observation"] for row in trace.of(seat=1)] == [None, [3], [4], None]
    assert (trace.of()[1]["final"], returns_of(trace)) == ([1], [5])


@pytest.mark.parametrize(
    "env",
    [
        'gymnasium = "habits.py:Endless"\nsave_state = true',
        'gymnasium = "habits.py:passes_keywords_on"',
        'gymnasium = "MountainCar-v0"',
        'pettingzoo = "tables.py:endless_turns"',
        'pettingzoo = "tables.py:Together"\nsave_state = true',
        'rllib = "tables.py:Traffic"\nparams.steps = 0',
        'library = "flaky.so"\nparams.percent = 0',
        'command = ["./bandit_host", "1", "endless"]',
    ],
)
def test_a_time_limit_truncates_any_kind_of_environment(hosting, env):
    compile_plugin(hosting.folder / "flaky.c", hosting.folder / "flaky.so")
    shutil.copy(BIN / "bandit_host", hosting.folder)
    trace = hosting.play(env + "\nparams.max_episode_steps = 3.0", envs=2, steps=9)
    for env in (0, 1):
        assert [len(rows) for rows in episodes_of(trace, env)] == [3, 3, 3]
        for *_, last in episodes_of(trace, env, seat=-1):
            assert (last["truncated"], last["terminated"], last["interrupted"]) == (1, 0, 0)


def test_an_environment_that_names_the_time_limit_gives_it_its_own_meaning(hosting):
    trace = hosting.play('gymnasium = "habits.py:counts_double"\nparams.max_episode_steps = 2')
    assert [len(rows) for rows in episodes_of(trace)] == [4, 4]


@pytest.mark.parametrize(
    ("mode", "wrapped"),
    [("NextStep", False), ("NextStep", True), ("SameStep", True)],
)
def test_a_time_limit_truncates_the_episodes_of_a_vector(hosting, mode, wrapped):
    params = json.dumps({"mode": mode, "wrapped": wrapped, "ends": True, "max_episode_steps": 4})
    env = 'gymnasium = "habits.py:endless_vector"\nvector = true\nparams = '
    trace = hosting.play(env + params.replace(":", " ="), envs=3, steps=60)
    endings = set()
    for env in range(3):
        assert sum(row["restarted"] for row in trace.of(env)) >= 3
        for before, row in transitions_of(trace, env):
            step, mark = before["observation"]
            by_itself = mark % 2 == 0 and step + 1 == 3 + mark % 3
            assert (row["final"] or row["observation"]) == [step + 1, mark]
            assert (row["terminated"], row["truncated"]) == (by_itself, step == 3 and not by_itself)
            endings.add((row["terminated"], row["truncated"]))
    assert len(endings) == 3


def test_a_vector_that_takes_its_seed_when_made_follows_the_jobs_seed(hosting):
    def first(name, seed, more=""):
        command = hosting.command(f'gymnasium = "habits.py:{name}"\nvector = true\n{more}', steps=0)
        result = hosting.run([*command, f"seed={seed}"])
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout.splitlines()[1])[0]["seats"][0]["observation"]

    assert first("Pool", 1) == first("Pool", 1) != first("Pool", 2)
    assert first("Pool", 1, "params.seed = 7") != first("Pool", 2, "params.seed = 7")
    assert first("Maze", 1)[0] == 42
    error = hosting.error('gymnasium = "habits.py:unseedable_pool"\nvector = true')
    assert "give what makes it a parameter `seed`" in error


def test_the_parameters_of_an_atari_game_take_effect(hosting):
    params = 'obs_type = "ram", continuous = true, max_episode_steps = 5'
    trace = hosting.play(f'gymnasium = "ALE/Pong-v5"\nparams = {{ {params} }}')
    (seat,) = trace.spec
    assert (seat["observation"], seat["action"], seat["frame_stack"]) == ("f32[128]", "Box(3)", 1)
    assert [(len(rows), rows[-1]["truncated"]) for rows in episodes_of(trace)] == [(5, True)] * 2
    coloured = 'gymnasium = "ALE/Pong-v5"\nparams.obs_type = "rgb"\natari.frame_size = 8'
    assert hosting.play(coloured, steps=1).spec[0]["observation"] == "u8[3, 8, 8]"


def test_continuous_actions_move_an_atari_game_as_they_do_in_ale_py():
    import gymnasium
    from rollq_host.atari import AtariGame, Preprocessing
    from rollq_host.maker import ATARI_DEFAULTS

    params = {"obs_type": "ram", "continuous": True, "repeat_action_probability": 0.0}
    settings = Preprocessing(**ATARI_DEFAULTS | {"noop_max": 0}, is_first_release=False)
    ours = AtariGame("ALE/Breakout-v5", params, settings)
    theirs = gymnasium.make("ALE/Breakout-v5", **params).unwrapped
    ours.reset(seed=0)
    theirs.ale.restoreState(ours.ale.cloneState(include_rng=True))
    theirs.action_space.seed(0)
    for _ in range(60):
        action = theirs.action_space.sample()
        assert ours.step(action)[0].tolist() == theirs.step(action)[0].tolist()


@pytest.mark.parametrize(
    ("env", "said"),
    [
        (
            'gymnasium = "ALE/Pong-v5"\nparams.sound_obs = true',
            "needs env.atari.preprocess = false",
        ),
        (
            'gymnasium = "ALE/Pong-v5"\nparams.obs_type = "ram"\natari.frame_size = 42',
            'env.atari.frame_size has no effect with obs_type = "ram"',
        ),
        (
            'gymnasium = "toys.py:Picture"\natari.frame_skip = 2',
            "env.atari.frame_skip has no effect",
        ),
        (
            'gymnasium = "toys.py:Counter"\nparams.max_episode_steps = "9"',
            "takes a number of steps",
        ),
        ('pettingzoo = "classic/tictacto"', "classic/tictactoe-v3"),
    ],
)
def test_what_could_have_no_effect_is_refused(hosting, env, said):
    assert said in hosting.error(env)
