"""One run of a workload in Ray RLlib. peers.py starts it in a network of its own."""

import os
import time
from typing import Any

import ray
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

from .peer_program import require_isolation, run_peer
from .workloads import EPISODE_WINDOW, Ppo, Training

CORES = len(os.sched_getaffinity(0))


def config_as_given(job: Ppo) -> Any:
    runners = max(count for count in range(1, CORES + 1) if job.envs % count == 0)
    model = DefaultModelConfig(
        fcnet_hiddens=job.hidden, fcnet_activation=job.activation, vf_share_layers=False
    )
    return (
        PPOConfig()
        .env_runners(
            num_env_runners=runners,
            num_envs_per_env_runner=job.envs // runners,
            rollout_fragment_length=job.steps,
        )
        .training(
            train_batch_size_per_learner=job.batch,
            minibatch_size=job.minibatch,
            num_epochs=job.epochs,
            lr=job.lr,
            gamma=job.gamma,
            lambda_=job.gae_lambda,
            clip_param=job.clip,
            use_kl_loss=False,
            vf_loss_coeff=0.5,
            grad_clip=0.5,
        )
        .rl_module(model_config=model)
    )


def config_as_tuned() -> Any:
    """The settings of RLlib's tuned example for CartPole-v1."""
    model = DefaultModelConfig(fcnet_hiddens=[32], fcnet_activation="linear", vf_share_layers=True)
    return (
        PPOConfig()
        .env_runners(num_env_runners=min(2, CORES))
        .training(lr=3e-4, num_epochs=6, vf_loss_coeff=0.01)
        .rl_module(model_config=model)
    )


def learn(algorithm: Any, job: Ppo) -> Training:
    start = time.perf_counter()
    steps = 0
    mean = None
    while steps < job.stop_steps:
        sampled = algorithm.train()["env_runners"]
        steps += int(sampled["num_env_steps_sampled"])
        if sampled.get("num_episodes_lifetime", 0) >= EPISODE_WINDOW:
            mean = float(sampled["episode_return_mean"])
            if job.stop_return is not None and mean >= job.stop_return:
                break
    seconds = time.perf_counter() - start
    return Training(steps, seconds, steps / seconds, mean)


def train(job: Ppo, seed: int, warm_up: bool) -> Training:
    require_isolation()
    ray.init(address="local", _node_ip_address="127.0.0.1", num_cpus=CORES, include_dashboard=False)
    config = config_as_given(job) if job.stop_return is None else config_as_tuned()
    algorithm = (
        config.environment(job.env)
        .reporting(metrics_num_episodes_for_smoothing=EPISODE_WINDOW)
        .debugging(seed=seed)
        .build_algo()
    )
    if warm_up:
        algorithm.train()
    return learn(algorithm, job)


if __name__ == "__main__":
    run_peer(train)
