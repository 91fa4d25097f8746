"""At equal steps, population-based training beats searches for a constant learning rate.

With small batches PPO needs a high rate to find the swing, and a low one to hold the balance."""

import itertools
import math
from statistics import mean

import pytest
from cluster import rows, sets

SEEDS = range(1, 6)
POPULATION = 8
GENERATIONS = 12

JOB = """
algorithm = "ppo"
env.id = "Pendulum-v1"
model.hidden = [32, 32]
rollout = { envs = 4, steps = 200, lanes = 1, lag = 0 }
train = { gamma = 0.95, epochs = 4, minibatch = 200 }
evaluation = { every = 5, episodes = 40 }
stop.updates = 60
"""

STUDY = """
study = { metric = "evaluation/return_mean", search = "random", concurrency = 1 }
space."train.lr".log_uniform = [1e-4, 1e-1]
trial.job = "job.toml"
"""


def tune(cluster, method, seed, **settings):
    flags = sets(study__seed=seed, trial__set__seed=seed, **settings)
    return cluster.ask("tune", "study.toml", *flags, "--out", f"{method}-{seed}")["trials"]


def asha_within_budget(cluster, seed):
    """Its trials up to the one that takes it to the others' steps, or past them."""
    trials = tune(cluster, "asha", seed, study__trials=POPULATION, asha__grace=3, asha__reduction=2)
    while (spent := sum(trial["iterations"] for trial in trials)) < POPULATION * GENERATIONS:
        more = math.ceil(POPULATION - spent / GENERATIONS)
        flags = sets(study__trials=len(trials) + more)
        trials = cluster.ask("tune", f"asha-{seed}", "--resume", *flags)["trials"]
    return trials


def fresh_return(cluster, method, seed, trials):
    """Of the winner, on episodes that no search has seen."""
    best = max((t for t in trials if t["status"] == "done"), key=lambda trial: trial["value"])
    folder = f"{method}-{seed}/{best['folder']}"
    return cluster.ask("eval", folder, "--episodes", 200, *sets(seed=1000))["return_mean"]


def best_rate_by_generation(cluster, seed, trials):
    folders = (cluster.folder / f"random-{seed}" / trial["folder"] for trial in trials)
    curves = [[row["return_mean"] for row in rows(f, "evaluations.jsonl")] for f in folders]
    rates = [trial["params"]["train.lr"] for trial in trials]
    by_generation = itertools.zip_longest(*curves, fillvalue=-math.inf)
    return [max(zip(returns, rates, strict=True))[1] for returns in by_generation]


@pytest.mark.long
def test_it_beats_random_search_and_asha(cluster):
    del cluster.env["ROLLQ_LEASE"]
    cluster.services()
    cluster.job(JOB)
    cluster.job(STUDY, "study.toml")
    returns = {"pbt": [], "random": [], "asha": []}
    falls = []
    for seed in SEEDS:
        found = {
            "pbt": tune(
                cluster, "pbt", seed, pbt__population=POPULATION, pbt__every=5, pbt__factor=2
            ),
            "random": tune(cluster, "random", seed, study__trials=POPULATION),
            "asha": asha_within_budget(cluster, seed),
        }
        for method, trials in found.items():
            returns[method].append(fresh_return(cluster, method, seed, trials))
        rates = best_rate_by_generation(cluster, seed, found["random"])
        falls.append(math.log10(rates[2] / rates[-1]))
        print(seed, {method: round(own[-1]) for method, own in returns.items()})
        print(f"  best rate {rates[2]:.2g} early, {rates[-1]:.2g} late; ASHA: {len(found['asha'])}")
    assert mean(falls) > 0, "the best constant rate should be higher early than late"
    assert mean(returns["pbt"]) > max(mean(returns["random"]), mean(returns["asha"]))
