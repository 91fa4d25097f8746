"""Several agents and policies. With ROLLQ_FULL_RUNS set, the shipped jobs run to their scores."""

import os
import sys

import pytest
from cluster import CARTPOLE, ROOT, needs_torch, rows, sets

CARD_GAME = ROOT / "examples/card-game/job.toml"
CONNECT_FOUR = ROOT / "configs/connect-four-ppo.toml"
PYTHON = sets(env__python=sys.executable)
full_run = pytest.mark.skipif("ROLLQ_FULL_RUNS" not in os.environ, reason="see scripts/verify")

# The sender sees a number and says one of two words; the receiver hears it and picks a number.
# A guesser, who has heard nothing, picks one too.
SIGNALS = """
import random
from gymnasium import spaces

class Signals:
    possible_agents = ["sender", "receiver", "guesser"]
    observation_spaces = dict(
        sender=spaces.Discrete(2), receiver=spaces.Discrete(3), guesser=spaces.Discrete(3)
    )
    action_spaces = dict(
        sender=spaces.Discrete(2), receiver=spaces.Discrete(4), guesser=spaces.Discrete(4)
    )

    def __init__(self, config):
        pass

    def reset(self, *, seed=None, options=None):
        self.secret = random.Random(seed).randrange(2)
        return {"sender": self.secret}, {}

    def step(self, actions):
        going = {"__all__": False}
        if "sender" in actions:
            return {"receiver": int(actions["sender"]), "guesser": 2}, {}, going, going, {}
        right = {name: float(actions[name] == self.secret) for name in ("receiver", "guesser")}
        seen = dict.fromkeys(self.possible_agents, 0)
        return seen, right | {"sender": right["receiver"]}, {"__all__": True}, going, {}
"""

SIGNALS_JOB = """
algorithm = "ppo"
[env]
rllib = "signals.py:Signals"
[model]
hidden = [8]
[policies.speak]
[policies.listen]
model = { hidden = [16] }
[policies.past]
versions_of = "listen"
every = 2
keep = 3
[agents]
sender = "speak"
receiver = "listen"
"*" = ["past", "random"]
[rollout]
envs = 8
steps = 32
lanes = 1
batch_mode = "complete_episodes"
[train]
lr = 0.02
[stop]
updates = 20
"""


@pytest.mark.long
def test_policies_of_their_own_train_together_and_resume_with_their_pool(cluster):
    cluster.env["ROLLQ_LEASE"] = "10s"
    cluster.services(workers=0)
    cluster.worker("--exec", "always")
    (cluster.folder / "signals.py").write_text(SIGNALS)
    job = cluster.job(SIGNALS_JOB)
    whole = cluster.ask("train", job, "--out", "whole", *PYTHON)
    assert whole["reproducible"]
    first, *_, last = rows(cluster.folder / "whole")
    assert first["return/listen"] < 0.5 < 0.9 < last["return/listen"] == last["return/speak"]
    assert {"speak/entropy", "listen/entropy", "win_rate/listen/as/receiver"} < last.keys()
    pool = {name for name in last if name.startswith("win_rate/listen/against/past/")}
    assert sorted(name[-1] for name in pool) == ["1", "2", "3"]
    assert "win_rate/listen/against/past/2" not in first

    cluster.worker("--exec", "always")
    cluster.ask("train", job, "--out", "parts", *PYTHON, *sets(stop__updates=7))
    resumed = cluster.ask("train", "parts", "--resume", *sets(stop__updates=20))
    assert resumed["weights_hash"] == whole["weights_hash"]
    assert rows(cluster.folder / "parts")[-1]["return/past"] == last["return/past"]

    assert cluster.ask("eval", "whole", "--episodes", 20)["return_mean"] == 1
    deaf = cluster.ask("eval", "whole", *sets(evaluation__agents__receiver="random"))
    assert deaf["return_mean"] < 0.5
    assert "return/listen" not in deaf["metrics"]

    # A frozen speaker and a listener that goes on, under another name.
    later = (
        SIGNALS_JOB.replace("listen", "hear")
        .replace("[policies.hear]", '[policies.hear]\ninit_policy = "listen"')
        .replace("[policies.speak]", "[policies.speak]\ntrain = false")
    )
    overrides = sets(model__init_from="whole", stop__updates=1)
    done = cluster.ask("train", cluster.job(later), *PYTHON, *overrides)
    assert done["return_mean"] > 0.9
    assert "entropy" in done["metrics"]


