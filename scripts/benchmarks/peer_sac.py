"""One run of configs/bench/w7.toml in SBX or Stable-Baselines3. Prints its steps a second."""

import importlib
import sys
import time
import tomllib

from .workloads import job_file

PACKAGES = {"sbx": "sbx", "sb3": "stable_baselines3"}
# Enough for a steady rate, where the whole job would take a peer minutes.
TIMED_ROUNDS = 20


def main(peer: str, seed: int) -> None:
    job = tomllib.loads(job_file("w7").read_text())
    train, batch = job["train"], job["rollout"]["envs"] * job["rollout"]["steps"]
    model = importlib.import_module(PACKAGES[peer]).SAC(
        "MlpPolicy",
        job["env"]["gymnasium"],
        learning_rate=train["lr"],
        batch_size=train["minibatch"],
        learning_starts=train["learning_starts"],
        train_freq=batch,
        gradient_steps=batch * train["replay_ratio"],
        policy_kwargs={"net_arch": job["model"]["hidden"]},
        seed=seed,
        device="cpu",
    )
    # The first steps, in which JAX compiles, are not timed.
    model.learn(train["learning_starts"] + 2 * batch)
    start = time.perf_counter()
    model.learn(TIMED_ROUNDS * batch, reset_num_timesteps=False)
    print(TIMED_ROUNDS * batch / (time.perf_counter() - start))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
