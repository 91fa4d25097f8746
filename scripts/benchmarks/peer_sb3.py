"""One run of a workload in Stable-Baselines3."""

import importlib
import time
from statistics import fmean
from typing import Any

import gymnasium
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack

from .peer_program import run_peer
from .workloads import EPISODE_WINDOW, Ppo, Training

ACTIVATIONS = {"tanh": torch.nn.Tanh, "relu": torch.nn.ReLU, "elu": torch.nn.ELU}

# The steps over which RL Baselines3 Zoo's settings for CartPole-v1 decay.
ZOO_HORIZON = 100_000


def atari_games(job: Ppo, seed: int) -> Any:
    """Prepared as rollq does by default."""
    gymnasium.register_envs(importlib.import_module("ale_py"))
    games = make_atari_env(
        job.env,
        job.envs,
        seed,
        env_kwargs={"frameskip": 1},
        wrapper_kwargs={"terminal_on_life_loss": False},
    )
    return VecFrameStack(games, 4)


def model_as_given(job: Ppo, seed: int) -> Any:
    layers = {"net_arch": job.hidden, "activation_fn": ACTIVATIONS[job.activation]}
    return PPO(
        # The standard Atari network, with its one layer of 512, is this policy's own.
        "CnnPolicy" if job.pixels else "MlpPolicy",
        atari_games(job, seed) if job.pixels else make_vec_env(job.env, job.envs, seed),
        n_steps=job.steps,
        batch_size=job.minibatch,
        n_epochs=job.epochs,
        learning_rate=job.lr,
        gamma=job.gamma,
        gae_lambda=job.gae_lambda,
        clip_range=job.clip,
        policy_kwargs={} if job.pixels else layers,
        seed=seed,
        device="cpu",
    )


def model_as_tuned(job: Ppo, seed: int) -> Any:
    """RL Baselines3 Zoo's settings for CartPole-v1."""

    def decay(remaining: float) -> float:
        return max(0.0, 1 - (1 - remaining) * job.stop_steps / ZOO_HORIZON)

    return PPO(
        "MlpPolicy",
        make_vec_env(job.env, 8, seed),
        n_steps=32,
        batch_size=256,
        n_epochs=20,
        learning_rate=lambda remaining: 1e-3 * decay(remaining),
        gamma=0.98,
        gae_lambda=0.8,
        clip_range=lambda remaining: 0.2 * decay(remaining),
        stats_window_size=EPISODE_WINDOW,
        seed=seed,
        device="cpu",
    )


def return_mean(model: Any) -> float | None:
    returns = [episode["r"] for episode in model.ep_info_buffer]
    return fmean(returns) if len(returns) == EPISODE_WINDOW else None


def train(job: Ppo, seed: int, warm_up: bool) -> Training:
    goal = job.stop_return
    model = model_as_given(job, seed) if goal is None else model_as_tuned(job, seed)
    if warm_up:
        model.learn(job.batch)

    def unsolved(_locals: dict[str, Any], _globals: dict[str, Any]) -> bool:
        mean = return_mean(model)
        return mean is None or goal is None or mean < goal

    start = time.perf_counter()
    model.learn(job.stop_steps, callback=None if goal is None else unsolved)
    seconds = time.perf_counter() - start
    steps = model.num_timesteps
    return Training(steps, seconds, steps / seconds, return_mean(model))


if __name__ == "__main__":
    run_peer(train)
