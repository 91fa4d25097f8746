"""From `git clone` to an installation, as a user who is not root. It builds rollq again."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from cluster import ROOT, sets

pytestmark = pytest.mark.skipif(
    not os.environ.get("ROLLQ_FULL_RUNS"), reason="`scripts/verify clone` runs it"
)

NOBODY = 65534
CONDAS = {"micromamba", "mamba", "conda"}
FINDS_TORCH = "import importlib.util as u; print(u.find_spec('torch') is not None)"


class User:
    def __init__(self, home):
        self.home = home
        self.clone = home / "rollq"
        self.env = {key: value for key, value in os.environ.items() if "ROLLQ_" not in key}
        self.env |= {"HOME": str(home), "MAMBA_ROOT_PREFIX": str(home / "mamba")}
        self.ids = (
            {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
        )

    def run(self, *command, cwd=None):
        done = subprocess.run(
            command, cwd=cwd or self.clone, env=self.env, capture_output=True, text=True, **self.ids
        )
        assert done.returncode == 0, done.stderr[-4000:]
        return done

    def hide(self, names):
        """Leaves every other program that the user can reach on the path."""
        folder = self.home / "path"
        folder.mkdir()
        reachable = 'for entry; do if [ -x "$entry" ]; then echo "$entry"; fi; done'
        entries = self.run("sh", "-c", reachable, "sh", *self.env["PATH"].split(os.pathsep))
        for entry in entries.stdout.splitlines():
            for program in Path(entry).glob("*"):
                if program.name not in names and not (folder / program.name).is_symlink():
                    (folder / program.name).symlink_to(program)
        self.env["PATH"] = str(folder)


@pytest.fixture
def user():
    # Others cannot enter pytest's own folders.
    with tempfile.TemporaryDirectory() as folder:
        made = User(Path(folder))
        subprocess.run(["git", "clone", "-q", ROOT.as_uri(), made.clone], check=True)
        if made.ids:
            subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", folder], check=True)
        has_torch = "True" in made.run("python3", "-c", FINDS_TORCH).stdout
        assert not has_torch, (
            "set-up would take python3's PyTorch; put another python3 first on PATH"
        )
        yield made


@pytest.mark.skipif(not any(map(shutil.which, CONDAS)), reason="there is no conda here")
def test_set_up_takes_libtorch_from_conda(user):
    assert "from conda-forge" in user.run("scripts/setup").stderr
    assert (user.clone / ".deps/libtorch").resolve().name == "libtorch-conda"


def test_a_clone_builds_with_the_wheel_and_its_installations_outlive_it(user):
    user.hide(CONDAS)
    said = user.run("scripts/setup").stderr
    assert "libtorch-wheel" in (user.clone / ".deps/libtorch").resolve().parts, said
    first = user.run("scripts/run", "train", "configs/cartpole-ppo.toml", "--json")
    assert json.loads(first.stdout)["stopped_by"] == "return_mean"

    user.run("scripts/package")
    user.run("cmake", "--install", "build", "--prefix", user.home / "installed")
    (deb,) = (user.clone / "build/packages").glob("*.deb")
    user.run("dpkg-deb", "-x", deb, user.home / "deb")
    libtorch = (user.clone / ".deps/libtorch").resolve().relative_to(user.clone / ".deps")
    kept = (user.clone / ".deps").rename(user.home / "kept")
    shutil.rmtree(user.clone)

    for prefix in (user.home / "installed", user.home / "deb/usr"):
        (prefix / "lib/rollq/lib/libtorch").symlink_to(kept / libtorch)
        job = prefix / "share/doc/rollq/configs/cartpole-ppo.toml"
        for backend in ("fused", "torch"):
            short = sets(train__backend=backend, stop__updates=2)
            done = user.run(prefix / "bin/rollq", "train", job, "--json", *short, cwd=user.home)
            assert json.loads(done.stdout)["status"] == "done"
