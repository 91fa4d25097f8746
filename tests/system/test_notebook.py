"""Classes and functions of a notebook as parts of a job, and what the notebook shows of it."""

import base64
import re
import shutil
import sys

import pytest
from browser import Browser
from cluster import LEASE, rows
from kernel import Kernel

# It is no neighbour of the notebook, and it imports a namespace package only when it is called.
RULES = """
def prize(side):
    from tables.prizes import PRIZES
    return PRIZES[side]
"""

CORRIDOR = """
import functools, sys
from random import randrange
import gymnasium, numpy as np, rollq
sys.path.append("elsewhere")
import rules

password = "not to be sent"
STEPS = []

@functools.cache
def triangle(n):
    return n and n + triangle(n - 1)

class Corridor(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(2)
    observation_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, length=6, breaks=False):
        self.length, self.breaks = length, breaks

    def reset(self, seed=None, options=None):
        self.place, self.time = randrange(1, self.length), 0
        return self.seen(), {}

    @functools.cached_property
    def scale(self):
        return 1 / self.length

    def seen(self):
        return np.array([self.place * self.scale], np.float32)

    def step(self, action):
        if self.breaks:
            return self.time // 0
        STEPS.append(1)
        self.place, self.time = self.place + 2 * int(action) - 1, self.time + 1
        ended = self.place in (0, self.length)
        reward = rules.prize(self.place > 0) if ended else 0
        return self.seen(), reward, ended, self.time > 20, {}

class Hooks:
    def on_episode_end(self, episode):
        episode.metrics["shared"] = float(len(STEPS) > 0)

def judge_with(bonus):
    return lambda policies, context: {
        "return_mean": bonus + triangle(3) * isinstance(context.make_env(), Corridor)
    }

job = {
    "algorithm": "ppo",
    "env": {"gymnasium": Corridor, "callbacks": Hooks},
    "rollout": {"envs": 4, "steps": 16, "lanes": 1},
    "evaluation": {"every": 3, "function": judge_with(0.5)},
    "stop": {"updates": 6},
}
client = rollq.Client()
"""

MARKUP = "<img src=x onerror=alert(1)> $a$ & $b$"


@pytest.fixture
def lease():
    """Importing torch on a busy machine takes longer than this."""
    return LEASE


@pytest.fixture
def notebook(cluster, lease):
    """A kernel that has run CORRIDOR, with a broker and a learner."""
    cluster.env["ROLLQ_LEASE"] = lease
    (cluster.folder / "elsewhere/tables").mkdir(parents=True)
    (cluster.folder / "elsewhere/rules.py").write_text(RULES)
    (cluster.folder / "elsewhere/tables/prizes.py").write_text("PRIZES = [-1, 1]")
    cluster.broker()
    cluster.learner("--exec", "always")
    with Kernel(cluster) as kernel:
        kernel.run(CORRIDOR)
        yield kernel


def picture_in(html):
    return base64.b64decode(re.search(r'svg\+xml;base64,([^"]*)', html)[1]).decode()


def test_a_cells_classes_train_resume_in_a_new_kernel_and_outlive_it(cluster, notebook):
    cluster.worker("--exec", "always")
    cell = notebook.run(f"whole = client.train(job | {{'name': {MARKUP!r}}}, out='whole').wait()")
    shown = cell.displays[-1]
    assert '<progress value="1.0000"' in shown
    assert "&lt;img src=x" in shown
    assert "<img src=x" not in shown
    assert len(re.search(r'points="(.*?)"', picture_in(shown))[1].split()) == 6
    assert picture_in(shown).count("<circle") == 2
    assert notebook.value("whole['reproducible'], whole['evaluation_return']") == (True, 6.5)
    assert rows(cluster.folder / "whole")[-1]["episode/shared"] == 1

    first = (
        "client.train(job, set={'stop.updates': 3, 'train.lr': 1e-3}, out='%s').wait(show=False)"
    )
    assert notebook.run(first % "parts").displays == []
    notebook.run("whole = client.train(job, set={'train.lr': 1e-3}).wait()")
    with Kernel(cluster) as later:
        later.run(CORRIDOR.replace("judge_with(0.5)", "judge_with(1.5)"))
        later.run(
            "parts = client.train(job, set={'train.lr': 1e-3}, out='parts', resume=True).wait()"
        )
        assert later.value("parts['weights_hash']") == notebook.value("whole['weights_hash']")
        assert "pass the whole job" in later.fail(
            "client.train('parts', set={'env.callbacks': Hooks}, resume=True)"
        )

    assert list((cluster.folder / ".rollq").iterdir()) == []
    shutil.rmtree(cluster.folder / "elsewhere")
    (cluster.folder / "parts").rename(cluster.folder / "moved")
    assert cluster.ask("eval", "moved")["metrics"] == {"return_mean": 7.5}
    assert notebook.value("int(rollq.load_policy('moved')(np.zeros(1, np.float32)))") in (0, 1)


