"""Every route from an environment agrees on its spaces, however they are nested."""

import contextlib
import json
import pickle
import shutil
import sys
from collections.abc import Mapping

import numpy as np
import onnx
import onnxruntime
import pytest
import rollq
from cluster import BIN, ROOT, sets
from gymnasium import spaces

ENVS = ROOT / "tests/python/envs"
sys.path.insert(0, str(ENVS))
from drawn import spaces_of  # noqa: E402

QUICK = 4
ONLINE = """
algorithm = "ppo"
env = {{ gymnasium = "drawn.py:Drawn", params.drawn = {seed} }}
model.hidden = [8]
rollout = {{ envs = 2, lanes = 1, steps = 8, lag = 0 }}
train = {{ lr = 0.05 }}
stop.updates = 2
"""
CLONE = """
algorithm = "bc"
model.hidden = [8]
rollout = { envs = 4, steps = 4 }
train.lr = 0.05
stop.updates = 3
"""


def plain(value):
    """As a person would put it in JSON, with a dictionary's members in another order."""
    if isinstance(value, Mapping):
        return {key: plain(value[key]) for key in reversed(value)}
    return [plain(one) for one in value] if isinstance(value, tuple) else np.asarray(value).tolist()


def leaves(space, value):
    """In the order of a row, which docs/environments.md gives."""
    if isinstance(space, spaces.Dict):
        keys = sorted(space.spaces, key=str.encode)
    elif isinstance(space, spaces.Tuple):
        keys = range(len(space))
    else:
        return [(space, np.asarray(value))]
    return [leaf for key in keys for leaf in leaves(space[key], value[key])]


def observation_row(space, value):
    parts = leaves(space, value)
    (leaf, grid), *others = parts
    if not others and isinstance(leaf, spaces.Box) and grid.ndim > 1:
        return np.float32(np.moveaxis(grid, -1, 0) if grid.ndim == 3 else grid[None])
    return np.concatenate([spaces.flatten(*part) for part in parts], dtype=np.float32)


def assert_same_action(space, ours, theirs):
    for (_, one), (_, other) in zip(leaves(space, ours), leaves(space, theirs), strict=True):
        assert one.shape == other.shape
        np.testing.assert_allclose(one, other, atol=1e-4)


def assert_row_gives_action(space, row, action):
    parts = leaves(space, action)
    choices = [
        value - getattr(leaf, "start", 0)
        for leaf, value in parts
        if not isinstance(leaf, spaces.Box)
    ]
    boxes = [value for leaf, value in parts if isinstance(leaf, spaces.Box)]
    wanted = np.concatenate([np.ravel(value) for value in choices + boxes])
    slack = [np.full(value.size, 1e-4 if value.dtype.kind == "f" else 0.5) for value in boxes]
    slack = np.concatenate([np.zeros(sum(map(np.size, choices))), *slack])
    assert np.all(abs(np.ravel(row) - wanted) <= slack)


def assert_describes(described, space):
    assert described["type"] == type(space).__name__
    if isinstance(space, spaces.Dict | spaces.Tuple):
        members = dict(space.items() if isinstance(space, spaces.Dict) else enumerate(space))
        assert [one.get("name", n) for n, one in enumerate(described["spaces"])] == list(members)
        for one, member in zip(described["spaces"], members.values(), strict=True):
            assert_describes(one, member)
        return
    assert (described["dtype"], tuple(described["shape"])) == (space.dtype.name, space.shape)
    for key in ("low", "high", "start", "nvec"):
        if hasattr(space, key):
            assert np.all(np.ravel(described[key]) == np.ravel(getattr(space, key)))


def played(cluster, command, run, *flags):
    """The steps that the environment saw, by their rewards."""
    diary = cluster.folder / "diary"
    cluster.rollq(command, run, "--episodes", 6, *flags, *sets(env__params__diary=diary))
    steps = {}
    with diary.open("rb") as file, contextlib.suppress(EOFError):
        while True:
            steps |= {reward: (seen, action) for seen, action, reward in pickle.load(file)}
    diary.unlink()
    return steps


def check_export(run, seen_in, done_in, steps):
    file = run / "policy.onnx"
    rollq.export(run, onnx=file, programs=BIN)
    metadata = {entry.key: entry.value for entry in onnx.load(file).metadata_props}
    assert_describes(json.loads(metadata["observation_space"]), seen_in)
    assert_describes(json.loads(metadata["action_space"]), done_in)
    session = onnxruntime.InferenceSession(file)
    for seen, action in steps.values():
        (rows,) = session.run(["action"], {"observation": observation_row(seen_in, seen)[None]})
        assert_row_gives_action(done_in, rows[0], action)


