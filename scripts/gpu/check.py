"""What scripts/gpu-check runs, inside an unpacked bundle."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BUNDLE = Path(__file__).resolve().parents[2]
PARTS = ("tests", "jobs", "speed")
MOST_SECONDS = 8 * 60
PRECISIONS = ("float32", "tf32", "bfloat16")
FIND_TORCH = """from importlib.metadata import distribution
print(distribution("torch").locate_file("torch"))"""


@dataclass(frozen=True)
class Network:
    name: str
    model: str
    observation: tuple[int, ...]
    stack: int
    actions: int
    envs: int
    target: float
    # The precision that the target is judged in: the nearest to what PyTorch uses unasked.
    usual: str


NETWORKS = (
    Network("Atari CNN", 'convolutions = "atari"', (1, 84, 84), 4, 6, 64, 1.5, "tf32"),
    Network("2x512", 'hidden = [512, 512], activation = "relu"', (64,), 1, 8, 512, 3, "float32"),
)

BANDIT = """
algorithm = "ppo"
env = { command = ["./bandit_host", "1"] }
rollout = { envs = 8, steps = 32, lanes = 2 }
train = { lr = 0.01 }
stop = { return_mean = 0.9, updates = 100 }
"""


class Failure(Exception):
    pass


def require(holds: bool, what: str) -> None:
    if not holds:
        raise Failure(what)


def count_gpus() -> int:
    if shutil.which("nvidia-smi") is None:
        return 0
    listed = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout
    return sum(line.startswith("GPU ") for line in listed.splitlines())


class Check:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.on_gpu = not options.cpu
        self.python = options.python
        self.folder = folder
        self.started = time.monotonic()
        self.figures: dict[str, Any] = {}
        self.failures: list[str] = []
        self.log: list[str] = []
        self.ours = {key: value for key, value in os.environ.items() if "ROLLQ_" not in key}
        libraries = [str(BUNDLE / "prebuilt"), os.environ.get("LD_LIBRARY_PATH")]
        self.ours["LD_LIBRARY_PATH"] = ":".join(filter(None, libraries))
        if self.on_gpu:
            # A sandbox may give a GPU without the device files that rollq would count.
            self.ours.setdefault("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count_gpus()))))
        self.ours["ROLLQ_NATS_SERVER"] = str(BUNDLE / "bin/nats-server")
        self.ours["ROLLQ_TEST_NEEDS_GPU" if self.on_gpu else "ROLLQ_HALVES"] = "1"

    def run(self, *command: object, env: dict[str, str] | None = None, limit: int = 60) -> str:
        """Its output. On a GPU host it gets `limit` seconds, so that a hang costs one figure."""
        words = [str(word) for word in command]
        try:
            done = subprocess.run(
                words,
                env=env,
                cwd=self.folder,
                capture_output=True,
                text=True,
                timeout=limit if self.on_gpu else None,
            )
        except subprocess.TimeoutExpired:
            raise Failure(f"{words[0]} did not end in {limit} s") from None
        self.log.append(f"$ {' '.join(words)}\n{done.stdout}{done.stderr}")
        said = (done.stdout + done.stderr)[-2500:]
        require(done.returncode == 0, f"{words[0]} ended with {done.returncode}:\n{said}")
        return done.stdout

    def attempt(self, name: str, work: Any, *arguments: object) -> Any:
        """None if it fails."""
        print(f"[{time.monotonic() - self.started:3.0f} s] {name}")
        try:
            return work(*arguments)
        except Failure as failure:
            print(f"FAILED: {failure}")
            self.failures.append(name)
            return None

    def build(self) -> bool:
        if self.on_gpu:
            require(count_gpus() > 0, "there is no GPU here; try --cpu")
            query = "--query-gpu=name,driver_version"
            self.figures["gpus"] = self.run("nvidia-smi", query, "--format=csv,noheader").strip()
            print(self.figures["gpus"])
        torch = self.run(self.python, "-c", FIND_TORCH).strip()
        self.run("cmake", "-S", BUNDLE, "-B", BUNDLE / "build", f"-DROLLQ_LIBTORCH={torch}")
        self.run("cmake", "--build", BUNDLE / "build", limit=240)
        return True

    def tests(self) -> None:
        chosen = [] if self.on_gpu else ["[gpu]"]
        said = self.run(BUNDLE / "bin/test_backends", *chosen, env=self.ours, limit=120)
        said += self.run(BUNDLE / "bin/test_algorithms", "[gpu]", env=self.ours, limit=60)
        print(
            *(line for line in said.splitlines() if "skipped" in line or "passed" in line), sep="\n"
        )

    def train(self, job: Path, least_return: float, *sets: str) -> None:
        """With the learner and the workers on one GPU."""
        places = ["train.backend=torch"]
        if self.on_gpu:
            places = ["train.device=cuda", "train.gpus=0.5"]
            places += ["rollout.resource_class=gpu", "rollout.gpus=0.25"]
        flags = [word for one in (*places, *sets) for word in ("--set", one)]
        out = tempfile.mkdtemp(dir=self.folder)
        command = (BUNDLE / "bin/rollq", "train", job, "--local", "--json", "--out", out, *flags)
        done = json.loads(self.run(*command, env=self.ours))
        shown = ("steps", "return_mean", "steps_per_second", "cpu_seconds", "device_seconds")
        self.figures[job.name] = {key: done[key] for key in shown}
        print(json.dumps(self.figures[job.name]))
        require(done["return_mean"] >= least_return, f"it did not reach {least_return}")
        for phase, seconds in done["device_seconds"].items():
            require((seconds > 0) == self.on_gpu, f"{phase} took {seconds} device-seconds")

    def jobs(self) -> None:
        shutil.copy(BUNDLE / "bin/bandit_host", self.folder)
        (self.folder / "bandit.toml").write_text(BANDIT)
        self.attempt("a hosted job, in halves", self.train, self.folder / "bandit.toml", 0.9)
        goal = 150 if self.on_gpu else 25
        ppo, dqn = (BUNDLE / f"configs/cartpole-{name}.toml" for name in ("ppo", "dqn"))
        self.attempt("PPO on CartPole", self.train, ppo, goal, f"stop.return_mean={goal}")
        steps = 8000 if self.on_gpu else 1500
        self.attempt("DQN's steps on CartPole", self.train, dqn, 8, f"stop.steps={steps}")

    def workload(self, network: Network, precision: str, graphs: bool, ahead: bool) -> str:
        """What update_bench and plain_update.py take. `ahead` uploads during the update before."""
        envs, steps, minibatch = (network.envs, 128, 2048) if self.on_gpu else (2, 4, 4)
        job = f"""
            algorithm = "ppo"
            env = {{ gymnasium = "made-up-v0" }}
            model = {{ {network.model} }}
            rollout = {{ envs = {envs}, steps = {steps}, lanes = 1, lag = 1 }}
            stop = {{ updates = 1 }}
            [train]
            lr = 2.5e-4
            entropy = 0.01
            epochs = {4 if self.on_gpu else 1}
            minibatch = {minibatch}
            device = "cuda"
            precision = "{precision}"
            graphs = {json.dumps(graphs)}
        """
        spaces = {key: getattr(network, key) for key in ("observation", "stack", "actions")}
        device, updates = ("cuda", 12) if self.on_gpu else ("cpu", 2)
        return json.dumps(
            {"job": job, **spaces, "device": device, "ahead": ahead, "updates": updates}
        )

    def time_ours(self, workload: str) -> Any:
        return json.loads(self.run(BUNDLE / "bin/update_bench", workload, env=self.ours))

    def time_plain(self, network: Network) -> Any:
        workloads = [self.workload(network, each, False, False) for each in PRECISIONS]
        lines = self.run(self.python, BUNDLE / "scripts/gpu/plain_update.py", *workloads)
        return dict(zip(PRECISIONS, map(json.loads, lines.splitlines()), strict=True))

    def compare(self, network: Network) -> list[str]:
        plain = self.attempt(f"{network.name} in PyTorch", self.time_plain, network)
        if plain is None:
            return []
        variants = [(each, True, True) for each in PRECISIONS]
        variants += [(network.usual, True, False), (network.usual, False, True)]
        lines = []
        for precision, graphs, ahead in variants:
            name = f"{network.name}, {precision}" + ", no graphs" * (not graphs)
            name += ", no early upload" * (not ahead)
            ours = self.attempt(
                name, self.time_ours, self.workload(network, precision, graphs, ahead)
            )
            if ours is None:
                continue
            theirs = plain[precision]
            self.figures[name] = {"rollq": ours, "pytorch": theirs}
            if ours["weights"] != theirs["weights"]:
                self.failures.append(f"{name}: the two networks differ")
            ratio = milliseconds(theirs["seconds"]) / milliseconds(ours["seconds"])
            line = (
                f"{name:38}{milliseconds(ours['seconds']):9.1f}"
                f"{milliseconds(ours['device_seconds']):11.1f}{ours['waits']:7}"
                f"{milliseconds(theirs['seconds']):12.1f}{ratio:7.2f}x"
            )
            if self.on_gpu and precision == network.usual and graphs and ahead:
                line += f"  target {network.target}x"
                if ratio < network.target:
                    self.failures.append(f"{name}: the target")
            lines.append(line)
        return lines

    def speed(self) -> None:
        lines = [line for network in NETWORKS for line in self.compare(network)]
        print(
            f"\n{'one update':38} rollq ms  device ms  waits  PyTorch ms   ratio", *lines, sep="\n"
        )
        if not self.on_gpu:
            print("These are tiny updates on a CPU. No target is judged.")


def milliseconds(seconds: Sequence[float]) -> float:
    """The median, without the first quarter, in which libraries start and graphs are recorded."""
    return 1000 * statistics.median(seconds[max(len(seconds) // 4, 1) :])


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="gpu-check")
    parser.add_argument("--cpu", action="store_true", help="try it all without a GPU")
    parser.add_argument("--out", type=Path, help="a folder for gpu-check.json and gpu-check.log")
    parser.add_argument("--only", default=",".join(PARTS), help="some of: %(default)s")
    parser.add_argument("--python", default=sys.executable, help="one with PyTorch's CUDA wheel")
    options = parser.parse_args()
    if not set(options.only.split(",")) <= set(PARTS):
        parser.error(f"--only takes some of {','.join(PARTS)}")
    if (found := shutil.which(options.python)) is None:
        parser.error(f"there is no program {options.python}")
    options.python = os.path.abspath(found)
    return options


def main() -> int:
    options = parse_options()
    with tempfile.TemporaryDirectory() as folder:
        check = Check(options, Path(folder))
        if check.attempt("compiling lib/backends/torch against the wheel", check.build):
            for part in options.only.split(","):
                check.attempt(part, getattr(check, part))
    seconds = time.monotonic() - check.started
    if check.on_gpu and seconds > MOST_SECONDS:
        check.failures.append(f"the limit of {MOST_SECONDS} s")
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
        summary = {"seconds": seconds, "failures": check.failures, **check.figures}
        (options.out / "gpu-check.json").write_text(json.dumps(summary, indent=1))
        (options.out / "gpu-check.log").write_text("\n".join(check.log))
    print(f"\ngpu-check took {seconds:.0f} s. Failed: {'; '.join(check.failures) or 'nothing'}")
    return 1 if check.failures else 0


if __name__ == "__main__":
    sys.exit(main())
