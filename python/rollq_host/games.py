"""The three forms of a multi-agent environment, behind one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .faults import BadValueError, FatalError
from .observations import kind_of
from .seat import TERMINATED, TRUNCATED
from .single import as_reward, reset_result, step_result

_ALL = "__all__"


@dataclass
class Turn:
    """What follows a reset or a step, by agent. The episode is over when no agent acts."""

    acting: list[Any]
    observations: Mapping[Any, Any]
    infos: Mapping[Any, Any]
    rewards: dict[Any, float] = field(default_factory=dict)
    ended: dict[Any, int] = field(default_factory=dict)


def _rewards_of(rewards: Any) -> dict[Any, float]:
    return {
        agent: as_reward(reward, f"reward[{agent!r}]")
        for agent, reward in _by_agent(rewards, "reward").items()
    }


def _by_agent(values: Any, name: str) -> Mapping[Any, Any]:
    if isinstance(values, Mapping):
        return values
    raise BadValueError(f"{name} is {values!r:.80} where a dictionary by agent should be")


class Game:
    """PettingZoo's parallel form, which the others differ from in a few ways."""

    def __init__(self, env: Any) -> None:
        self.env = env
        # Those that have had to act in this episode, and have not ended.
        self.playing: dict[Any, None] = {}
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
        return self.env.observation_space(agent), self.env.action_space(agent)

    def reset(self, seed: int) -> Turn:
        self.playing, self.gone, self.last_infos = {}, set(), {}
        turn = self._note(self._reset(seed))
        if not turn.acting:
            raise BadValueError("observation names no agent that is to act")
        return turn

    def step(self, actions: dict[Any, Any]) -> Turn:
        return self._note(self._step(actions))

    def _note(self, turn: Turn) -> Turn:
        self.acting = turn.acting
        self.playing |= dict.fromkeys(turn.acting)
        self.last_infos |= turn.infos
        for agent in turn.ended:
            self.playing.pop(agent, None)
            self.gone.add(agent)
        return turn

    def _reset(self, seed: int) -> Turn:
        observations, infos = reset_result(self.env.reset(seed=seed))
        observations = _by_agent(observations, "observation")
        return Turn(self._who_acts(observations, {}), observations, infos or {})

    def _step(self, actions: dict[Any, Any]) -> Turn:
        observations, rewards, terminated, truncated, infos = step_result(self.env.step(actions))
        observations = _by_agent(observations, "observation")
        terminated = _by_agent(terminated, "terminated")
        truncated = _by_agent(truncated, "truncated")
        ended = {}
        for agent in {**self.playing, **dict.fromkeys(observations)}:
            if terminated.get(agent) or truncated.get(agent):
                ended[agent] = TERMINATED if terminated.get(agent) else TRUNCATED
            elif terminated.get(_ALL) or truncated.get(_ALL):
                ended[agent] = TERMINATED if terminated.get(_ALL) else TRUNCATED
            elif self._has_left(agent):
                ended[agent] = TERMINATED
        acting = self._who_acts(observations, ended)
        if not acting and self.playing.keys() - ended.keys():
            raise BadValueError("observation names no agent that is to act, though not all ended,")
        ended = {agent: flag for agent, flag in ended.items() if agent in self.playing}
        return Turn(acting, observations, infos or {}, _rewards_of(rewards), ended)

    def _has_left(self, agent: Any) -> bool:
        return agent not in self.env.agents

    def _who_acts(self, observations: Mapping[Any, Any], ended: Mapping[Any, int]) -> list[Any]:
        return [
            agent
            for agent in observations
            if agent not in ended and agent not in self.gone and not self._has_left(agent)
        ]


class TurnBasedGame(Game):
    """PettingZoo's agent environment cycle. It takes the empty steps of ended agents itself."""

    def _reset(self, seed: int) -> Turn:
        self.env.reset(seed=seed)
        return self._next_turn({})

    def _step(self, actions: dict[Any, Any]) -> Turn:
        self.env.step(*actions.values())
        return self._next_turn(_rewards_of(self.env.rewards))

    def _next_turn(self, rewards: dict[Any, float]) -> Turn:
        env, observations, infos = self.env, {}, {}
        ended: dict[Any, int] = {}
        while env.agents:
            agent = env.agent_selection
            observations[agent], _, terminated, truncated, infos[agent] = env.last()
            if not (terminated or truncated):
                return Turn([agent], observations, infos, rewards, ended)
            if agent in self.playing:
                ended[agent] = TERMINATED if terminated else TRUNCATED
            env.step(None)
        return Turn(
            [], observations, infos, rewards, dict.fromkeys(self.playing, TERMINATED) | ended
        )


class RllibGame(Game):
    """Whoever gets an observation acts next, and "__all__" ends the episode."""

    def agents(self) -> list[Any]:
        for name in ("possible_agents", "agents", "_agent_ids", "observation_spaces"):
            if agents := getattr(self.env, name, None):
                return list(agents) if isinstance(agents, list | tuple) else sorted(agents, key=str)
        raise FatalError("it does not name its agents; list them in its `possible_agents`")

    def spaces(self, agent: Any) -> tuple[Any, Any]:
        return self._space("observation", agent), self._space("action", agent)

    def _space(self, what: str, agent: Any) -> Any:
        if by_agent := getattr(self.env, f"{what}_spaces", None):
            return by_agent[agent]
        space = getattr(self.env, f"{what}_space", None)
        if space is None and hasattr(self.env, f"get_{what}_space"):
            return getattr(self.env, f"get_{what}_space")(agent)
        if space is None:
            raise FatalError(f"it has no {what}_spaces, a dictionary of spaces by agent")
        is_by_agent = kind_of(space) == "Dict" and set(space.spaces) == set(self.agents())
        return space[agent] if is_by_agent else space

    def _has_left(self, agent: Any) -> bool:
        return False


def game_of(kind: str, env: Any) -> Game:
    if kind == "rllib":
        return RllibGame(env)
    if not hasattr(env, "possible_agents"):
        raise FatalError(f"it gave {env!r:.80}, which has no possible_agents as PettingZoo's have")
    return TurnBasedGame(env) if hasattr(env, "last") else Game(env)
