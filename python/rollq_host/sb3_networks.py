"""The networks of a Stable-Baselines3 policy, as the weights and keys of rollq's [model]."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .faults import FatalError
from .sb3_spaces import Inputs, action_units
from .spaces import Array, Space

# A weight and a bias.
Layer = tuple[Array, Array]
_ACTIVATIONS = {"Tanh()": "tanh", "ReLU()": "relu", "ELU(alpha=1.0)": "elu"}


def _layer(module: Any) -> Layer:
    return module.weight.detach().double().numpy(), module.bias.detach().double().numpy()


@dataclass
class Network:
    """Its last layer has no activation."""

    convolutions: list[Any] = field(default_factory=list)
    layers: list[Layer] = field(default_factory=list)
    activations: set[str] = field(default_factory=set)

    @staticmethod
    def of(*parts: Any) -> "Network":
        """Of modules that follow one another."""
        network = Network()
        for module in (inner for part in parts for inner in part.modules()):
            kind = type(module).__name__
            if kind == "Conv2d":
                network.convolutions.append(module)
            elif kind == "Linear":
                network.layers.append(_layer(module))
            elif kind not in ("Sequential", "Flatten") and not any(module.children()):
                network.activations.add(repr(module))
        return network

    @property
    def hidden(self) -> list[int]:
        return [len(bias) for _, bias in self.layers[:-1]]

    def ending_in(self, weight: Array, bias: Array) -> "Network":
        return replace(self, layers=[*self.layers[:-1], (weight, bias)])

    def weights(self, prefix: str, order: Array, scale: float) -> dict[str, Array]:
        """For inputs in that `order`, which are `scale` times smaller than the original's."""
        layers = {f"conv.{i}": _layer(one) for i, one in enumerate(self.convolutions)}
        layers |= {str(i): layer for i, layer in enumerate(self.layers)}
        weight, bias = layers["0"]
        if self.convolutions:
            # PyTorch flattens by filters first, and rollq by filters last.
            by_filter = weight.reshape(len(bias), self.convolutions[-1].out_channels, -1)
            layers["0"] = by_filter.swapaxes(1, 2).reshape(len(bias), -1), bias
            layers["conv.0"] = layers["conv.0"][0] * scale, layers["conv.0"][1]
        else:
            # A critic's further inputs are the action.
            seen, rest = weight[:, order] * scale, weight[:, len(order) :]
            layers["0"] = np.concatenate([seen, rest], axis=1), bias
        return {
            f"{prefix}.{name}.{kind}": array.astype(np.float32)
            for name, layer in layers.items()
            for kind, array in zip(("weight", "bias"), layer, strict=True)
        }


@dataclass
class Networks:
    """The keys of [model], and the weights under the names of an algorithm's saved state."""

    settings: dict[str, Any]
    state: dict[str, Array]
    notes: list[str] = field(default_factory=list)


def _model_keys(actor: Network, critic: Network) -> dict[str, Any]:
    used = actor.activations | critic.activations or {"Tanh()"}
    if len(used) > 1 or not used <= _ACTIVATIONS.keys():
        raise FatalError(
            f"its layers are followed by {' and '.join(sorted(used))}, and rollq's network has one "
            "of Tanh, ReLU and ELU throughout"
        )
    return {
        "model.convolutions": [
            [one.out_channels, one.kernel_size[0], one.stride[0]] for one in actor.convolutions
        ],
        "model.hidden": actor.hidden,
        "model.critic_hidden": critic.hidden,
        "model.layer_norm": False,
        "model.activation": _ACTIVATIONS[used.pop()],
    }


def require_no_images_in_dict(space: Space) -> None:
    for key, member in space.members.items():
        if member.kind == "Box" and len(member.shape) > 1 and member.dtype == np.uint8:
            raise FatalError(
                f"observation['{key}'] is an image in a Dict, and rollq's network for those is not "
                "that of MultiInputPolicy"
            )


def ppo_networks(policy: Any, inputs: Inputs, actions: Space, scale: float) -> Networks:
    mlps = policy.mlp_extractor
    actor = Network.of(policy.pi_features_extractor, mlps.policy_net, policy.action_net)
    critic = Network.of(policy.vf_features_extractor, mlps.value_net, policy.value_net)
    made = Networks(_model_keys(actor, critic) | {"model.critic": "separate"}, {})
    if actor.convolutions and inputs.space.has_members:
        raise FatalError("it has convolutions for a member of a Dict, which cannot be imported")
    weight, bias = actor.layers[-1]
    if actions.kind == "Box":
        # The original's outputs are in the action's own units, and rollq's between -1 and 1.
        centre, reach = action_units(actions)
        actor = actor.ending_in(weight / reach[:, None], (bias - centre) / reach)
        log_std = policy.log_std.detach().double().numpy() - np.log(reach)
        made.state["trainer.actor.log_std"] = log_std.astype(np.float32)
    elif actions.kind == "MultiBinary":
        # One logit becomes two choices.
        halves = np.tile([-0.5, 0.5], len(bias))
        actor = actor.ending_in(weight.repeat(2, axis=0) * halves[:, None], bias.repeat(2) * halves)
    made.state |= actor.weights("trainer.actor", inputs.order(), scale)
    of_critic = critic.weights("trainer.critic", inputs.order(), scale)
    shares = bool(actor.convolutions) and policy.share_features_extractor
    if shares and len(mlps.policy_net) == len(mlps.value_net) == 0:
        made.settings["model.critic"] = "shared"
        del made.settings["model.critic_hidden"]
        head = f"trainer.critic.{len(critic.hidden)}."
        of_critic = {name: array for name, array in of_critic.items() if name.startswith(head)}
    elif shares:
        made.notes.append(
            "its actor and critic share their convolutions but not their last layers; in rollq "
            "each goes on with a copy of its own"
        )
    made.state |= of_critic
    return made


def sac_networks(policy: Any, inputs: Inputs, scale: float) -> Networks:
    actor = Network.of(policy.actor.features_extractor, policy.actor.latent_pi, policy.actor.mu)
    if actor.convolutions:
        raise FatalError("it is SAC with convolutions, and only PPO's can be imported")
    if policy.critic.n_critics != 2:
        raise FatalError(f"it has n_critics={policy.critic.n_critics}, and rollq's SAC has two")
    # One layer gives the means, and then the logarithms of the standard deviations.
    heads = zip(actor.layers[-1], _layer(policy.actor.log_std), strict=True)
    actor = actor.ending_in(*(np.concatenate(pair) for pair in heads))
    keys = _model_keys(actor, Network.of(policy.critic.q_networks[0]))
    made = Networks(keys, actor.weights("trainer.actor", inputs.order(), scale))
    for part, critics in (("actor", policy.critic), ("target.actor", policy.critic_target)):
        for index, critic in enumerate(critics.q_networks):
            name = f"critics.{index}.{part}"
            made.state |= Network.of(critic).weights(name, inputs.order(), scale)
    return made
