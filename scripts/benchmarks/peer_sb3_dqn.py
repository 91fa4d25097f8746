"""One run of configs/bench/dqn.toml in Stable-Baselines3. Prints its steps a second."""

import sys
import time
import tomllib
from typing import Any

from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env

from .peer_sb3 import ACTIVATIONS
from .workloads import job_file


def model_for(job: dict[str, Any], seed: int) -> Any:
    train, rollout, epsilon = job["train"], job["rollout"], job["train"]["epsilon"]
    return DQN(
        "MlpPolicy",
        make_vec_env(job["env"]["id"], rollout["envs"], seed),
        learning_rate=train["lr"],
        gamma=train["gamma"],
        max_grad_norm=train["max_gradient_norm"],
        batch_size=train["minibatch"],
        buffer_size=train["replay_rows"],
        learning_starts=train["learning_starts"],
        train_freq=rollout["steps"],
        gradient_steps=round(rollout["envs"] * rollout["steps"] * train["replay_ratio"]),
        # It counts environment steps.
        target_update_interval=round(train["target_every"] / train["replay_ratio"]),
        exploration_initial_eps=epsilon["start"],
        exploration_final_eps=epsilon["end"],
        exploration_fraction=epsilon["steps"] / job["stop"]["steps"],
        policy_kwargs={
            "net_arch": job["model"]["hidden"],
            "activation_fn": ACTIVATIONS[job["model"]["activation"]],
        },
        seed=seed,
        device="cpu",
    )


def main(seed: int) -> None:
    job = tomllib.loads(job_file("dqn").read_text())
    # PyTorch's first steps are slow, so another model takes them.
    model_for(job, seed).learn(job["train"]["learning_starts"] + 1)
    model = model_for(job, seed)
    start = time.perf_counter()
    model.learn(job["stop"]["steps"])
    print(model.num_timesteps / (time.perf_counter() - start))


if __name__ == "__main__":
    main(int(sys.argv[1]))
