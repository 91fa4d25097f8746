"""What a worker gets from each form of hosted environment."""

import datetime
import itertools
import math
import re
import shutil
import sys
import types
import zipfile

import numpy as np
import pytest
from hosting import BIN, ROOT, Hosting, compile_plugin


@pytest.fixture
def hosting(tmp_path):
    return Hosting(tmp_path)


def test_the_python_host_knows_each_field_of_the_schema(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "python")
    from rollq_host import wire

    schema = "".join(file.read_text() for file in (ROOT / "schema").glob("*.fbs"))
    schema = re.sub(r"//.*", "", schema)
    for table, fields in wire.TABLES.items():
        body = re.search(rf"table {table} {{(.*?)}}", schema, re.DOTALL)[1]
        body = re.sub(r": (EnvKind|HostCall);", ": ubyte;", body)
        assert fields.split() == [":".join(f) for f in re.findall(r"(\w+): ([\w\[\]]+)", body)]
    for name, members in (("HostCall", wire.CALLS), ("EnvKind", wire.KINDS)):
        assert f"enum {name} : ubyte {{ {', '.join(members)} }}" in schema


def test_a_registered_environment_steps_as_it_does_in_gymnasium(hosting):
    import gymnasium

    trace = hosting.play(
        'gymnasium = "Pendulum-v1"\nparams = { g = 3.5, max_episode_steps = 4 }', envs=2
    )
    assert trace.spec[0]["action"] == "Box(1)"
    env = gymnasium.make("Pendulum-v1", g=3.5).unwrapped
    rows = trace.of(env=1)
    for step, (before, row) in enumerate(itertools.pairwise(rows), 1):
        cosine, sine, spin = before["observation"]
        env.state = np.array([math.atan2(sine, cosine), spin])
        observation, reward, *_ = env.step(np.array(row["action"]))
        assert (row["truncated"], row["terminated"]) == (step % 4 == 0, False)
        assert (row["final"] or row["observation"]) == pytest.approx(observation, abs=1e-5)
        assert row["reward"] == pytest.approx(reward, abs=1e-4)


def test_vector_environments_give_the_same_transitions_in_every_autoreset_mode(hosting):
    single = hosting.play('gymnasium = "toys.py:Counter"', envs=3, steps=20)
    assert {(row["terminated"], row["truncated"]) for row in single.rows()} == {
        (False, False),
        (True, False),
        (False, True),
    }
    for mode, kind in (("NextStep", "Sync"), ("SameStep", "Async"), ("Disabled", "Sync")):
        params = f'params = {{ mode = "{mode}", kind = "{kind}" }}'
        env = f'gymnasium = "toys.py:counters"\nvector = true\n{params}'
        assert hosting.play(env, envs=3, steps=20).steps == single.steps, mode


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_vector_that_resets_itself_gives_no_transition_between_episodes(hosting, mode):
    params = f'params = {{ mode = "{mode}", wrapped = true }}'
    trace = hosting.play(
        f'gymnasium = "toys.py:counters"\nvector = true\n{params}', envs=3, steps=20
    )
    assert len(trace.metrics()) >= 9
    for env in range(3):
        rows = trace.of(env)
        for before, row in itertools.pairwise(rows):
            if before["observation"] is None:
                assert (row["reward"], row["observation"][0], mode) == (0, 0, "NextStep")
                continue
            step, mark = before["observation"]
            assert (row["final"] or row["observation"], row["reward"]) == ([step + 1, mark], 1)


def test_every_space_goes_out_as_an_action_and_comes_back_as_an_observation(hosting):
    forwards, backwards = (
        hosting.play(f'gymnasium = "toys.py:Everything"\nparams.backwards = {flag}', steps=30)
        for flag in ("false", "true")
    )
    assert forwards.steps == backwards.steps
    assert forwards.spec[0]["action"] == "Choices(3, 2, 2, 2, 3) and Box(3)"
    for row in forwards.of()[1:]:
        pair, bit0, bit1, first, second, x, y, count = row["action"]
        assert pair != 0 and second != 2
        hot = [np.eye(n)[int(choice)] for n, choice in ((3, pair), (2, first), (3, second))]
        assert row["observation"] == [x, y, round(count), *hot[0], bit0, bit1, *hot[1], *hot[2]]


