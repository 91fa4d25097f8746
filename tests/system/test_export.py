"""Exported policies, and those that Python calls, act as they do in rollq's own evaluations."""

import ctypes
import itertools
import json
import pickle
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import rollq
import safetensors
import safetensors.numpy
from cluster import BIN, HAS_TORCH, ROOT
from gymnasium.spaces import flatten
from programs import PATIENCE
from rollq_host.actions import ActionForm
from rollq_host.observations import ObservationForm
from rollq_host.spaces import Space
from torchscript import save_module

ZOO = ROOT / "tests/python/envs/zoo.py"
sys.path.insert(0, str(ZOO.parent))
from zoo import EPISODE, SPACES  # noqa: E402

SMALL = {"hidden": [9, 7]}
FILTERED = SMALL | {"observation_filter": "mean_std"}
CONVOLVED = SMALL | {"convolutions": [[3, 3, 2], [4, 2, 1]], "activation": "tanh"}
# For each run, its settings and each agent's model.
ZOOS = {
    "ppo": (
        {"algorithm": "ppo"},
        {
            "chooser-elu": FILTERED | {"activation": "elu"},
            "chooser-lstm": FILTERED | {"memory": "lstm", "memory_width": 6},
            "driver-relu": FILTERED | {"activation": "relu"},
            "driver-normalized": FILTERED | {"layer_norm": True},
            "driver-gru": FILTERED | {"memory": "gru", "memory_width": 5, "critic": "shared"},
            "mixer": FILTERED,
            "viewer-linear": {"hidden": []},
            "viewer-cnn": CONVOLVED,
            "surveyor-cnn": CONVOLVED | FILTERED | {"standardize_frames": True},
        },
    ),
    "stacked": (
        {"algorithm": "impala", "env": {"frame_stack": 3}},
        {"viewer": CONVOLVED | {"standardize_frames": True, "memory": "lstm", "memory_width": 4}},
    ),
    "dueling": ({"algorithm": "dqn", "train": {"learning_starts": 8}}, {"chooser": FILTERED}),
}
AGENTS = [(run, agent) for run, (_, models) in ZOOS.items() for agent in models]
PLAIN = [
    (run, agent)
    for run, agent in AGENTS
    if not {"convolutions", "memory"} & ZOOS[run][1][agent].keys()
]
BRIEF = {"rollout": {"envs": 1, "lanes": 1, "steps": 12, "lag": 0}, "stop": {"updates": 2}}
CARTPOLE, PENDULUM = {"env": {"id": "CartPole-v1"}}, {"env": {"id": "Pendulum-v1"}}
EARLY = {"train": {"learning_starts": 8, "minibatch": 8}}
OTHERS = {
    "pg": PENDULUM | BRIEF,
    "a3c": CARTPOLE | BRIEF,
    "dqn": CARTPOLE | BRIEF | {"train": EARLY["train"] | {"dueling": False}},
    "sac": PENDULUM | BRIEF | EARLY,
    "td3": PENDULUM | BRIEF | EARLY,
    "bc": {"data": {"train": "pushes.csv", "action_low": -1, "action_high": 4}},
    "iql": {"data": {"train": "pushes.csv", "action_low": -1, "action_high": 4}},
    "cql": {"data": {"train": "choices.csv"}},
}


def write_log(path, draw_action):
    random = np.random.default_rng(1)
    steps = (
        f"{random.normal()},{random.normal()},{draw_action(random)},{random.normal()},{n % 5 == 4}"
        for n in range(40)
    )
    path.write_text("\n".join(["obs_0,obs_1,action,reward,terminated", *steps]))


