"""Evaluates the trained policy, playing greedily as south, against three random players."""

import random
from typing import Any


def evaluate(policies: dict[str, Any], context: Any) -> dict[str, float]:
    game = context.make_env()
    dice = random.Random(context.seed)
    points = []
    for _ in range(context.episodes):
        south = policies["south"].player()
        views, _ = game.reset(seed=dice.getrandbits(32))
        over = {"__all__": False}
        while not over["__all__"]:
            [(name, view)] = views.items()
            if name == "south":
                action = south.act(view)
            else:
                action = dice.choice(game.legal_actions(game.turn))
            views, rewards, over, _, _ = game.step({name: action})
        points.append(rewards["south"])
    return {
        "win_rate": sum(won > 0 for won in points) / len(points),
        "return_mean": sum(points) / len(points),
    }