def test_what_goes_wrong_names_the_users_own_lines_and_variables(cluster, notebook):
    cluster.worker("--exec", "always")
    error = notebook.fail("client.train(job, set={'env.params.breaks': True}).wait()")
    assert re.search(r'"Cell In\[1\]", line 3\d, in step\s+return self.time // 0', error)

    notebook.run(
        "import threading\nlock = threading.Lock()\ndef make(): return lock and Corridor()"
    )
    for change, reason in {
        "{'env.gymnasium': make}": "env.gymnasium .* make uses `lock`, which cannot be pickled",
        "{'env.gymnasium': Corridor()}": "give the class or function that makes it",
        "{'env.params': {'kind': Hooks}}": r"env.params.kind is .* functools.partial",
    }.items():
        assert re.match(
            f"InputError: .*{reason}", notebook.fail(f"client.train(job, set={change})")
        )

    notebook.run("from rollq._pickling import pickled_file; import base64, zlib")
    encoded = "pickled_file({'a': Corridor}, '').split(\"'\")[-2]"
    sent = notebook.value(f"zlib.decompress(base64.b64decode({encoded}))")
    assert b"return self.time // 0" in sent
    assert b"not to be sent" not in sent


def test_an_interrupt_stops_the_waiting_and_leaves_the_job(cluster, notebook):
    cell = notebook.start(
        """
        notes = {'algorithm': 'ppo', 'env': {'id': 'Sleep-v0', 'params': {'step_ms': 2}}}
        small = {'rollout.envs': 1, 'rollout.steps': 8, 'rollout.lanes': 1, 'stop.time': '1h'}
        endless = client.train(notes, set=small)
        endless.wait()
        """
    )
    cell.shows("waiting: .*worker")
    cluster.worker()
    cell.shows(r'running.*<progress value="0\.\d+".*update [1-9]')
    notebook.interrupt()
    assert cell.finish().error.startswith("KeyboardInterrupt")
    assert "The waiting has stopped, and not the job" in cell.displays[-1]
    assert ": running" in notebook.run("endless").displays[-1]
    assert notebook.value("endless.cancel()['status']") == "cancelled"


@pytest.mark.long
def test_other_forms_of_an_environment_and_a_study_of_a_job_in_a_dict(cluster, notebook):
    cluster.worker("--exec", "always")
    notebook.run(
        """
        from gymnasium.envs.classic_control import CartPoleEnv
        gymnasium.register("Corridor-v0", Corridor, max_episode_steps=1)
        registered = functools.partial(gymnasium.make, gymnasium.spec("Corridor-v0"))
        del job["evaluation"]
        def lengths(**changes):
            trained = client.train(job, set={f"env.{k}": v for k, v in changes.items()})
            trained.wait()
            return trained.rows()[-1]["length_mean"], trained.fetch()
        """
    )
    assert notebook.value("lengths(gymnasium=registered)[0]") == 1
    assert notebook.value("lengths(save_state=True)[0]") > 1
    stored = notebook.value("(lengths(gymnasium=CartPoleEnv)[1] / 'job.toml').read_text()")
    assert '"gymnasium.envs.classic_control.cartpole:CartPoleEnv"' in stored

    notebook.run(
        """
        study = {
            "study": {"search": "grid", "trials": 1},
            "space": {"env.params.length": {"choice": [3, 4]}},
            "trial": {"job": job, "set": {"env.gymnasium": lambda length: Corridor(length)}},
        }
        client.tune(study, out="study").wait()
        done = client.tune(study, set={"study.trials": 2}, out="study", resume=True).wait()
        """
    )
    assert notebook.value("done['counts']['done']") == 2
    assert cluster.ask("train", "study/best.toml")["status"] == "done"


