"""The three forms of a multi-agent environment, behind one."""

import contextlib
import math
import random
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .faults import BadValueError, FatalError
from .forms import as_reward, by_agent, joint_step_result, reset_result, seeded_reset, step_result
from .layers import is_a
from .observations import MASK
from .seat import TERMINATED, TRUNCATED

_ALL = "__all__"
_MOST_EMPTY_STEPS = 100_000
_STEPS_TO_MEET_AGENTS = 200


class Ending(NamedTuple):
    flag: int
    # None if the environment gave no last one.
    observation: Any = None
    info: Any = None


@dataclass
class Turn:
    """What follows a reset or a step, by agent. The episode is over when no agent acts.

    An agent that comes back at once is among both those that ended and those that act.
    """

    acting: list[Any]
    observations: Mapping[Any, Any]
    infos: Mapping[Any, Any]
    rewards: dict[Any, float] = field(default_factory=dict)
    ended: dict[Any, Ending] = field(default_factory=dict)

    def pay(self, rewards: Mapping[Any, float]) -> None:
        for agent, reward in rewards.items():
            self.rewards[agent] = self.rewards.get(agent, 0.0) + reward


def _rewards_of(rewards: Any) -> dict[Any, float]:
    return {
        agent: as_reward(reward, f"reward[{agent!r}]")
        for agent, reward in by_agent(rewards, "reward").items()
    }


class Game:
    """PettingZoo's parallel form, which the others differ from in a few ways."""

    # What was paid before the first action. It goes with the first step, as a reset has no reward.
    _paid_early: Mapping[Any, float] = {}

    def __init__(self, env: Any) -> None:
        self.env = env
        # Those that have had to act in this episode, and have not ended since.
        self.playing: dict[Any, None] = {}
        # Those that have ended in it.
        self.gone: set[Any] = set()
        self.acting: list[Any] = []
        self.last_infos: dict[Any, Any] = {}

    @property
    def unwrapped(self) -> Any:
        return getattr(self.env, "unwrapped", self.env)

    def close(self) -> None:
        self.env.close()

    def agents(self) -> list[Any]:
        return list(self.env.possible_agents)

    def spaces(self, agent: Any) -> tuple[Any, Any]:
        return self._space("observation", agent), self._space("action", agent)

    def _space(self, what: str, agent: Any) -> Any:
        if method := getattr(self.env, f"{what}_space", None):
            return method(agent)
        return getattr(self.env, f"{what}_spaces")[agent]

    def reset(self, seed: int) -> Turn:
        self.playing, self.gone, self.last_infos = {}, set(), {}
        turn = self._reset(seed)
        if not turn.acting:
            raise BadValueError("observation names no agent that is to act")
        self._paid_early = turn.rewards
        return turn

    def step(self, actions: dict[Any, Any]) -> Turn:
        turn = self._step(actions)
        if self._paid_early:
            turn.pay(self._paid_early)
            self._paid_early = {}
        return turn

    def _note(self, turn: Turn) -> Turn:
        for agent in turn.ended:
            self.playing.pop(agent, None)
            self.gone.add(agent)
        self.acting = turn.acting
        self.playing |= dict.fromkeys(turn.acting)
        self.last_infos |= turn.infos
        return turn

    def _reset(self, seed: int) -> Turn:
        observations, infos = reset_result(seeded_reset(self.env, seed))
        observations = by_agent(observations, "observation")
        acting = [agent for agent in observations if not self._has_left(agent)]
        return self._note(Turn(acting, observations, infos))

    def _step(self, actions: dict[Any, Any]) -> Turn:
        return self._turn_after(*joint_step_result(self.env.step(actions)))

    def _turn_after(self, *results: Mapping[Any, Any]) -> Turn:
        observations, rewards, terminated, truncated, infos = results
        flags = {}
        for agent in {**self.playing, **dict.fromkeys(observations)}:
            if terminated.get(agent) or truncated.get(agent):
                flags[agent] = TERMINATED if terminated.get(agent) else TRUNCATED
            elif terminated.get(_ALL) or truncated.get(_ALL):
                flags[agent] = TERMINATED if terminated.get(_ALL) else TRUNCATED
            elif self._has_left(agent):
                flags[agent] = TERMINATED
        ended = {
            agent: Ending(flag, observations.get(agent), infos.get(agent))
            for agent, flag in flags.items()
            if agent in self.playing
        }
        acting = [agent for agent in observations if agent not in flags]
        turn = self._note(Turn(acting, observations, infos, _rewards_of(rewards), ended))
        self._require_someone(turn)
        return turn

    def _require_someone(self, turn: Turn) -> None:
        if self.playing and not turn.acting:
            raise BadValueError("observation names no agent that is to act, though not all ended,")

    def _has_left(self, agent: Any) -> bool:
        return agent not in self.env.agents


