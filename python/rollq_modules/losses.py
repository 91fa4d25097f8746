"""The distributions and losses of lib/model/trainer.h, as pure functions of tensors."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from .shared_memory import Arrays, Values

MASKED_LOGIT = -1e9
_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
_LOG_STD_RANGE = (-20, 2)


def scores_of(spec: Values, outputs: Tensor, value: Tensor | None, mask: Tensor | None) -> Tensor:
    """As lib/model/scores.h has them."""
    if spec["head"] == "dueling":
        assert value is not None
        if mask is None:
            mean = outputs.mean(1)
        else:
            mean = outputs.masked_fill(~mask, 0).sum(1) / mask.sum(1).clamp(min=1)
        outputs = outputs + (value - mean).unsqueeze(1)
    if mask is None:
        return outputs
    allowed = functional.pad(mask, (0, outputs.shape[1] - mask.shape[1]), value=True)
    return outputs.masked_fill(~allowed, MASKED_LOGIT)


def score_actions(spec: Values, scores: Tensor, log_std: Tensor | None, action: Tensor) -> Arrays:
    """The log_prob and entropy of each row, with the logits, mean and log_std behind them."""
    choices: list[int] = spec["choices"]
    width = sum(choices)
    found: Arrays = {}
    log_probs, entropies = [], []
    if choices:
        found["logits"] = scores if log_std is None else scores[:, :width]
        chosen = action.unsqueeze(1) if action.ndim == 1 else action[:, : len(choices)].long()
        parts = [found["logits"]] if len(choices) == 1 else found["logits"].split(choices, 1)
        for index, logits in enumerate(parts):
            logs = logits.log_softmax(1)
            log_probs.append(logs.gather(1, chosen[:, index : index + 1]).squeeze(1))
            entropies.append(-(logs.exp() * logs).sum(1))
    if log_std is not None:
        log_std = log_std.reshape(-1)
        found |= {"mean": scores[:, width:] if choices else scores, "log_std": log_std}
        noise = (action[:, len(choices) :] - found["mean"]) / log_std.exp()
        normalizer = log_std.sum() + len(log_std) * _HALF_LOG_TWO_PI
        log_probs.append(-0.5 * noise.square().sum(1) - normalizer)
        entropies.append((normalizer + 0.5 * len(log_std)).expand(len(scores)))
    return found | {
        "log_prob": sum(log_probs[1:], log_probs[0]),
        "entropy": sum(entropies[1:], entropies[0]),
    }


def policy_gradient(loss: Values, batch: Arrays, out: Arrays) -> tuple[Tensor, Arrays]:
    """PolicyGradientLoss, and the terms of its statistics for each row."""
    clip, advantage = loss["clip"], batch["advantage"]
    log_ratio = out["log_prob"] - batch["proximal_log_prob"]
    ratio = log_ratio.exp()
    if loss["clipped"]:
        gain = torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)
    else:
        gain = out["log_prob"] * advantage
    terms = {"policy_loss": -batch["weight"] * gain, "entropy": out["entropy"]}
    total = terms["policy_loss"]
    if loss["entropy"]:
        total = total.sub(out["entropy"], alpha=loss["entropy"])
    if "value_target" in batch:
        errors = (out["value"] - batch["value_target"]).square()
        if limit := loss["value_clip"]:
            before = batch["proximal_value"]
            kept = out["value"].clamp(before - limit, before + limit)
            kept_errors = (kept - batch["value_target"]).square()
            errors = kept_errors.where(kept_errors > errors, errors)
        terms["value_loss"] = errors
        total = total.add(errors, alpha=loss["value"])
    moved = ratio.detach() - 1
    terms |= {"kl": moved - log_ratio.detach(), "clip_fraction": moved.abs().gt_(clip)}
    return total.mean(), terms


def temporal_difference(loss: Values, batch: Arrays, out: Arrays) -> tuple[Tensor, Arrays]:
    """TemporalDifferenceLoss, and the terms of its statistics for each row."""
    value = out["action_value"]
    error = value - batch["value_target"]
    # Held still, this is Huber's derivative, and the product below has both its value and gradient.
    limited = error.detach()
    if loss["huber"] is not None:
        limited = limited.clamp(-loss["huber"], loss["huber"])
    total = batch["weight"] * limited * (error - limited / 2)
    terms = {"value_loss": total, "action_value": value, "error_size": error.detach().abs()}
    if loss["conservative"]:
        terms["conservative_gap"] = out["action_values"].logsumexp(1) - value
        total = total + loss["conservative"] * batch["weight"] * terms["conservative_gap"]
    return total.mean(), terms


def value_of_best(choosing: Tensor, valuing: Tensor) -> Tensor:
    # An allowed action wins even where its value has sunk below MASKED_LOGIT.
    allowed = choosing.masked_fill(choosing == MASKED_LOGIT, -math.inf)
    return valuing.gather(1, allowed.argmax(1, keepdim=True)).squeeze(1)


def squashed_draw(outputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Actions and their log-probabilities, as in lib/model/squashed.h."""
    mean, log_std = outputs.chunk(2, 1)
    log_std = log_std.clamp(*_LOG_STD_RANGE)
    raw = mean + log_std.exp() * noise
    log_stretch = 2 * (math.log(2) - raw - functional.softplus(-2 * raw))
    log_prob = -0.5 * noise.square() - _HALF_LOG_TWO_PI - log_std - log_stretch
    return raw.tanh(), log_prob.sum(1)