def zoo_job(settings, models):
    env = {"rllib": f"{ZOO}:Zoo", "params": {"agents": list(models)}} | settings.get("env", {})
    policies = {agent: {"model": model} for agent, model in models.items()}
    agents = {agent: agent for agent in models}
    return BRIEF | settings | {"env": env, "policies": policies, "agents": agents}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The folder that holds them. Their steps are large, which takes outputs well away from 0."""
    if not HAS_TORCH:
        pytest.skip("needs LibTorch")
    folder = tmp_path_factory.mktemp("runs")
    write_log(folder / "pushes.csv", lambda random: random.uniform(-1, 4))
    write_log(folder / "choices.csv", lambda random: random.integers(3))
    save_module(folder / "net.pt", "return x @ self.a", "Tensor", a=(4, 2))
    jobs = {name: zoo_job(*zoo) for name, zoo in ZOOS.items()}
    for name, job in OTHERS.items():
        jobs[name] = {"algorithm": name, "model": FILTERED, "stop": BRIEF["stop"]} | job
    jobs["script"] = {"algorithm": "pg", "model": {"file": "net.pt"}} | CARTPOLE | BRIEF
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROLLQ_BIN", str(BIN))
        patch.chdir(folder)
        with rollq.local() as client:
            submitted = [
                client.train(jobs[name], set={"train.lr": 0.05}, out=name) for name in jobs
            ]
            for job in submitted:
                job.wait(PATIENCE)
        yield folder


def played(run):
    """Three episodes of `rollq eval`, as the environment saw them."""
    diary = run / "diary"
    if not diary.exists():
        settings = ["--episodes", "3", "--set", f"env.params.diary={diary}"]
        settings += ["--set", f"env.python={sys.executable}"]
        subprocess.run([BIN / "rollq", "eval", run, *settings], check=True, timeout=PATIENCE)
    with diary.open("rb") as file:
        return [pickle.load(file) for _ in range(3)]


class Steps:
    """One agent's part of those episodes, as arrays by step and then by episode."""

    def __init__(self, run, agent, frames):
        self.spaces = SPACES[agent.partition("-")[0]]
        self.episodes = [
            [(seen[agent], did[agent]) for seen, did in steps] for steps in played(run)
        ]
        form = ObservationForm(Space.of(self.spaces[0], "observation"))
        rows = np.stack([form.new_rows(3)] * EPISODE)
        self.masks = np.ones((EPISODE, 3, 5), bool) if form.holds_mask else [None] * EPISODE
        for step, episode in itertools.product(range(EPISODE), range(3)):
            seen = self.episodes[episode][step][0]
            form.write(seen, rows[step, episode])
            if form.holds_mask:
                self.masks[step, episode] = seen["action_mask"]
        padded = [rows[0]] * (frames - 1) + list(rows)
        self.observations = [np.hstack(padded[step : step + frames]) for step in range(EPISODE)]

    def check(self, step, episode, action):
        space = self.spaces[1]
        assert_close(flatten(space, action), flatten(space, self.episodes[episode][step][1]))

    def check_rows(self, step, rows):
        form = ActionForm(Space.of(self.spaces[1], "action"))
        for episode, row in enumerate(rows):
            self.check(step, episode, form.read(np.atleast_1d(row)))


def assert_close(ours, theirs):
    assert np.shape(ours) == np.shape(theirs)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5)


def assert_agree(outputs, own):
    """Scores have no bounds, and float32 rounds them in proportion to their size."""
    for name, value in outputs.items():
        size = max(1, np.abs(value).max()) if name == "scores" else 1
        assert_close(value / size, getattr(own, name) / size)


def session_of(path):
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def run(**inputs):
        given = {name: value for name, value in inputs.items() if value is not None}
        names = [output.name for output in session.get_outputs()]
        return dict(zip(names, session.run(None, given), strict=True))

    return run


@pytest.mark.parametrize(("run", "agent"), AGENTS)
def test_onnx_and_python_act_as_an_evaluation_did(runs, run, agent, tmp_path):
    info = rollq.export(runs / run, policy=agent, onnx=tmp_path / "policy.onnx")
    act = session_of(tmp_path / "policy.onnx")
    steps = Steps(runs / run, agent, info["frames"])
    with rollq.load_policy(runs / run, policy=agent, spaces=steps.spaces) as policy:
        state = np.zeros((3, info["state_size"]), np.float32) if info["state_size"] else None
        for step, (seen, mask) in enumerate(zip(steps.observations, steps.masks, strict=True)):
            outputs, own = (
                act(observation=seen, mask=mask, state=state),
                policy.act(seen, mask, state),
            )
            steps.check_rows(step, outputs["action"])
            assert_agree(outputs, own)
            state = outputs.get("next_state")
        assert np.ptp(own.scores, axis=0).max() > 0.01, "it would pass whatever it saw"

        for episode in range(2):
            policy.reset()
            seen = [observation for observation, _ in steps.episodes[episode]]
            for step in range(EPISODE):
                frames = [seen[max(step - age, 0)] for age in reversed(range(info["frames"]))]
                steps.check(step, episode, policy(frames if len(frames) > 1 else frames[0]))