def test_an_image_stays_bytes_with_its_channels_first(hosting):
    trace = hosting.play('gymnasium = "toys.py:Picture"\nframe_stack = 2', steps=1)
    assert (trace.spec[0]["observation"], trace.spec[0]["frame_stack"]) == ("u8[3, 4, 5]", 2)
    expected = np.arange(60).reshape(4, 5, 3).transpose(2, 0, 1)
    assert trace.of()[1]["observation"] == expected.ravel().tolist()


@pytest.mark.long
def test_atari_gives_single_frames_that_a_saved_state_repeats(hosting):
    atari = 'frame_size = 40, crop = [34, 16, 0, 0], actions = ["NOOP", "RIGHT", "LEFT"]'
    trace = hosting.play(
        f'gymnasium = "ALE/Pong-v5"\nsave_state = true\natari = {{ {atari} }}\n'
        "params.max_num_frames_per_episode = 400",
        steps=100,
    )
    assert trace.spec == [
        {
            "agent": "agent",
            "observation": "u8[1, 40, 40]",
            "action": "Discrete(3)",
            "frame_stack": 4,
        }
    ]
    rows = trace.of()
    last = next(step for step, row in enumerate(rows) if row["truncated"])
    assert (400 - 30) // 4 <= last <= 100
    assert rows[last]["metrics"]["score"] == sum(row["reward"] for row in rows[: last + 1]) < 0
    # The court is one shade, once the score and the walls are cut off.
    frame = np.array(rows[last - 1]["observation"])
    assert 0.9 < np.mean(frame == np.median(frame)) < 1


def test_each_life_of_an_atari_game_can_be_an_episode(hosting):
    env = 'gymnasium = "ALE/Breakout-v5"\natari = { frame_size = 8, end_on_life_loss = true }'
    ends = [row for row in hosting.play(env, steps=600).of() if row["restarted"]][:5]
    assert [row["terminated"] for row in ends] == [True] * 5
    assert ["score" in row["metrics"] for row in ends] == [False] * 4 + [True]


def test_a_turn_based_game_pays_the_loser_on_the_winners_move(hosting):
    trace = hosting.play('pettingzoo = "pettingzoo.classic.connect_four_v3:env"', steps=100)
    assert [seat["observation"] for seat in trace.spec] == ["f32[2, 6, 7]"] * 2
    assert len(trace.metrics()) >= 2
    for (before,), (now,) in zip(trace.steps, trace.steps[1:], strict=False):
        (mover,) = (n for n, seat in enumerate(before["seats"]) if seat["observation"])
        board = np.reshape(before["seats"][mover]["observation"], (2, 6, 7))
        assert before["seats"][mover]["mask"] == (board.sum(0)[0] == 0).tolist()
        rewards = [now["seats"][seat]["reward"] for seat in (mover, 1 - mover)]
        assert rewards == ([1, -1] if now["restarted"] else [0, 0])
        assert [seat["terminated"] for seat in now["seats"]] == [now["restarted"]] * 2


def test_the_multi_agent_forms_agree_and_an_agent_may_leave_early(hosting):
    settings = "\nparams.prize = 0.5\nsave_state = true"
    rllib = hosting.play('rllib = "rllib_race.py:Race"' + settings, envs=2, steps=8)
    parallel = hosting.play(
        'pettingzoo = "parallel_race.py:Race"\nparams.prize = 0.5', envs=2, steps=8
    )
    assert rllib.steps == parallel.steps
    fast, slow = rllib.of(1, 0)[1:5], rllib.of(1, 1)[1:5]
    assert [row["observation"] for row in fast] == [[1], [2], [3], [0]]
    assert [row["observation"] for row in slow] == [[1], None, None, [0]]
    assert [(row["terminated"], row["final"]) for row in slow[1:3]] == [(True, [2]), (False, None)]
    assert (fast[3]["truncated"], fast[3]["final"], slow[3]["truncated"]) == (True, [4], False)
    assert fast[3]["metrics"] == {"fast/steps": 4, "slow/steps": 2}

    turns = hosting.play('pettingzoo = "parallel_race.py:in_turns"\nparams.prize = 0.5', steps=6)
    assert [row["restarted"] for row in turns.of()] == [False] * 6 + [True]
    assert [sum(row["reward"] for row in turns.of(0, seat)) for seat in (0, 1)] == [2, 1]