def check_client(run, done_in, steps, **options):
    with rollq.load_policy(run, programs=BIN, **options) as policy:
        for seen, action in steps.values():
            assert done_in.contains(policy(seen))
            assert_same_action(done_in, policy(seen), action)


def with_real_boxes(space, action):
    if isinstance(space, spaces.Dict):
        return {key: with_real_boxes(space[key], action[key]) for key in action}
    if isinstance(space, spaces.Tuple):
        return tuple(map(with_real_boxes, space, action))
    return np.float64(action) if isinstance(space, spaces.Box) else action


def looks_like_one_box(space):
    """Whether some Tuple of boxes and choices is written as a regular grid of numbers."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return False
    members = list(space.values() if isinstance(space, spaces.Dict) else space)
    kinds = {isinstance(leaf, spaces.Box) for leaf, _ in leaves(space, space.sample())}
    with contextlib.suppress(ValueError, TypeError):
        if np.array(space.sample(), float).size and len(kinds) == 2:
            return True
    return any(map(looks_like_one_box, members))


def own_log(batches, steps, written=lambda action: action):
    """The same episodes, as a person who has no rollq would log them."""
    for batch in batches:
        for reward, is_over in zip(batch["rewards"], batch["terminateds"], strict=True):
            seen, action = steps[reward]
            row = {"obs": plain(seen), "action": plain(written(action)), "reward": reward}
            yield json.dumps(row | {"terminated": is_over}) + "\n"


@pytest.mark.parametrize(
    "seed", [pytest.param(n, marks=[pytest.mark.long] * (n >= QUICK)) for n in range(40)]
)
def test_every_route_agrees_on_a_drawn_space(cluster, seed):
    seen_in, done_in = spaces_of(seed)
    shutil.copy(ENVS / "drawn.py", cluster.folder)
    cluster.rollq("train", cluster.job(ONLINE.format(seed=seed)), "--out", "run")
    evaluated = played(cluster, "eval", "run")
    check_export(cluster.folder / "run", seen_in, done_in, evaluated)
    check_client(cluster.folder / "run", done_in, evaluated)

    steps = played(cluster, "collect", "run", "--greedy", "--out", "log.json", "--workers", 1)
    batches = [json.loads(line) for line in (cluster.folder / "log.json").open()]
    for batch in batches:
        for action, reward in zip(batch["actions"], batch["rewards"], strict=True):
            assert_same_action(done_in, action, steps[reward][1])

    (cluster.folder / "own.jsonl").write_text("".join(own_log(batches, steps)))
    env = sets(env__gymnasium="drawn.py:Drawn", env__params__drawn=seed)
    clone = cluster.job(CLONE, "clone.toml")
    recorded = cluster.ask("check", clone, *sets(data__train="log.json"))["data"]
    own = cluster.ask("check", clone, *sets(data__train="own.jsonl"), *env)["data"]
    for key in ("observation_space", "action_space", "observation", "action"):
        assert recorded[key] == own[key]

    # With the environment, and with only what the log suggests.
    real = own_log(batches, steps, lambda action: with_real_boxes(done_in, action))
    (cluster.folder / "real.jsonl").write_text("".join(real))
    # Alone, a log cannot tell a box of whole numbers from choices.
    parts = [leaf for leaf, _ in leaves(done_in, done_in.sample())]
    has_whole = any(isinstance(leaf, spaces.Box) and leaf.dtype.kind == "i" for leaf in parts)
    is_grid = looks_like_one_box(done_in)
    for name, log, flags, is_ambiguous in [
        ("told", "own.jsonl", env, False),
        ("guessed", "real.jsonl", [], is_grid),
        *[("whole", "own.jsonl", [], True)] * has_whole,
    ]:
        cluster.rollq("train", clone, "--out", name, *sets(data__train=log), *flags)
        if is_ambiguous:
            refusal = cluster.ask("eval", name, *env, status=2)["error"]
            assert "name it under [env] beside [data]" in refusal
        else:
            cloned = played(cluster, "eval", name, *env)
            check_client(cluster.folder / name, done_in, cloned, spaces=(seen_in, done_in))


CUE = """
import gymnasium as gym, numpy as np
from gymnasium import spaces

