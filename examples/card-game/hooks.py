"""Callbacks, which add metrics to each episode."""

from typing import Any

from game import PASS


class Hooks:
    def on_episode_start(self, episode: Any) -> None:
        episode.metrics["south_passes"] = 0

    def on_episode_step(self, episode: Any) -> None:
        if episode.actions.get("south") == PASS:
            episode.metrics["south_passes"] += 1

    def on_episode_end(self, episode: Any) -> None:
        episode.metrics["south_cards_left"] = sum(episode.env.hands[0])
