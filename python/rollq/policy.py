"""Trained policies, called through the code that a worker acts with."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._programs import Conversation, StrPath, ask, find_program, flags
from ._spaces import Spaces
from .errors import InputError

Array = NDArray[Any]


@dataclass(frozen=True)
class Decision:
    """A row for each observation, as the outputs of an exported ONNX file."""

    action: Array
    scores: Array
    next_state: Array


def _array(name: str, value: ArrayLike, row: tuple[int, ...] | None = None) -> Array:
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError(f"{name} has rows of different lengths") from None
    if array.dtype.kind not in "biuf":
        raise InputError(
            f"{name} is {value!r:.80} where numbers should be; for a dict or a tuple, give "
            "load_policy the environment's spaces"
        )
    if row is not None and (array.shape[1:] != row or array.ndim == 0):
        raise InputError(f"{name} has shape {array.shape}, and this policy takes rows of {row}")
    if not np.isfinite(array).all():
        raise InputError(f"{name} is not finite")
    return array


class Policy:
    """Made by `load_policy`. `info` says what it takes and gives."""

    def __init__(self, program: Conversation, spaces: tuple[Any, Any] | None) -> None:
        self._program = program
        self.info = program.ask({})
        self._has_given_spaces = spaces is not None
        if spaces is not None:
            saved, given = Spaces.saved_in(self.info), Spaces.given(spaces, self.info).argument()
            if saved is None or saved.argument() != given:
                program.words = [*program.words, "--spaces", given]
                program.close()
                self.info = program.ask({})
        self._shape = tuple(self.info["observation_shape"])
        self._spaces = Spaces.given(spaces, self.info) if spaces else Spaces.saved_in(self.info)
        # What the last call left, for a model with memory. None stands for zeros.
        self.state: Array | None = None

    def __enter__(self) -> "Policy":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __call__(self, observation: Any, mask: Any = None, *, greedy: bool = True) -> Any:
        """The action for one observation, or the actions for a batch. It carries `state` along."""
        observation, mask = self._as_rows(observation, mask)
        rows = _array("observation", observation)
        is_single = rows.shape == self._shape
        if is_single:
            rows, mask = rows[None], None if mask is None else _array("mask", mask)[None]
        if self.state is not None and rows.shape[:1] != self.state.shape[:1]:
            raise InputError(
                f"the state is of {len(self.state)} observations, and these have shape "
                f"{rows.shape}; call reset() first"
            )
        decision = self.act(rows, mask, self.state, greedy=greedy)
        self.state = decision.next_state if self.info["state_size"] else None
        if self._spaces is not None:
            if is_single:
                return self._spaces.action(decision.action[0])
            return self._spaces.actions(decision.action)
        if not is_single:
            return decision.action
        return int(decision.action[0]) if self.info["discrete"] else decision.action[0]

    def _as_rows(self, observation: Any, mask: Any) -> tuple[Any, Any]:
        spaces = self._spaces
        if spaces is None or (not self._has_given_spaces and spaces.is_row(observation)):
            return observation, mask
        batch = spaces.batch_in(observation)
        if batch is None:
            return spaces.read(observation, mask)
        return [spaces.read(one, None)[0] for one in batch], mask

    def reset(self, rows: ArrayLike | None = None) -> None:
        """Forgets the past as episodes start: of all rows, or of those that `rows` picks."""
        if rows is None:
            self.state = None
        elif self.state is not None and np.size(rows) > 0:
            self.state[np.asarray(rows)] = 0

    def act(
        self,
        observation: ArrayLike,
        mask: ArrayLike | None = None,
        state: ArrayLike | None = None,
        *,
        greedy: bool = True,
    ) -> Decision:
        """For a batch, with the state passed by hand."""
        info = self.info
        seen = _array("observation", observation, self._shape)
        request: dict[str, object] = {"observation": seen.tolist(), "greedy": bool(greedy)}
        if mask is not None:
            request["mask"] = (_array("mask", mask, (sum(info["choices"]),)) != 0).tolist()
        elif info["masked"]:
            raise InputError("this policy learnt with action masks, so it needs `mask`")
        if state is not None:
            request["state"] = _array("state", state, (info["state_size"],)).tolist()
        answer = self._program.ask(request)
        return Decision(
            np.array(answer["action"], np.int64 if info["discrete"] else np.float32),
            np.array(answer["scores"], np.float32),
            np.array(answer["next_state"], np.float32),
        )

    def close(self) -> None:
        self._program.close()


def load_policy(
    run: StrPath,
    *,
    best: bool = False,
    policy: str | None = None,
    seed: int | None = None,
    spaces: tuple[Any, Any] | None = None,
    programs: StrPath | None = None,
) -> Policy:
    """Of a run folder's newest or best checkpoint, or of a checkpoint file.

    `policy` names one of several. `seed` decides the actions that are not greedy. A call takes
    observations as the environment gave them, and returns actions that its `step` takes. `spaces`
    are an environment's observation space and action space, for a policy that learnt from logs.
    """
    chosen = Path(run).absolute()
    words = ["act", *flags({"policy": policy, "seed": seed})]
    program = Conversation(
        find_program("rollq", programs), [*words, *flags({"best": best}), str(chosen)]
    )
    # It starts again after an interrupted call, and must not then take a newer checkpoint.
    program.words = [*words, program.ask({})["checkpoint"]]
    return Policy(program, spaces)


def export(
    run: StrPath,
    *,
    onnx: StrPath | None = None,
    safetensors: StrPath | None = None,
    mlp: StrPath | None = None,
    best: bool = False,
    policy: str | None = None,
    programs: StrPath | None = None,
) -> dict[str, Any]:
    """As `rollq export`."""
    options = {"onnx": onnx, "safetensors": safetensors, "mlp": mlp, "best": best, "policy": policy}
    return ask(find_program("rollq", programs), ["export", *flags(options), "--", os.fspath(run)])