class Ledger:
    """Holds what `rewards` has paid each agent of a turn-based game to what `last` says."""

    def __init__(self) -> None:
        self._since_turn: dict[Any, float] = {}
        self._since_reset: dict[Any, float] = {}
        self._is_last_used = False

    def add(self, rewards: Mapping[Any, float]) -> None:
        for agent, reward in rewards.items():
            if reward:
                self._since_turn[agent] = self._since_turn.get(agent, 0.0) + reward
                self._since_reset[agent] = self._since_reset.get(agent, 0.0) + reward

    def balance(self, agent: Any, by_last: float) -> float:
        """What the agent is still owed. A game may forget to fill `last`, or to clear it."""
        paid = self._since_turn.pop(agent, 0.0)
        self._is_last_used |= by_last != 0
        sums = (paid, self._since_reset.get(agent, 0.0))
        if self._is_last_used and not any(math.isclose(by_last, s, rel_tol=1e-6) for s in sums):
            return by_last - paid
        return 0.0


class TurnBasedGame(Game):
    """PettingZoo's agent environment cycle. It takes the empty steps of ended agents itself."""

    # None in an episode whose saved state has none.
    _ledger: Ledger | None = None

    def _reset(self, seed: int) -> Turn:
        seeded_reset(self.env, seed)
        self._ledger = Ledger()
        return self._note(self._next_turn({}))

    def _step(self, actions: dict[Any, Any]) -> Turn:
        self.env.step(*actions.values())
        rewards = _rewards_of(getattr(self.env, "rewards", {}))
        if self._ledger:
            self._ledger.add(rewards)
        return self._note(self._next_turn(rewards))

    def _next_turn(self, rewards: dict[Any, float]) -> Turn:
        env = self.env
        observations: dict[Any, Any] = {}
        infos: dict[Any, Any] = {}
        turn = Turn([], observations, infos, rewards)
        while env.agents:
            agent = env.agent_selection
            observation, reward, terminated, truncated, info = step_result(env.last())
            observations[agent], infos[agent] = observation, info
            self._settle(turn, agent, reward)
            if not (terminated or truncated):
                turn.acting = [agent]
                return turn
            if agent in self.playing:
                flag = TERMINATED if terminated else TRUNCATED
                turn.ended.setdefault(agent, Ending(flag, observation, info))
            env.step(None)
        unclaimed = getattr(env, "_cumulative_rewards", {})
        for agent in [agent for agent in self.playing if agent not in turn.ended]:
            turn.ended[agent] = Ending(TERMINATED)
            if agent in unclaimed:
                self._settle(turn, agent, unclaimed[agent])
        return turn

    def _settle(self, turn: Turn, agent: Any, by_last: Any) -> None:
        reward = as_reward(by_last, "the reward from last()")
        if self._ledger and (balance := self._ledger.balance(agent, reward)):
            turn.pay({agent: balance})


def _are_names(agents: Any) -> bool:
    """Before RLlib asked for names there, `agents` often held the agents' own objects."""
    return all(isinstance(agent, str | int | tuple | np.generic) for agent in agents)


def _named_agents(env: Any) -> list[Any]:
    for name in ("possible_agents", "agents", "_agent_ids", "observation_spaces"):
        agents = getattr(env, name, None)
        agents = agents.spaces if agents is not None and is_a(agents, "Dict") else agents
        if not isinstance(agents, list | tuple | set | frozenset | range | Mapping) or not agents:
            continue
        if name != "agents" or _are_names(agents):
            return list(agents) if isinstance(agents, list | tuple) else sorted(agents, key=str)
    return []