def test_a_saved_state_keeps_what_an_agent_without_a_final_observation_last_saw(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "python")
    # Keeps the host's stand-in for Ray out of this process.
    monkeypatch.setitem(sys.modules, "ray", types.ModuleType("ray"))
    from rollq_host import multi, wire

    env = {"kind": wire.KINDS.index("rllib"), "id": f"{ROOT}/tests/python/envs/toys.py:Abrupt"}

    def started(seeds):
        group = multi.MultiGroup({"env": env, "seeds": seeds, "folders": ["", ""]}, lambda: None)
        group.open()
        group.describe(0)
        group.reset({"seeds": seeds})
        return group

    copy = started([2, 3])
    copy.load(started([11, 12]).save())
    reply = copy.step({"actions": bytes(8), "stepping": [1, 1], "seeds": [0, 0]})
    assert np.frombuffer(reply["final_observations"], np.float32).tolist() == [11, 12]
    assert list(reply["final_masks"]) == [1, 0, 0, 1]


def test_an_environment_with_set_params_follows_a_schedule_without_being_made_anew(hosting):
    env = 'gymnasium = "toys.py:Tunable"\nparams.level = { start = 10, end = 20, steps = 10 }'
    reports = hosting.play(env, steps=25).metrics()
    assert (reports[0]["level"], reports[-1]["level"]) == (10, 20)
    assert {report["first_level"] for report in reports} == {10}


def test_the_last_info_and_callbacks_give_metrics_and_params_follow_their_schedule(hosting):
    rows = hosting.play(
        'gymnasium = "toys.py:Counter"\ncallbacks = "toys.py:Hooks"\n'
        "params.level = { start = 10, end = 20, steps = 20 }",
        steps=30,
    ).of()
    ends = [0] + [step for step, row in enumerate(rows) if row["restarted"]]
    assert len(ends) > 6
    for start, end in itertools.pairwise(ends):
        assert rows[end]["metrics"] == {
            "level": min(10 + max(start - 1, 0) / 2, 20),
            "last/action": rows[end]["action"][0],
            "actions": sum(row["action"][0] for row in rows[start + 1 : end + 1]),
            "mark": rows[start]["observation"][1],
            "length": end - start,
            "paid/agent": end - start,
        }


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("from ray.rllib.algorithms.callbacks import DefaultCallbacks", "imports ray"),
        ("class Hooks:\n def on_episode_end(self, *, episode, **others): ...", "an episode alone"),
        ("class Hooks:\n def on_episode_step(self, worker, episode): ...", "an episode alone"),
    ],
)
def test_rllibs_callbacks_are_refused_with_the_form_to_write(monkeypatch, tmp_path, source, said):
    monkeypatch.syspath_prepend(ROOT / "python")
    monkeypatch.setitem(sys.modules, "ray", types.ModuleType("ray"))
    from rollq_host import episodes, faults

    file = tmp_path / "ported_hooks.py"
    file.write_text(source)
    with pytest.raises(faults.FatalError, match=rf"{said}.*on_episode_end\(self, episode\)"):
        episodes.Callbacks(f"{file}:Hooks")
    sys.modules.pop(file.stem, None)


