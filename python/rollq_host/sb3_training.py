"""How a Stable-Baselines3 model was trained, as the keys of a job and the state of its update."""

import math
from typing import Any

import numpy as np

from .sb3_files import Archive
from .sb3_spaces import moments_state
from .spaces import Array

# The stop of a model that has never been trained.
_STEPS = 100_000
_POINTS_OF_SCHEDULE = 21
# An update for each step would leave SAC waiting on messages.
_STEPS_IN_SAC_BATCH = 64


class Training:
    """States every key that the model has a value for, so that none follows a default."""

    def __init__(self, archive: Archive, model: Any, normalizer: Any) -> None:
        self._archive, self._model = archive, model
        self._steps = int(model._total_timesteps or model.num_timesteps or _STEPS)
        self.state: dict[str, Array] = {}
        self.notes: list[str] = []
        self.settings: dict[str, Any] = {
            "algorithm": archive.algorithm,
            "stop.steps": self._steps,
            "rollout.envs": int(model.n_envs),
            "train.lr": self._schedule("learning_rate", "train.lr", 3e-4),
            "train.gamma": float(model.gamma),
        }
        if model.seed is not None:
            self.settings["seed"] = int(model.seed)
        rewards = normalizer if normalizer is not None and normalizer.norm_reward else None
        if archive.algorithm == "ppo":
            self._add_optimizer(model.policy.optimizer)
            self._add_ppo(rewards)
        else:
            self._add_optimizer(model.actor.optimizer)
            self._add_sac(rewards)
            self._add_replay()

    def _schedule(self, name: str, key: str, usual: float) -> Any:
        """It starts again with the run, as it does at each call of learn()."""
        remaining = np.linspace(1, 0, _POINTS_OF_SCHEDULE)
        try:
            stored = self._archive.value(name)
            values = [float(stored(x) if callable(stored) else stored) for x in remaining.tolist()]
        except Exception as error:
            self.notes.append(f"its {name} cannot be read ({error}), so {key} is {usual:g}")
            return usual
        values = [max(value, 0.0) for value in values]
        if len(set(values)) == 1:
            return values[0]
        if np.allclose(values, np.linspace(values[0], values[-1], len(values)), atol=1e-12):
            return {"start": values[0], "end": values[-1], "stretch": True}
        steps = np.round((1 - remaining) * self._steps).astype(int).tolist()
        return list(zip(steps, values, strict=True))

    def _add_optimizer(self, optimizer: Any) -> None:
        kind, options = type(optimizer).__name__, optimizer.defaults
        decay = float(options.get("weight_decay", 0))
        self.settings["train.adam_epsilon"] = float(options.get("eps", 1e-8))
        self.settings["train.weight_decay"] = decay if kind == "AdamW" else 0
        is_same = kind == "AdamW" or (kind == "Adam" and not decay)
        if not is_same or tuple(options["betas"]) != (0.9, 0.999):
            self.notes.append(f"rollq trains with plain Adam, in place of its own {kind}")

    def _add_ppo(self, rewards: Any) -> None:
        model = self._model
        self.settings |= {
            "rollout.steps": int(model.n_steps),
            "rollout.lag": 0,
            "train.minibatch": int(model.batch_size),
            "train.epochs": int(model.n_epochs),
            "train.gae_lambda": float(model.gae_lambda),
            "train.clip": self._schedule("clip_range", "train.clip", 0.2),
            "train.entropy": float(model.ent_coef),
            "train.value_loss": float(model.vf_coef),
            "train.max_gradient_norm": min(float(model.max_grad_norm), 1e9),
            # That is where the original stops.
            "train.target_kl": 1.5 * (model.target_kl or 0),
            "train.recompute_advantages": False,
            "train.normalize_rewards": rewards is not None,
        }
        if self._archive.data.get("clip_range_vf") is not None:
            clip = self._schedule("clip_range_vf", "train.value_clip", 0)
            if isinstance(clip, int | float):
                self.settings["train.value_clip"] = clip
            else:
                self.notes.append("train.value_clip takes no schedule, so values are not clipped")
        if not getattr(model, "normalize_advantage", True):
            self.notes.append("rollq standardises advantages, which it did not")
        if rewards is not None:
            sums = rewards.ret_rms
            variance = np.array([sums.var + rewards.epsilon])
            count = max(round(sums.count), 1)
            self.state |= moments_state("rewards", count, np.array([sums.mean]), variance)

    def _add_sac(self, rewards: Any) -> None:
        model = self._model
        is_tuned = model.log_ent_coef is not None
        temperature = model.log_ent_coef.exp().item() if is_tuned else float(model.ent_coef)
        temperature = max(temperature, 1e-9)
        deviation = math.sqrt(rewards.ret_rms.var + rewards.epsilon) if rewards else 1
        self.settings |= {
            "train.minibatch": int(model.batch_size),
            # The targets move at every step, by as much as they did over an interval.
            "train.tau": round(1 - (1 - model.tau) ** (1 / model.target_update_interval), 12),
            "train.n_step": int(getattr(model, "n_steps", 1)),
            "train.policy_delay": 1,
            "train.max_gradient_norm": 0,
            "train.temperature": temperature,
            "train.tune_temperature": is_tuned,
            "train.target_entropy": float(model.target_entropy),
            "train.reward_scale": 1 / deviation,
        }
        self.state["temperature.logarithm"] = np.array([math.log(temperature)])
        # A new run acts at random until it has learnt something.
        self.state["exploration"] = np.zeros(1, np.float32)

    def _add_replay(self) -> None:
        model = self._model
        every, unit = model.train_freq
        counts_steps = unit.value == "step"
        ratio = 1.0
        if model.gradient_steps > 0 and counts_steps:
            ratio = model.gradient_steps / (every * model.n_envs)
        elif model.gradient_steps > 0:
            self.notes.append("it trained after whole episodes; train.replay_ratio is 1")
        if "HerReplayBuffer" in str(self._archive.data.get("replay_buffer_class")):
            self.notes.append("rollq has no hindsight replay, and trains it on without")
        steps = max(every if counts_steps else 1, _STEPS_IN_SAC_BATCH // model.n_envs)
        least = 2 * model.n_envs * (steps + self.settings["train.n_step"])
        rows = max(int(self._archive.value("buffer_size")), least)
        floats = model.actor.features_dim + model.actor.mu.out_features
        self.settings |= {
            "rollout.steps": steps,
            "rollout.lag": 1,
            "train.replay_ratio": ratio,
            "train.learning_starts": int(model.learning_starts),
            "train.replay_rows": rows,
            "train.replay_megabytes": max(4000, rows * (4 * floats + 100) // 1_000_000),
            "train.priority_exponent": 0,
        }