def has_several_agents(env: Any) -> bool:
    """Of an environment in one of RLlib's forms."""
    if is_a(env, "MultiAgentEnv") or _named_agents(env):
        return True
    if not is_a(env, "Env"):
        # It may name them only once it has been reset.
        seeded_reset(env, 0)
    return bool(_named_agents(env)) or getattr(env, "action_space", None) is None


class RllibGame(Game):
    """Whoever gets an observation acts next, and "__all__" ends the episode."""

    _goes_on = False
    _met: tuple[Any, ...] = ()

    def agents(self) -> list[Any]:
        self._met = self._met or tuple(_named_agents(self.env) or self._meet_agents())
        return list(self._met)

    def _meet_agents(self) -> list[Any]:
        """The older form did not name its agents, so they are taken from some random play."""
        draws, met, turn = random.Random(0), set(), None
        for step in range(_STEPS_TO_MEET_AGENTS):
            if not (turn and turn.acting):
                turn = self.reset(step)
            met |= set(turn.acting)
            moves = {agent: self._any_move(agent, turn, draws) for agent in turn.acting}
            turn = None
            # A move may be illegal by a rule that no mask tells of.
            with contextlib.suppress(Exception):
                turn = self.step(moves)
        return sorted(met, key=str)

    def _any_move(self, agent: Any, turn: Turn, draws: random.Random) -> Any:
        space = self.env.action_space
        for holder in (turn.observations[agent], turn.infos.get(agent)):
            if is_a(space, "Discrete") and isinstance(holder, Mapping) and MASK in holder:
                legal = np.flatnonzero(holder[MASK]).tolist() or [0]
                return draws.choice(legal) + int(getattr(space, "start", 0))
        space.seed(draws.getrandbits(31))
        return space.sample()

    def _space(self, what: str, agent: Any) -> Any:
        if spaces := getattr(self.env, f"{what}_spaces", None):
            return spaces[agent]
        space = getattr(self.env, f"{what}_space", None)
        if space is None and hasattr(self.env, f"get_{what}_space"):
            return getattr(self.env, f"get_{what}_space")(agent)
        if space is None:
            raise FatalError(f"it has no {what}_spaces, a dictionary of spaces by agent")
        is_by_agent = is_a(space, "Dict") and set(space.spaces) == set(self.agents())
        return space[agent] if is_by_agent else space

    def _reset(self, seed: int) -> Turn:
        self._goes_on = True
        return self._until_someone_acts(super()._reset(seed))

    def _step(self, actions: dict[Any, Any]) -> Turn:
        return self._until_someone_acts(super()._step(actions))

    def _turn_after(self, *results: Mapping[Any, Any]) -> Turn:
        _, _, terminated, truncated, _ = results
        ends = [flags[_ALL] for flags in (terminated, truncated) if _ALL in flags]
        self._goes_on = bool(ends) and not any(ends)
        return super()._turn_after(*results)

    def _until_someone_acts(self, turn: Turn) -> Turn:
        """Time passes with no actions while no agent is there, or all are busy."""
        for _ in range(_MOST_EMPTY_STEPS):
            if turn.acting or not self._goes_on:
                return turn
            later = super()._step({})
            later.pay(turn.rewards)
            later.ended = {**later.ended, **turn.ended}
            turn = later
        raise BadValueError(
            f"observation has named no agent for {_MOST_EMPTY_STEPS} steps, and '{_ALL}' has not "
            "ended the episode,"
        )

    def _require_someone(self, turn: Turn) -> None:
        if not self._goes_on:
            super()._require_someone(turn)

    def _has_left(self, agent: Any) -> bool:
        """Some go on showing an agent that has ended, and only leave it out of `agents`."""
        if agent in self.playing or agent not in self.gone:
            return False
        present = getattr(self.env, "agents", None)
        return isinstance(present, list | set) and _are_names(present) and agent not in present


def game_of(kind: str, env: Any) -> Game:
    if kind == "rllib":
        return RllibGame(env)
    if not hasattr(env, "possible_agents"):
        raise FatalError(f"it gave {env!r:.80}, which has no possible_agents as PettingZoo's have")
    return TurnBasedGame(env) if hasattr(env, "last") else Game(env)