def test_each_instance_has_its_own_number_seed_and_folder_and_no_secret(hosting):
    params = {
        "a b": [1, 2.0, "é\n", True],
        "day": datetime.date(2020, 1, 2).isoformat(),
        "far": -math.inf,
        "inner": {"big": 2**62},
    }
    trace = hosting.play(
        'gymnasium = "toys.py:Nosy"\n[env.params]\n"a b" = [1, 2.0, "é\\n", true]\n'
        f"day = 2020-01-02\nfar = -inf\ninner.big = {2**62}",
        envs=3,
        steps=5,
    )
    reports = trace.metrics()
    assert [report["number"] for report in reports] == [0, 1, 2]
    assert len({report["seed"] for report in reports}) == 3
    assert all(report["secrets"] == 0 and repr(params) in report for report in reports)
    assert list(hosting.temporary.iterdir()) == []


def test_imported_modules_and_listed_files_travel_and_no_others(hosting):
    files = {
        "sim/main.py": "\ufeffimport os, helper as h\r\n"
        "def make():\r\n"
        "    from parts.deep import level\r\n"
        "    assert not os.path.exists('private.py') and not os.path.exists('job.toml')\r\n"
        "    return h.Counter(level.LEVEL + int(open('../data/level.txt').read()))\r\n",
        "sim/helper.py": "from toys import Counter",
        "sim/parts/deep/level.py": "LEVEL = 40",
        "private.py": "",
        "../data/level.txt": "2",
    }
    for name, text in files.items():
        (hosting.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (hosting.folder / name).write_text(text, encoding="utf-8")
    trace = hosting.play('gymnasium = "sim/main.py:make"\nfiles = ["../data"]')
    assert trace.metrics()[0]["level"] == 42
    assert "sim/gone.py" in hosting.error('gymnasium = "sim/gone.py:make"', status=2)


def write_wheel(folder, level):
    with zipfile.ZipFile(folder / "rare-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("rare.py", f"LEVEL = {level}")
        wheel.writestr("rare-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: rare\nVersion: 1")
        wheel.writestr("rare-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("rare-1.dist-info/RECORD", "")


@pytest.mark.long
def test_requirements_are_installed_once_for_each_content(hosting):
    env = 'gymnasium = "toys.py:needs"\nparams.module = "rare"\n'
    assert "cannot import 'rare'" in hosting.error(env)
    env += 'requirements = ["./rare-1-py3-none-any.whl"]'
    write_wheel(hosting.folder, 5)
    assert hosting.play(env).metrics()[0]["level"] == 5
    (installed,) = hosting.folder.parent.glob("cache/rollq/venvs/*/lib/*/site-packages/rare.py")
    installed.write_text("LEVEL = 600")
    assert hosting.play(env).metrics()[0]["level"] == 600

    (hosting.folder / "rare-1-py3-none-any.whl").write_text("no wheel")
    assert "pip cannot install env.requirements" in hosting.error(env)


def test_a_plugin_plays_and_saves_its_state(hosting):
    compile_plugin(ROOT / "examples/c-plugin/corridor.c", hosting.folder / "libcorridor.so")
    env = 'library = "libcorridor.so"\nsave_state = true\nparams.length = '
    trace = hosting.play(env + "{ start = 1, end = 2, steps = 20, whole = true }", envs=2, steps=60)
    ends = [row for row in trace.rows() if row["terminated"]]
    assert {row["metrics"]["distance"] for row in ends} == {1, 2}
    assert all(row["reward"] == (row["final"][0] == row["final"][1]) for row in ends)
    assert "env.params.length must be 1 or more" in hosting.error(env + "0")
    assert "cannot be loaded" in hosting.error('library = "flaky.c"')


def test_any_program_that_speaks_the_protocol_is_an_environment(hosting):
    shutil.copy(BIN / "bandit_host", hosting.folder)
    trace = hosting.play('command = ["./bandit_host", "2.5"]', envs=3)
    assert [env["seats"][0]["observation"] for env in trace.steps[0]] == [[0], [1], [2]]
    assert {(row["action"][0], row["reward"]) for row in trace.of(2)[1:]} == {(0, 0), (1, 2.5)}
    assert "cannot run no-such-sim" in hosting.error('command = ["no-such-sim"]')
    noise = """command = ["sh", "-c", "echo what a simulator prints >&3; sleep 100"]"""
    assert "must start with its length" in hosting.error(noise)
