"""rollq as it is installed. With ROLLQ_PACKAGES, also what scripts/package left in that folder."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from cluster import BIN, HAS_TORCH, ROOT, sets

PACKAGES = os.environ.get("ROLLQ_PACKAGES")
needs_packages = pytest.mark.skipif(not PACKAGES, reason="`scripts/verify packages` runs it")
SHORT = sets(stop__updates=2)


def package(pattern):
    (found,) = Path(PACKAGES).glob(pattern)
    return found


def without_checkout(*hidden):
    """Starts a command that sees neither the checkout, the build folder nor these files."""
    mounts = [f"mount -t tmpfs none {shlex.quote(str(path))}" for path in (BIN.parent, ROOT)]
    mounts += [f"mount --bind /dev/null {shlex.quote(str(path))}" for path in hidden]
    return ("unshare", "-rm", "sh", "-ec", "; ".join([*mounts, 'exec "$@"']), "sh")


def train_from(cluster, prefix, *flags, under=()):
    job = prefix / "share/doc/rollq/configs/cartpole-ppo.toml"
    command = (*under, prefix / "bin/rollq", "train", job, *SHORT, *flags, "--json")
    train = cluster.start(*command, env={"ROLLQ_NATS_SERVER": None})
    return train.finish().json["status"]


def test_an_installation_that_was_moved_trains_on_both_back_ends(cluster):
    cluster.start("cmake", "--install", BIN.parent, "--prefix", cluster.folder / "first").finish()
    prefix = (cluster.folder / "first").rename(cluster.folder / "with space")
    names = {path.name for path in (prefix / "bin").iterdir() if path.exists()}
    assert names == {"rollq", "worker", "learner", "rollq-worker", "rollq-learner"}
    libraries = subprocess.check_output(["ldd", *(prefix / "lib/rollq/bin").iterdir()], text=True)
    assert str(BIN.parent) not in libraries
    assert "libnats" not in libraries
    assert not (prefix / "lib/rollq/bin/nats-server").is_symlink()
    backend = sets(train__backend="torch" if HAS_TORCH else "fused")
    assert train_from(cluster, prefix, *backend) == "done"


@needs_packages
def test_the_archive_trains_without_the_checkout(cluster):
    cluster.start("tar", "-xzf", package("rollq-[0-9]*.tar.gz")).finish()
    (prefix,) = cluster.folder.glob("rollq-*")
    assert train_from(cluster, prefix, under=without_checkout()) == "done"
    for module in prefix.glob("lib/rollq/lib/*.so"):
        assert "[$ORIGIN/libtorch/lib]" in cluster.start("readelf", "-d", module).finish().stdout


@needs_packages
def test_the_deb_trains_and_leaves_the_name_worker_to_debian(cluster):
    cluster.start("dpkg-deb", "-x", package("*.deb"), "root").finish()
    prefix = cluster.folder / "root/usr"
    assert set(os.listdir(prefix / "bin")) == {"rollq", "rollq-worker", "rollq-learner"}
    assert train_from(cluster, prefix, under=without_checkout()) == "done"
    control = cluster.start("dpkg-deb", "-f", package("*.deb")).finish().stdout
    assert "Package: rollq\n" in control
    assert "nats" not in control.partition("Depends:")[2].partition("\n")[0]
    cluster.start("apt-get", "--simulate", "install", package("*.deb")).finish()


@needs_packages
def test_the_lone_worker_needs_none_of_the_systems_other_libraries(cluster):
    cluster.start("tar", "-xzf", package("rollq-worker-*.tar.gz")).finish()
    (worker,) = cluster.folder.glob("rollq-worker-*/bin/worker")
    bundled = {path.name for path in (worker.parents[1] / "lib/runtime").iterdir()}
    systems = {path.resolve() for name in bundled for path in Path("/usr/lib").glob(f"*/{name}")}
    assert len(systems) > 5
    cluster.start(*without_checkout(), worker.with_name("nats-server"), "--version").finish()
    assert {"nats-server", "libnats-dev"} <= set(os.listdir(worker.parents[1] / "licences"))
    cluster.broker()
    cluster.learner()
    cluster.start(*without_checkout(*systems), worker).says("connected")
    assert cluster.ask("train", cluster.job(), *SHORT)["status"] == "done"


@needs_packages
@pytest.mark.skipif(not shutil.which("micromamba"), reason="micromamba brings the old libraries")
def test_the_lone_worker_runs_on_a_glibc_older_than_that_of_ubuntu_22_04(cluster):
    old = cluster.folder / "old"
    wanted = (
        "--override-channels",
        "-c",
        "conda-forge",
        "sysroot_linux-64=2.34",
        "libstdcxx-ng=12",
    )
    cluster.start("micromamba", "create", "-qy", "-p", old, *wanted, "libgcc-ng=12").finish()
    (glibc,) = old.glob("*/sysroot/lib64")
    cluster.start("tar", "-xzf", package("rollq-worker-*.tar.gz")).finish()
    (worker,) = cluster.folder.glob("rollq-worker-*/bin/worker")
    cluster.broker()
    cluster.learner()
    loader = (glibc / "ld-linux-x86-64.so.2", "--library-path", f"{glibc}:{old / 'lib'}")
    running = cluster.start(*loader, worker)
    running.says("connected")
    assert "/usr/lib" not in Path(f"/proc/{running.pid}/maps").read_text()
    assert cluster.ask("train", cluster.job(), *SHORT)["status"] == "done"


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_finds_no_fault_in_the_units(cluster):
    units = sorted((ROOT / "packaging/systemd").iterdir())
    assert len(units) == 3
    for unit in units:
        text = unit.read_text().replace("/usr/bin/rollq-", f"{BIN}/")
        (cluster.folder / unit.name).write_text(text.replace("/usr/bin/rollq", f"{BIN}/rollq"))
    copies = (cluster.folder / unit.name for unit in units)
    assert "rollq" not in cluster.start("systemd-analyze", "verify", *copies).finish().stderr


def test_the_slurm_script_starts_a_worker(cluster):
    cluster.broker()
    (cluster.folder / "worker.toml").write_text(f'server = "{cluster.url}"')
    slurm = {"SLURM_CPUS_PER_TASK": "1", "SLURM_JOB_ID": "7", "WORKER": str(BIN / "worker")}
    script = ("bash", ROOT / "packaging/worker.sbatch", "worker.toml", "--class", "big")
    cluster.start(*script, env=slurm).says("slurm-7 offers 1 CPU .* class big")


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("rollq tr", ["train"]),
        ("rollq train job.toml --res", ["--resume"]),
        ("rollq logs --fo", ["--follow"]),
        ("rollq broker re", ["revoke"]),
        ("rollq broker issue --ro", ["--role"]),
        ("rollq train jo", []),
        ("rollq run -- ls --cl", []),
        ("worker --cl", ["--class"]),
    ],
)
def test_completion(cluster, line, offered):
    script = """source "$1"; COMP_WORDS=("${@:3}"); COMP_CWORD=$(($# - 3))
        _rollq "$2/$3"; echo "${COMPREPLY[@]}" """
    command = ("bash", "-c", script, "bash", ROOT / "packaging/completion.bash", BIN, *line.split())
    assert cluster.start(*command).finish().stdout.split() == offered