@pytest.mark.long
def test_a_browser_shows_the_views_and_runs_none_of_the_users_text(cluster, notebook):
    cluster.worker("--exec", "always")
    notebook.run(f"text = {MARKUP!r}; del job['evaluation']['function']")
    training = "client.train(job | {'name': text}, set={'stop.updates': 40}).wait()"
    study = """
        def trial(params):
            assert params["x"] < 0.9, text
            return (params["x"] - 0.3) ** 2
        space = {"x": {"uniform": [0, 1]}, text: {"choice": [text]}}
        about = {"trials": 12, "mode": "min", "metric": text, "name": text, "search": "random"}
        client.tune({"study": about, "space": space}, trial=trial).wait()
        """
    views = [notebook.run(code).displays[-1] for code in (training, study)]
    page = cluster.folder / "page.html"
    page.write_text(
        '<meta charset="utf-8"><body style="font:14px sans-serif">'
        + "".join(f'<div style="padding:20px">{view}</div>' for view in views)
        + f'<div style="padding:20px;background:#111;color:#ddd">{views[0]}</div>'
    )
    browser = Browser(cluster.folder / "browser")
    try:
        browser.open(page.as_uri())
        browser.shows("12 of 12 trials")
        browser.photograph("notebook")
        assert browser.each("b") == [MARKUP] * 3
        assert browser.each("th") == ["trial", MARKUP, "x", MARKUP]
        assert browser.each("img", "naturalWidth") == [680] * 3
        values = [float(text) for text in browser.each("td:nth-child(2)")]
        assert values == sorted(values)
        assert browser.faults == []
    finally:
        browser.close()


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("micromamba"), reason="micromamba brings another Python")
def test_a_worker_with_another_python_says_so_and_harms_no_job(cluster, notebook):
    ours = "{}.{}".format(*sys.version_info)
    other = "3.13" if ours == "3.12" else "3.12"
    prefix = cluster.folder / "other"
    wanted = ("--override-channels", "-c", "conda-forge", f"python={other}")
    cluster.start("micromamba", "create", "-qy", "-p", prefix, *wanted).finish()
    cluster.start(prefix / "bin/python", "-m", "pip", "install", "-q", "gymnasium").finish()
    cluster.worker("--exec", "always", env={"PATH": str(prefix / "bin")})
    error = notebook.fail("client.train(job).wait()")
    assert f"pickled by Python {ours}, and {prefix}/bin/python3 is Python {other}" in error
    tune = "client.tune({'study': {'trials': 4}}, trial=lambda params: 1).wait()"
    assert re.search(rf"python{ours}.* not on the worker's PATH", notebook.fail(tune))

    cluster.worker("--exec", "always")
    assert notebook.value("client.train(job).wait()['status']") == "done"
    assert notebook.value(f"{tune}['counts']['done']") == 4


@pytest.mark.long
@pytest.mark.parametrize("lease", ["10s"])
def test_a_module_a_loss_and_a_wrapper_from_a_cell(cluster, notebook):
    cluster.worker("--exec", "always")
    notebook.run(
        """
        import torch

        class Net(torch.nn.Module):
            def __init__(self, observation_space, outputs, activation):
                super().__init__()
                self.body = torch.nn.Sequential(torch.nn.Linear(1, 8), activation())
                self.heads = torch.nn.Linear(8, outputs + 1)

            def forward(self, observation):
                both = self.heads(self.body(observation))
                return both[:, :-1], both[:, -1]

        def loss(batch, out, model):
            return {"loss": out["loss"], "own": out["loss"] * 0 + isinstance(model, Net)}

        class Short(gymnasium.Wrapper):
            def step(self, action):
                return *self.env.step(action)[:3], True, {}

        del job["evaluation"]
        job["env"]["wrappers"] = [Short]
        job["model"] = {"module": functools.partial(Net, activation=torch.nn.Tanh)}
        job["train"] = {"loss": loss}
        client.train(job, set={"stop.updates": 1}, out="run").wait()
        done = client.train(job, set={"stop.updates": 2}, out="run", resume=True).wait()
        """
    )
    seen = "done['updates'], done['metrics']['loss_own'], done['metrics']['length_mean']"
    assert notebook.value(seen) == (2, 1, 1)
    assert notebook.value("int(rollq.load_policy('run')(np.zeros(1, np.float32)))") in (0, 1)
    assert "give the class" in notebook.fail(
        "client.train(job, set={'model.module': Net(None, 2, torch.nn.Tanh)})"
    )


@pytest.mark.long
def test_a_scripted_policy_from_a_cell(cluster, notebook):
    cluster.worker("--exec", "always")
    notebook.run(
        """
        class Duel:
            possible_agents = ["first", "second"]
            observation_space = action_space = gymnasium.spaces.Discrete(3)

            def reset(self, *, seed=None, options=None):
                return {"first": 0, "second": 1}, {}

            def step(self, actions):
                ends, info = {"__all__": True}, {"__common__": {"chosen": actions["second"]}}
                return {}, dict.fromkeys(actions, 0), ends, {"__all__": False}, info

        del job["evaluation"]
        job["env"] = {"rllib": Duel}
        job["policies"] = {"learner": {}, "rules": {"function": lambda seen, info: seen + 1}}
        job["agents"] = {"first": "learner", "second": "rules"}
        metrics = client.train(job).wait()["metrics"]
        """
    )
    assert notebook.value("[v for k, v in metrics.items() if k.endswith('chosen')]") == [2]
