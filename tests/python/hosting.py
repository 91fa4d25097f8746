"""Plays hosted environments at random through host_trace, as a worker would host them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("ROLLQ_BIN", ROOT / "build/bin"))


def compile_plugin(source, library):
    command = ["cc", "-shared", "-fPIC", "-I", ROOT / "include", source, "-o", library]
    subprocess.run(command, check=True)


class Trace:
    """`steps[0]` follows the reset. Each is a list with an item for each environment."""

    def __init__(self, result):
        assert result.returncode == 0, result.stderr
        self.spec, *self.steps = map(json.loads, result.stdout.splitlines())
        self.stderr = result.stderr

    def of(self, env=0, seat=0):
        return [step[env] | step[env]["seats"][seat] for step in self.steps]

    def rows(self):
        return [row for env in range(len(self.steps[0])) for row in self.of(env)]

    def metrics(self):
        return [row["metrics"] for row in self.rows() if row["restarted"]]


class Hosting:
    """A folder with the files of envs/, and a job in it."""

    def __init__(self, folder):
        self.folder = folder / "my job"
        shutil.copytree(Path(__file__).with_name("envs"), self.folder)
        self.temporary = folder / "tmp"
        self.temporary.mkdir()
        self.variables = os.environ | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "TMPDIR": str(self.temporary),
            "XDG_CACHE_HOME": str(folder / "cache"),
            "PIP_NO_INDEX": "1",
            "ROLLQ_SERVER": "nats://me:hunter2@broker.invalid",
        }

    def job(self, env):
        file = self.folder / "job.toml"
        file.write_text(f'algorithm = "ppo"\n[stop]\nsteps = 1\n[env]\n{env}\n')
        return file

    def command(self, env, envs=1, steps=10):
        return [BIN / "host_trace", self.job(env), str(envs), str(steps)]

    def run(self, command, stdin=""):
        return subprocess.run(
            command, input=stdin, env=self.variables, capture_output=True, text=True, timeout=300
        )

    def play(self, env, **sizes):
        return Trace(self.run(self.command(env, **sizes)))

    def error(self, env, status=1, **sizes):
        result = self.run(self.command(env, **sizes))
        assert result.returncode == status, result.stderr
        return result.stderr.split("host_trace: ")[-1]