@needs_torch
def test_a_frozen_policy_whose_model_needs_libtorch_must_say_so(cluster):
    remembers = sets(stop__updates=1, model__memory="gru")
    cluster.rollq("train", cluster.job(CARTPOLE), *remembers, "--out", "old")
    job = CARTPOLE + '[policies.new]\n[policies.old]\ntrain = false\ninit_from = "old"\n'
    job += '[agents]\n"*" = ["new", "old"]\n'
    assert "to [policies.old.model]" in cluster.rollq("train", cluster.job(job), status=2).stderr
    job += '[policies.old.model]\nmemory = "gru"\n'
    assert cluster.ask("train", cluster.job(job), *sets(stop__updates=2))["status"] == "done"


@full_run
def test_in_full_an_evaluation_whose_episode_never_ends_says_so(cluster):
    job = CARTPOLE.replace('id = "CartPole-v1"', 'gymnasium = "CliffWalking-v1"')
    flags = (*PYTHON, *sets(stop__updates=1, evaluation__every=1, evaluation__episodes=1))
    failed = cluster.ask(
        "train", cluster.job(job), *flags, "--workers", 1, "--out", "run", status=1
    )
    assert "evaluation.params.max_episode_steps" in failed["error"]
    limit = sets(evaluation__params__max_episode_steps=5)
    assert (
        cluster.ask("train", "job.toml", *flags, *limit, "--out", "run", "--resume")["updates"] == 1
    )


def test_the_card_game_runs_with_its_callbacks_and_its_evaluation_function(cluster):
    short = sets(rollout__envs=4, rollout__steps=64, stop__updates=2, evaluation__episodes=8)
    done = cluster.ask("train", CARD_GAME, "--out", "run", "--workers", 1, *PYTHON, *short)
    assert done["steps"] > 2 * 4 * 64
    for row in rows(cluster.folder / "run"):
        assert row["return/south"] == pytest.approx(4 * row["win_rate/south"] - 1)
        seats = ("south", "west", "north", "east")
        assert sum(row[f"return/{seat}"] for seat in seats) == pytest.approx(0)
        assert row["episode/south_passes"] > 0
        assert row["episode/south_cards_left"] > 0
    [judged] = rows(cluster.folder / "run", "evaluations.jsonl")
    assert done["best_return"] == judged["return_mean"] == 4 * judged["win_rate"] - 1
    events = b"".join(f.read_bytes() for f in (cluster.folder / "run").rglob("*tfevents*"))
    assert b"train/episode/south_passes" in events
    assert b"evaluation/win_rate" in events
    assert cluster.ask("eval", "run")["metrics"]["win_rate"] == judged["win_rate"]


@pytest.mark.parametrize(
    ("tables", "complaint"),
    [
        ("[policies.a]\ntrain = false", "no policy trains"),
        ("[policies.a]\n[policies.b]", "say who plays whom in [agents]"),
        ('[policies.a]\n[policies.b]\n[agents]\n"*" = "a"', "no agent plays the policy 'b'"),
        ('[policies.ada]\n[agents]\n"*" = "ade"', "did you mean 'ada'"),
        ("[policies.a]\nrandom = true\ntrain = true", "no model of its own to train"),
        ("[policies.a]\nrandom = true\nmodel = { hidden = [] }", "not for a random policy"),
        ("[policies.a]\nkeep = 3", "only for a pool"),
        ("[policies.a]\nmodel = { hiden = [] }", "did you mean 'hidden'"),
        ('[policies."a b"]', "letters, digits"),
        ('[policies.a]\n[policies.b]\nversions_of = "b"\n[agents]\n"*" = "a"', "that trains"),
        ('[agents]\n"*" = []', "a list of 1 to"),
        ('[agents]\n"*" = "random"', "no agent plays the job's policy"),
    ],
)
def test_policies_that_do_not_go_together_are_refused(cluster, tables, complaint):
    job = f'algorithm = "ppo"\nenv.id = "CartPole-v1"\nstop.updates = 1\n{tables}\n'
    assert complaint in cluster.rollq("check", cluster.job(job), status=2).stderr


@full_run
@pytest.mark.parametrize("job", ["job.toml", "a3c.toml"])
def test_in_full_the_trained_seat_wins_twice_its_share_of_card_games(cluster, job):
    cluster.ask("train", CARD_GAME.with_name(job), "--out", "run", *PYTHON)
    judged = rows(cluster.folder / "run", "evaluations.jsonl")[-1]
    print(judged)
    assert judged["win_rate"] >= 0.5


@full_run
def test_in_full_ppo_beats_a_random_player_at_connect_four(cluster):
    cluster.ask("train", CONNECT_FOUR, "--out", "run", *PYTHON)
    judged = rows(cluster.folder / "run", "evaluations.jsonl")[-1]
    print(judged)
    assert judged["win_rate/default"] >= 0.95