class Cue(gym.Env):
    '''Ten steps, each of which pays 1 for the sign of ray_2, turned over on odd turns.'''
    ray = spaces.Box(-1, 1, (1,))
    observation_space = spaces.Dict(ray_2=ray, ray_10=ray, turn=spaces.Discrete(2, start=3))
    action_space = spaces.Discrete(3, start=-1)

    def look(self):
        self.seen = self.observation_space.sample()
        return self.seen

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.steps = 0
        return self.look(), {}

    def best(self):
        return int(np.sign(self.seen["ray_2"][0])) * (1 if self.seen["turn"] == 3 else -1)

    def step(self, action):
        reward = float(action == self.best())
        self.steps += 1
        return self.look(), reward, self.steps == 10, False, {}

class Wide(Cue):
    def __init__(self, bound):
        self.action_space = spaces.Box(-bound, bound, (1,))

    def step(self, action):
        return self.look(), -abs(float(action[0])), True, False, {}

class Board(Cue):
    observation_space = spaces.Box(0, 1, (2, 5, 3))

    def best(self):
        return 0
"""


def cue_log(cluster, name, episodes, choose):
    """`choose(env, random)` gives an action and its probability."""
    module, random = {}, np.random.default_rng(1)
    exec(CUE, module)
    env = module["Cue"]()
    with (cluster.folder / name).open("w") as file:
        for episode in range(episodes):
            (seen, _), is_over = env.reset(seed=episode), False
            while not is_over:
                action, chance = choose(env, random)
                after, reward, is_over, _, _ = env.step(action)
                row = {"obs": plain(seen), "action": action, "reward": reward, "prob": chance}
                print(json.dumps(row | {"terminated": is_over}), file=file)
                seen = after


def test_a_clone_earns_what_its_teacher_did_and_is_estimated_at_that(cluster):
    cluster.job(CUE, "cue.py")
    cue_log(cluster, "expert.jsonl", 200, lambda env, _: (env.best(), 1))

    def explore(env, random):
        action = env.best() if random.random() < 0.7 else int(random.integers(-1, 2))
        return action, 0.8 if action == env.best() else 0.1

    cue_log(cluster, "test.jsonl", 200, explore)
    job = 'algorithm = "bc"\ndata.train = "expert.jsonl"\nstop.updates = 300\ntrain.gamma = 1'
    cluster.rollq("train", cluster.job(job), "--out", "clone")
    earned = cluster.ask("eval", "clone", *sets(env__gymnasium="cue.py:Cue"))["return_mean"]
    assert earned > 9
    quick = sets(estimate__hidden="[]", estimate__max_rounds=2, estimate__resamples=100)
    estimate = cluster.ask("estimate", "clone", "--data", "test.jsonl", *quick)
    assert estimate["wis"]["value"] == pytest.approx(earned, abs=0.8)


def test_bounds_from_1e8_on_are_none_unless_the_run_is_of_the_first_release(cluster):
    cluster.job(CUE, "cue.py")
    job = cluster.job(ONLINE.replace("drawn.py:Drawn", "cue.py:Wide").format(seed=0))

    def size_of_actions(name, bound, *flags):
        params = ("--set", f"env.params={{ bound = {bound} }}")
        text = (cluster.folder / job).read_text().replace(", params.drawn = 0", "")
        done = cluster.ask("train", cluster.job(text), "--out", name, *params, *flags)
        return -done["return_mean"]

    assert size_of_actions("huge", 1e8) == size_of_actions("none", "inf") < 3
    assert size_of_actions("real", 9e7) > 1e7
    assert size_of_actions("stated", 1e8, *sets(env__unbounded_from=1e9)) > 1e7

    # Its folder then has no key that the first release lacked.
    stored = cluster.folder / "old/job.toml"
    size_of_actions("old", 1e8, *sets(defaults=1))
    lines = stored.read_text().splitlines(keepends=True)
    new_keys = ("defaults", "unbounded_from", "channels")
    stored.write_text("".join(line for line in lines if not line.startswith(new_keys)))
    assert cluster.ask("train", "old", "--resume", *sets(stop__updates=3))["return_mean"] < -1e7


@pytest.mark.parametrize(
    ("channels", "shape"), [("auto", [2, 5, 3]), ("first", [2, 5, 3]), ("last", [3, 2, 5])]
)
def test_the_channels_are_where_the_job_says(cluster, channels, shape):
    cluster.job(CUE, "cue.py")
    job = ONLINE.format(seed=0).replace("drawn.py:Drawn", "cue.py:Board")
    job = cluster.job(job.replace("params.drawn = 0", f'channels = "{channels}"'))
    cluster.rollq("train", job, "--out", "run")
    with rollq.load_policy(cluster.folder / "run", programs=BIN) as policy:
        assert policy.info["observation_shape"] == shape
        assert policy(np.ones((2, 5, 3))) in (-1, 0, 1)
