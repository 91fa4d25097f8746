"""What every kind of group shares: its replies, its restarts and its saved state."""

import contextlib
import io
import os
import pickle
from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from . import generators
from .critic_input import STATE, state_space_of
from .episodes import Callbacks, Episode
from .faults import CRASHES, BadValueError, FatalError, Hung, explain
from .functions import load_functions
from .generators import Generators
from .layers import bare
from .libraries import loaded_libraries
from .loading import Instance, Params, read_params
from .maker import Maker
from .minigrid_codes import correct_bounds
from .normalizers import Normalizers, Shared
from .observations import Array
from .seat import ACTS, Seat
from .spaces import Space
from .time_limits import LIMIT
from .wire import Message

ENDED, FAILED, CONTINUED = 1, 2, 3
# Failures in a row after which an environment is given up. A hang counts twice.
_PATIENCE = 8
_LEFT_OUT: dict[type, str] = {Instance: "instance", Shared: "normalizer"}
T = TypeVar("T")


def small_seed(seed: int, attempt: int = 0) -> int:
    """Below 2^31, which every seeding function takes. Each attempt gets another."""
    return (seed + attempt * 0x9E3779B1) & 0x7FFFFFFF


@dataclass
class Slot:
    """All that belongs to one environment, and so all that a saved state holds."""

    env: Any = None
    # What `env` was made with.
    params: Params | None = None
    length: int = 0
    episode: Episode | None = None
    # Of several agents, when it was saved: each seat's latest row and mask.
    shown: Sequence[tuple[Array, Array]] = ()
    generators: Generators = field(default_factory=Generators)
    # For policies that are functions, when it was saved: each seat's observation and info.
    latest: Sequence[tuple[Any, Any]] = ()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A stored state may lack the newer members."""
        vars(self).update(vars(Slot()), **state)


class Group(ABC):
    """`go_on` tells the worker, after a fault, that the host is still at work."""

    idles = False
    # Whether what it learns from differs from what its returns add up.
    scales_rewards = False
    # Whether its environments take a seed only as an argument of what makes them.
    is_seeded_when_made = False

    def __init__(self, request: Message, go_on: Callable[[], None]) -> None:
        env = request["env"]
        # What the user's files draw as they are imported must be the same in every host.
        generators.start_anew(0)
        self.maker = Maker(env)
        self.functions = load_functions(env.get("policy_functions", ""))
        generators.redirect_spaces()
        self.params = read_params(env.get("params", ""))
        self.channels = ("auto", "first", "last")[env.get("channels", 0)]
        self.shows_state: bool = env.get("shows_state", False)
        self.callbacks = Callbacks(env["callbacks"]) if env.get("callbacks") else None
        places = zip(request["seeds"], request["folders"], strict=True)
        first, host = request.get("first_number", 0), int(os.environ.get("ROLLQ_HOST_INDEX", 1))
        self.instances = [
            Instance(first + index, small_seed(seed), Path(folder), host, index)
            for index, (seed, folder) in enumerate(places)
        ]
        self.count = len(self.instances)
        self.slots = [Slot() for _ in self.instances]
        self.seats: list[Seat] = []
        self.normalizers = Normalizers()
        self._go_on = go_on
        self._fault = ""

    @abstractmethod
    def open(self) -> None:
        """Makes the environments."""

    @abstractmethod
    def amend(self, env: Any, params: Params, steps: int = 0) -> Any:
        """Adds the host's layers to what the user made, whose episode has had so many steps."""

    @abstractmethod
    def find_seats(self, seed: int) -> list[Seat]:
        """Resets an environment, since only its info shows whether there are masks."""

    @abstractmethod
    def start(self, envs: Sequence[int], seeds: Sequence[int]) -> None:
        """Begins an episode in each of `envs`. `seeds` has one for every environment."""

    @abstractmethod
    def advance(self, actions: Array, stepping: Sequence[int], seeds: Sequence[int]) -> None: ...

    def seat_for(self, agent: Any, spaces: tuple[Any, Any], env: Any, info_masks: bool) -> Seat:
        """`spaces` are as `env` declares them, and it has been reset."""
        seen, action = (
            Space.of(spaces[0], "observation", self.channels),
            Space.of(spaces[1], "action"),
        )
        for name in action.left_out:
            raise FatalError(f"{name} is text, which no policy gives; leave it out with a wrapper")
        if not self.maker.is_first_release:
            correct_bounds(seen, env)
        lacks_state = self.shows_state and STATE not in seen.members
        state = state_space_of(env, self.channels) if lacks_state else None
        return Seat(agent, (seen, action), self.count, info_masks, state)

    def seeds_itself(self) -> bool:
        """Whether only the first episode after a reset of the whole group follows from its seed."""
        return self.is_seeded_when_made

    def describe(self, seed: int) -> Message:
        self.seats = self.find_seats(seed)
        for seat in self.seats:
            seat.keeps_latest = bool(self.functions)
        libraries = loaded_libraries()
        self.flags = bytearray(len(self.seats) * self.count)
        self._no_rewards = array("f", bytes(4 * len(self.flags)))
        self._clear()
        return {
            "seats": [seat.describe() for seat in self.seats],
            "idles": self.idles,
            "normalizers": self.normalizers.describe(),
            "scales_rewards": self.scales_rewards,
            "resets_some": not self.seeds_itself(),
            "seeds_itself": self.seeds_itself(),
            "library_names": list(libraries),
            "library_versions": list(libraries.values()),
        }

    def reset(self, request: Message) -> Message:
        generators.start_anew(small_seed(request["seeds"][0]))
        self._clear()
        chosen = request.get("stepping") or [1] * self.count
        self.start([env for env in range(self.count) if chosen[env]], request["seeds"])
        return self._reply()

    def step(self, request: Message) -> Message:
        self._clear()
        actions = np.frombuffer(request["actions"], np.float32)
        self.advance(actions, request["stepping"], request["seeds"])
        return self._reply()

    def decide(self, request: Message) -> Message:
        """Asks one policy's function for the actions of some rows."""
        function, actions = self.functions[request["policy"]], []
        for row, seed in zip(request["rows"], request["seeds"], strict=True):
            place, env = divmod(row, self.count)
            seat = self.seats[place]
            where = f"for agent {seat.agent!r} {self.whereabouts(env, self.slots[env].length)}"
            observation, info = seat.latest[env]
            action = function(observation, info, seed, where)
            try:
                actions += seat.action.row_of(action, seat.masks[env])
            except BadValueError as error:
                raise FatalError(f"{function.name} gave {action!r:.80} {where}; {error}") from None
        return {"actions": actions}

    def _clear(self) -> None:
        self.rewards = self._no_rewards[:]
        if self.scales_rewards:
            self.unscaled_rewards = self._no_rewards[:]
        self.endings = bytearray(self.count)
        self.finals: dict[int, tuple[int, bytes, bytes]] = {}
        self.metrics: dict[int, dict[str, float]] = {}

    def end_seat(self, place: int, env: int, flag: int) -> None:
        """What the seat was last shown is its final observation."""
        seat = self.seats[place]
        final = (flag, seat.as_sent(seat.rows[env]).tobytes(), seat.masks[env].tobytes())
        self.finals[place * self.count + env] = final

    def end_episode(self, env: int, metrics: dict[str, float]) -> None:
        episode = self.slots[env].episode
        if self.callbacks and episode:
            metrics |= self.callbacks.end(episode)
        self.metrics[env] = metrics
        self.endings[env] = ENDED

    def begin_episode(self, env: int, game: Any, observations: Any, infos: Any) -> None:
        slot = self.slots[env]
        slot.length = 0
        if self.callbacks:
            episode = Episode(
                bare(game), self.instances[env], observations=observations, infos=infos
            )
            slot.episode = self.callbacks.start(episode)

    def abandon(self, env: int) -> None:
        """Takes back all that this step said of an environment that then failed."""
        self.endings[env] = FAILED
        self.metrics.pop(env, None)
        for row in range(env, len(self.flags), self.count):
            self.rewards[row] = 0
            self.finals.pop(row, None)

    def _reply(self) -> Message:
        flags = self.flags
        shown = [seat.as_sent(seat.rows).data.cast("B") for seat in self.seats]
        reply: Message = {
            "rewards": self.rewards.tobytes(),
            "observations": shown[0] if len(shown) == 1 else b"".join(shown),
            "endings": self.endings,
        }
        if self.scales_rewards:
            reply["unscaled_rewards"] = self.unscaled_rewards.tobytes()
        if masks := [seat.masks.tobytes() for seat in self.seats if seat.masked]:
            reply["masks"] = b"".join(masks)
        if self.finals:
            flags, rows = flags.copy(), sorted(self.finals)
            for row in rows:
                flags[row] = flags[row] & ACTS | self.finals[row][0]
            reply["final_observations"] = b"".join([self.finals[row][1] for row in rows])
            if masks:
                reply["final_masks"] = b"".join([self.finals[row][2] for row in rows])
        reply["flags"] = flags
        if any(self.metrics.values()):
            ended = self.metrics.items()
            reply["metric_envs"] = [env for env, metrics in ended for _ in metrics]
            reply["metric_names"] = [name for _, metrics in ended for name in metrics]
            reply["metric_values"] = [value for _, metrics in ended for value in metrics.values()]
        if self._fault:
            reply["fault"], self._fault = self._fault, ""
        return reply

    def whereabouts(self, env: int, step: int) -> str:
        when = f"at step {step} of an episode" if step else "at the start of an episode"
        return f"{when}, in instance {self.instances[env].number}"

    def survive(self, env: int, error: BaseException, step: int) -> None:
        """Notes what an environment raised, and raises it on if a restart would not help."""
        where = self.whereabouts(env, step)
        if isinstance(error, BadValueError):
            raise FatalError(f"{error} {where}") from None
        if isinstance(error, FatalError | ModuleNotFoundError):
            raise error
        self._fault = f"it {'hung' if isinstance(error, Hung) else 'failed'} {where}:\n"
        self._fault += explain(error)
        if os.environ.get("ROLLQ_HOST_FOREGROUND"):
            raise FatalError(self._fault) from None
        self._go_on()
        self.discard(env)

    def patiently(self, env: int, work: Callable[[int], T]) -> T:
        """Calls `work` with 0, 1, 2 and so on, until the environment does not fail in it."""
        attempt = strikes = 0
        while strikes < _PATIENCE:
            try:
                return work(attempt)
            except CRASHES as error:
                self.survive(env, error, 0)
                strikes += 2 if isinstance(error, Hung) else 1
            attempt += 1
        raise FatalError(f"{attempt} times in a row, {self._fault}")

    def ready(self, env: int, make: Callable[[], Any], seed: int | None = None) -> Any:
        """The slot's environment, for an episode that takes the newest parameters."""
        slot = self.slots[env]
        generators.current = slot.generators
        if slot.env is not None and slot.params is not self.params and slot.params != self.params:
            inner = getattr(slot.env, "unwrapped", slot.env)
            is_same_limit = (slot.params or {}).get(LIMIT) == self.params.get(LIMIT)
            if hasattr(inner, "set_params") and (is_same_limit or self.maker.owns_limit()):
                inner.set_params(dict(self.params))
            else:
                self.discard(env)
        if slot.env is None:
            slot.generators.start(self.instances[env].seed if seed is None else small_seed(seed, 1))
            slot.env = make()
        slot.params = self.params
        return slot.env

    def discard(self, env: int) -> None:
        broken, self.slots[env].env = self.slots[env].env, None
        with contextlib.suppress(*CRASHES):
            broken.close()

    def close(self) -> None:
        for env in range(self.count):
            self.discard(env)

    def save(self) -> Message:
        for env, slot in enumerate(self.slots if self.functions else ()):
            slot.latest = [seat.latest.get(env, (None, None)) for seat in self.seats]
        try:
            states = [_pickled(slot) for slot in self.slots]
        except Exception as error:
            raise FatalError(
                f"env.save_state is set, but it cannot be pickled: {error}; give it __getstate__ "
                "and __setstate__, or remove the key"
            ) from None
        return {"state": b"".join(states), "state_sizes": [len(state) for state in states]}

    def load(self, request: Message) -> None:
        self.close()
        states = io.BytesIO(request["state"])
        for env, size in enumerate(request["state_sizes"]):
            self.slots[env] = _unpickled(states.read(size), self.instances[env])
            for seat, latest in zip(self.seats, self.slots[env].latest, strict=False):
                seat.latest[env] = latest


def _pickled(slot: Slot) -> bytes:
    """Without its Instance and its normalizers, which are others wherever the state is loaded."""

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: Any) -> str | None:
            return _LEFT_OUT.get(type(value))

    state = io.BytesIO()
    Pickler(state).dump(slot)
    return state.getvalue()


def _unpickled(state: bytes, instance: Instance) -> Slot:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: Any) -> Instance | None:
            return instance if name == "instance" else None

    slot: Slot = Unpickler(io.BytesIO(state)).load()
    return slot
