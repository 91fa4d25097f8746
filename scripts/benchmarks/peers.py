"""Starts the peers' programs, in their own Python environment."""

import json
from dataclasses import dataclass
from pathlib import Path

from .processes import Command, scratch_folder, timed
from .runs import Run, checked_run
from .workloads import ROOT, Training, read_job

# Ray listens on every interface without a password. It gets a network with only loopback, and a
# process namespace, so that its daemons end with it.
ISOLATED = (
    *("unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--fork", "--kill-child"),
    *("sh", "-c", 'ip link set lo up && exec "$@"', "sh"),
)


@dataclass(frozen=True)
class Peer:
    key: str
    name: str
    launcher: Command
    # Enough for a steady rate, where the whole job would take a peer minutes.
    timed_updates: int = 0

    def run(self, folder: Path, *arguments: str | Path) -> tuple[str, float]:
        """Its program's output and seconds. Whatever it saves goes to `folder`."""
        python = ROOT / ".deps/bench-venv/bin/python"
        environment = {
            "PYTHONPATH": str(ROOT / "scripts"),
            "HOME": str(folder),
            "TMPDIR": str(folder),
            "CUDA_VISIBLE_DEVICES": "",
            "RAY_USAGE_STATS_ENABLED": "0",
        }
        module = f"benchmarks.peer_{self.key}"
        return timed([*self.launcher, python, "-m", module, *arguments], environment)

    def train(self, workload: str, seed: int) -> Run:
        job = read_job(workload)
        # An update on pixels takes a minute.
        updates = 1 if job.pixels else self.timed_updates
        limit = ["--updates", str(updates)] if job.stop_return is None else []
        with scratch_folder() as folder:
            out = folder / "training.json"
            _, seconds = self.run(folder, workload, "--seed", str(seed), "--out", out, *limit)
            return checked_run(workload, Training(**json.loads(out.read_text())), seconds)


SB3 = Peer("sb3", "Stable-Baselines3", launcher=(), timed_updates=6)
SBX = Peer("sbx", "SBX", launcher=())
RLLIB = Peer("rllib", "RLlib", launcher=ISOLATED, timed_updates=3)
TUNE = Peer("tune", "Ray Tune", launcher=ISOLATED)
OPTUNA = Peer("optuna", "Optuna", launcher=())
TRAINERS = (SB3, RLLIB)
PEERS = {peer.key: peer for peer in (*TRAINERS, SBX, TUNE, OPTUNA)}
