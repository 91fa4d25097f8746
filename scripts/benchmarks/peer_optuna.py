"""Prints, as JSON, the least regret that Optuna's default sampler finds with each seed."""

import json
import sys

import optuna

from .problems import PROBLEMS, SEEDS, TRIALS, Parameter, Problem


def suggest(trial: optuna.Trial, name: str, parameter: Parameter) -> float:
    low, high, log = parameter.low, parameter.high, parameter.kind.startswith("log_")
    if parameter.kind == "choice":
        return float(trial.suggest_categorical(name, range(int(high) + 1)))
    if parameter.kind.endswith("int"):
        return float(trial.suggest_int(name, int(low), int(high), log=log))
    return float(trial.suggest_float(name, low, high, log=log))


def least_regret(problem: Problem, seed: int) -> float:
    def objective(trial: optuna.Trial) -> float:
        space = enumerate(problem.space)
        return problem.regret([suggest(trial, f"x{index}", each) for index, each in space])

    # What create_study() takes by default, but seeded.
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(objective, n_trials=TRIALS)
    return float(study.best_value)


if __name__ == "__main__":
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    print(json.dumps([least_regret(PROBLEMS[sys.argv[1]], seed) for seed in range(SEEDS)]))