class CPolicy:
    def __init__(self, library, path):
        self.library, self.handle = library, ctypes.c_void_p()
        self.error = library.rollq_policy_open(bytes(path), ctypes.byref(self.handle))

    def act(self, observation, mask, size):
        arrays = np.float32(observation), mask, np.zeros(size, np.float32)
        pointers = [None if array is None else array.ctypes for array in arrays]
        self.error = self.library.rollq_policy_act(self.handle, *pointers)
        return arrays[2]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The component sdk, moved after it was installed."""
    folder = tmp_path_factory.mktemp("sdk")
    install = ["--install", BIN.parent, "--component", "sdk", "--prefix", folder / "first"]
    subprocess.run(["cmake", *install], check=True)
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def library(installed):
    (archive,) = installed.rglob("librollq_policy.a")
    whole = ["-Wl,--no-undefined,--whole-archive", archive, "-Wl,--no-whole-archive", "-lm"]
    subprocess.run(["cc", "-shared", *whole, "-o", installed.parent / "policy.so"], check=True)
    loaded = ctypes.CDLL(installed.parent / "policy.so")
    loaded.rollq_policy_open.restype = loaded.rollq_policy_act.restype = ctypes.c_char_p
    return loaded


@pytest.mark.parametrize(("run", "agent"), PLAIN)
def test_the_c_library_acts_as_an_evaluation_did(runs, library, run, agent, tmp_path):
    info = rollq.export(runs / run, policy=agent, mlp=tmp_path / "policy.mlp")
    policy, size = (
        CPolicy(library, tmp_path / "policy.mlp"),
        len(info["choices"]) + info["continuous"],
    )
    steps = Steps(runs / run, agent, 1)
    for step, (seen, masks) in enumerate(zip(steps.observations, steps.masks, strict=True)):
        masks = [None] * 3 if masks is None else masks
        steps.check_rows(step, [policy.act(*pair, size) for pair in zip(seen, masks, strict=True)])
        assert policy.error is None


@pytest.mark.parametrize("algorithm", OTHERS)
def test_every_algorithm_exports_for_any_batch(runs, library, algorithm, tmp_path):
    files = {kind: tmp_path / f"policy.{kind}" for kind in ("onnx", "mlp")}
    info = rollq.export(runs / algorithm, **files)
    act, in_c = session_of(files["onnx"]), CPolicy(library, files["mlp"])
    random = np.random.default_rng(2)
    with rollq.load_policy(runs / algorithm) as policy:
        for batch in (1, 200):
            # Some are so far out that the filter clips them.
            seen = random.standard_t(1, (batch, *info["observation_shape"])).astype(np.float32)
            outputs, own = act(observation=seen), policy.act(seen)
            assert_agree(outputs, own)
            assert_close([in_c.act(row, None, 1) for row in seen], own.action.reshape(-1, 1))
    assert np.ptp(own.scores, axis=0).max() > 0.01, "it would pass whatever it saw"


def test_safetensors_hold_all_that_acting_takes(runs, tmp_path):
    file = tmp_path / "policy.safetensors"
    rollq.export(runs / "pg", safetensors=file)
    arrays = safetensors.numpy.load_file(file)
    seen = np.random.default_rng(3).normal(size=(20, 3)).astype(np.float32)
    x = np.clip((seen - arrays.pop("filter.mean")) * arrays.pop("filter.scale"), -10, 10)
    for layer in range(3):
        x = np.tanh(x) if layer else x
        x = x @ arrays.pop(f"actor.{layer}.weight").T + arrays.pop(f"actor.{layer}.bias")
    assert (arrays.pop("action.low"), arrays.pop("action.high")) == (-2, 2)
    assert list(arrays) == ["actor.log_std"]
    with rollq.load_policy(runs / "pg") as policy:
        assert_close(np.clip(2 * x, -2, 2), policy(seen))
    with safetensors.safe_open(file, "numpy") as opened:
        assert opened.metadata()["updates"] == "2"

    rollq.export(runs / "script", safetensors=file)
    assert safetensors.numpy.load_file(file)["actor.file.a"].shape == (4, 2)


def test_a_refused_export_says_why_and_writes_nothing(runs, tmp_path):
    file, other = tmp_path / "policy", tmp_path / "weights"
    (checkpoint,) = (runs / "pg/checkpoints").iterdir()
    for run, options, reason in [
        (
            "script",
            {"onnx": file, "safetensors": other},
            "TorchScript file .*net.pt.*--safetensors",
        ),
        ("script", {"mlp": file}, "TorchScript"),
        ("ppo", {"onnx": file}, "9 policies; name one with --policy: chooser-elu, "),
        ("ppo", {"onnx": file, "policy": "mixr"}, "did you mean 'mixer'"),
        ("ppo", {"onnx": other, "mlp": file, "policy": "driver-gru"}, "has a memory; use --onnx"),
        ("pg", {}, "name a file"),
        ("pg", {"onnx": file, "best": True}, "--best"),
        ("pg", {"onnx": file, "mlp": file}, "a file of its own"),
        ("pg", {"onnx": checkpoint}, "a checkpoint's name"),
        ("pg", {"mlp": runs / "a3c/metrics.jsonl"}, "belongs to a run"),
        ("pg", {"onnx": tmp_path}, "not a plain file"),
        ("pg", {"onnx": file / "inner"}, "no such folder"),
        ("nowhere", {"onnx": file}, "nowhere"),
    ]:
        with pytest.raises(rollq.InputError, match=reason):
            rollq.export(runs / run, **options)
    assert list(tmp_path.iterdir()) == []


def test_a_called_policy_refuses_bad_input_and_goes_on(runs):
    with rollq.load_policy(runs / "ppo", policy="chooser-lstm") as policy:
        seen, mask = np.ones((2, 8)), np.ones((2, 5))
        for arguments, reason in [
            ((np.ones(3), mask[0]), r"takes rows of \(8,\)"),
            ((seen * np.nan, mask), "not finite"),
            ((seen * 1e300, mask), "finite 32-bit"),
            (({"other": 1}, mask), r"observation\['numbers'\] is missing"),
            ((seen,), "needs `mask`"),
            ((seen, mask * 0), "allows no action"),
            ((seen, mask[:1]), "a row for each observation"),
        ]:
            with pytest.raises(rollq.InputError, match=reason):
                policy(*arguments)
        assert policy(seen, np.eye(5)[[3, 1]]).tolist() == [3, 1]
        policy.reset([True, False])
        assert policy.state.any(axis=1).tolist() == [False, True]
        with pytest.raises(rollq.InputError, match="reset"):
            policy(seen[0], mask[0])


def test_drawn_actions_follow_the_seed_and_the_scores(runs):
    def drawn(seed):
        with rollq.load_policy(runs / "a3c", seed=seed) as policy:
            return policy.act(np.zeros((2000, 4)), greedy=False)

    first = drawn(1)
    assert first.action.tolist() == drawn(1).action.tolist() != drawn(2).action.tolist()
    odds = np.exp(first.scores[0])
    # Four deviations.
    assert first.action.mean() == pytest.approx(odds[1] / odds.sum(), abs=0.045)


def test_act_answers_each_line_even_a_bad_one(runs):
    lines = [
        '{"observation": [[0, 0, 0, 0]]}',
        "{",
        "",
        '{"observation": [], "gredy": 1}',
        "[" * 99,
    ]
    command = [BIN / "rollq", "act", runs / "a3c", "--json"]
    done = subprocess.run(command, input="\r\n".join(lines), text=True, capture_output=True)
    good, *bad = json.loads(done.stdout)["answers"]
    assert (done.returncode, list(good)) == (2, ["action", "scores", "next_state"])
    for answer, reason in zip(bad, ["not JSON", "did you mean 'greedy'", "nested"], strict=True):
        assert reason in answer["error"]


def test_the_c_library_refuses_bad_files_and_input(runs, library, tmp_path):
    file = tmp_path / "policy.mlp"
    rollq.export(runs / "a3c", mlp=file)
    policy = CPolicy(library, file)
    policy.act(np.zeros(4), np.zeros(2, bool), 1)
    assert policy.error == b"the mask allows no action"
    policy.act(np.full(4, np.nan), None, 1)
    assert policy.error == b"the observation is not finite"

    good = file.read_bytes()
    for content, reason in [
        (b"", b"not a policy file"),
        (next((runs / "a3c/checkpoints").iterdir()).read_bytes(), b"--mlp"),
        (good[:4] + b"\3" + good[5:], b"newer rollq"),
        (good[:-99] + bytes([good[-99] ^ 1]) + good[-98:], b"damaged"),
        *((good[:size], b"cut short") for size in (5, 32, 36, len(good) - 4)),
    ]:
        file.write_bytes(content)
        refused = CPolicy(library, file)
        assert (reason in refused.error, refused.handle.value) == (True, None)
    assert b"No such file" in CPolicy(library, tmp_path / "missing").error


@pytest.mark.parametrize(("version", "action"), [(1, -0.795849621), (2, 0.008982033)])
def test_the_c_library_opens_a_stored_file(library, version, action):
    policy = CPolicy(library, ROOT / f"tests/system/stored/mlp-{version}/policy.mlp")
    assert policy.error is None
    # What the build that wrote it did.
    assert policy.act([0.5] * 3, None, 1) == pytest.approx([action], abs=1e-5)
