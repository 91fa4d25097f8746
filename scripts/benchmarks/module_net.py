"""The networks of scripts/gpu/plain_update.py as a module for rollq.

`module_net.py WORKLOAD` prints the processor seconds of one forward pass in this process.
"""

import json
import sys
import time
from typing import Any

import torch
from gpu.plain_update import make_model
from torch import nn


class Net(nn.Module):
    def __init__(self, _space: Any, _outputs: int, **work: Any) -> None:
        super().__init__()
        parts = make_model(work)
        self.trunk, self.actor, self.critic = parts["trunk"], parts["actor"], parts["critic"]

    def forward(self, observations: Any) -> tuple[Any, Any]:
        features = self.trunk(observations)
        return self.actor(features), self.critic(features)


def forward_seconds(work: dict[str, Any]) -> float:
    net, rows = Net(None, 0, **work).eval(), torch.randn(work["act_rows"], *work["observation"])
    with torch.no_grad():
        net(rows)
        start = time.process_time()
        for _ in range(work["act_calls"]):
            net(rows)
    return float((time.process_time() - start) / work["act_calls"])


if __name__ == "__main__":
    print(forward_seconds(json.loads(sys.argv[1])))
