"""The wheel in a new virtual environment, for a user who is not root and has no compiler."""

import os
import re
import shlex
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from pathlib import Path

import pytest
from cluster import BIN, HAS_TORCH, ROOT
from test_install import needs_packages, package

pytestmark = [
    needs_packages,
    pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user"),
]

NOBODY = 65534
# The system's, since another may lie where that user cannot go.
PYTHON = "/usr/bin/python3"
ANY_SYSTEM_HAS = r"ld-linux|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|nss_\w+)\.so"

COINS = """
import json, pathlib, re, sys
import gymnasium, numpy as np, rollq

class Coins(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, shape=(2,)):
        self.observation_space = gymnasium.spaces.Box(0, 255, tuple(shape), np.uint8)

    def reset(self, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        in_venv = sys.prefix != sys.base_prefix
        return self.observation_space.sample(), float(action), True, False, {"in_venv": in_venv}

job = {"algorithm": "ppo", "env": {"gymnasium": Coins}, "stop": {"updates": 2}}
job["rollout"] = {"envs": 2, "steps": 16, "lanes": 1}
pixels = {"env.params.shape": [8, 8, 1], "model.convolutions": [[4, 3, 1]]}
"""

TRAIN = """
def libraries_of_programs():
    found = {}
    for maps in pathlib.Path("/proc").glob("[0-9]*/maps"):
        try:
            text = maps.read_text()
        except OSError:
            continue
        if program := re.search(sys.prefix + r"/.*/rollq_programs/bin/(.*)", text):
            found[program[1]] = re.findall(r"/usr/lib/\\S+\\.so\\S*", text)
    return found

with rollq.local() as client:
    trained = client.train(job, out="run")
    trained.wait()
    study = client.tune({"study": {"trials": 1}}, trial=lambda params: np.float32(7)).wait()
    print(json.dumps([trained.rows()[-1], study["best"], libraries_of_programs()]))
"""

CONVOLVE = """
with rollq.local(wait_limit=%s) as client:
    try:
        print(json.dumps(client.train(job, set=pixels).wait()["status"]))
    except rollq.UnavailableError as error:
        print(json.dumps(str(error)))
"""


class User:
    """Its commands see no checkout, no compiler and none of the libraries that the wheel brings."""

    def __init__(self, cluster, home):
        self.cluster, self.home = cluster, home
        self.bin = home / "my venv/bin"
        self.hidden = [
            path for name in ("cc", "gcc", "g++") for path in Path("/usr/bin").glob(name)
        ]

    def start(self, *command):
        quote = shlex.quote
        packages = quote(sysconfig.get_path("purelib"))
        lines = [f"mount --bind {packages} {quote(str(self.home / 'test-packages'))}"]
        lines += [f"mount --bind /dev/null {quote(str(path))}" for path in self.hidden]
        lines += [f"mount -t tmpfs none {quote(str(path))}" for path in (BIN.parent, ROOT)]
        return self.cluster.start(
            *("unshare", "--mount", "sh", "-ec", "; ".join([*lines, 'exec "$@"']), "sh"),
            *("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"),
            *("env", "-iC", self.home, f"HOME={self.home}", "PATH=/usr/bin:/bin", *command),
        )

    def script(self, code):
        return self.start(self.bin / "python", "-c", COINS + code).finish().json


@pytest.fixture
def user(cluster):
    wheel = package("*.whl")
    # Others cannot enter pytest's own folders.
    with tempfile.TemporaryDirectory() as folder:
        made = User(cluster, Path(folder))
        (made.home / "test-packages").mkdir()
        download = ("-m", "pip", "download", "-qd", made.home / "wheels", wheel, "gymnasium")
        # PyTorch wants a newer setuptools than a new environment has.
        cluster.start(sys.executable, *download, "setuptools").finish()
        os.chown(folder, NOBODY, NOBODY)
        made.start(PYTHON, "-m", "venv", made.bin.parent).finish()
        install = ("install", "-q", "--no-index", "--find-links=wheels", f"wheels/{wheel.name}")
        made.start(made.bin / "pip", *install, "gymnasium").finish()

        for_python = subprocess.check_output(["ldd", PYTHON], text=True)
        bundled = [
            path.name for path in made.bin.parent.glob("lib/*/*/rollq_programs/lib/runtime/*")
        ]
        assert len(bundled) > 10
        for name in (name for name in bundled if name not in for_python):
            made.hidden += Path("/usr/lib").glob(f"*/{name}")
        yield made
        cluster.close()


def test_pip_install_is_all_that_it_takes_to_train_and_to_join_as_a_worker(cluster, user):
    row, best, libraries = user.script(TRAIN)
    assert (row["update"], row["episode/in_venv"], best["value"]) == (2, 1, 7)
    assert set(libraries) == {"rollq", "worker", "learner", "nats-server"}
    of_system = {Path(path).name for paths in libraries.values() for path in paths}
    assert "libc.so.6" in of_system
    assert {name for name in of_system if not re.match(ANY_SYSTEM_HAS, name)} == set()
    assert user.start(user.bin / "rollq", "eval", "run", "--json").finish().json["updates"] == 2

    cluster.broker()
    cluster.learner()
    user.start(user.bin / "rollq-worker", "--server", cluster.url, "--exec=always").says(
        "connected"
    )
    more = ("--resume", "--set", "stop.updates=3")
    assert cluster.ask("train", user.home / "run", *more)["metrics"]["episode/in_venv"] == 1


@pytest.mark.skipif(not HAS_TORCH, reason="needs LibTorch")
def test_convolutions_need_only_the_torch_that_the_wheel_names(user):
    assert "pip install 'rollq[torch]'" in user.script(CONVOLVE % 5)
    (packages,) = user.bin.parent.glob("lib/*/site-packages")
    (packages / "torch.pth").write_text(str(user.home / "test-packages"))
    hidden, user.hidden = user.hidden, []
    user.start(user.bin / "pip", "install", "--no-index", "-f", "wheels", "rollq[torch]").finish()
    user.hidden = hidden
    assert user.script(CONVOLVE % None) == "done"

    (packages / "torch-1.0.dist-info").mkdir()
    (packages / "torch-1.0.dist-info/METADATA").write_text("Name: torch\nVersion: 1.0\n")
    assert "pip install 'rollq[torch]'" in user.script(CONVOLVE % 5)


def test_the_wheel_has_the_licences_and_no_path_of_this_machine(cluster):
    with zipfile.ZipFile(package("*.whl")) as wheel:
        wheel.extractall(cluster.folder)
    licences = {path.name for path in cluster.folder.glob("*.dist-info/licenses/*")}
    assert {"nats-server", "libnats-dev", "libcli11-dev", "libcsv3", "LGPL-2.1"} <= licences
    binaries = [*cluster.folder.glob("rollq_programs/bin/*"), *cluster.folder.rglob("*.so*")]
    headers = subprocess.check_output(["objdump", "-p", *binaries], text=True)
    run_paths = set(re.findall(r"R(?:UN)?PATH +(.*)", headers))
    assert run_paths - {"$ORIGIN/runtime"} == {"$ORIGIN/../lib/runtime"}
    newest = max(map(int, re.findall(r"\bGLIBC_2\.(\d+)", headers)))
    assert newest <= int(re.search(r"-manylinux_2_(\d+)_", package("*.whl").name)[1])
