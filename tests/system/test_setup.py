"""How set-up comes by a current nats-server and NATS client."""

import hashlib
import shutil
from pathlib import Path

import pytest
from cluster import ROOT

TAKEN = ROOT / ".deps/nats"
needs_apt = pytest.mark.skipif(not shutil.which("apt-get"), reason="there is no apt here")


def set_up(cluster, status=0, **variables):
    env = {"ROLLQ_NATS_SERVER": None, "PATH": "/usr/bin:/bin"} | variables
    return cluster.start(ROOT / "scripts/setup-nats", "nats", env=env).finish(status).stderr


def unsigned_mirror(cluster):
    """An archive that is right in all but that Debian has not signed it."""
    suite = cluster.folder / "mirror/dists/testing"
    machine = cluster.start("dpkg", "--print-architecture").finish().stdout.strip()
    index = f"main/binary-{machine}/Packages"
    (suite / index).parent.mkdir(parents=True)
    (suite / index).write_text("")
    (suite / "Release").write_text(
        f"Suite: testing\nComponents: main\nArchitectures: {machine}\n"
        f"Date: Mon, 01 Jan 2024 00:00:00 UTC\nSHA256:\n {hashlib.sha256().hexdigest()} 0 {index}\n"
    )
    return (cluster.folder / "mirror").as_uri()


def test_a_server_and_a_client_that_are_supplied_need_no_archive(cluster):
    prefix = cluster.folder / "own"
    shutil.copytree(TAKEN / "include", prefix / "include")
    (prefix / "lib").mkdir()
    shutil.copy(TAKEN / "libnats_static.a", prefix / "lib")
    supplied = {"ROLLQ_NATS_SERVER": str(TAKEN / "nats-server"), "ROLLQ_NATS_CLIENT": str(prefix)}
    assert set_up(cluster, ROLLQ_DEBIAN_MIRROR="file:///nonexistent", **supplied) == ""
    for name in ("nats-server", "include/nats/nats.h"):
        assert (cluster.folder / "nats" / name).read_bytes() == (TAKEN / name).read_bytes()
    assert set_up(cluster, ROLLQ_DEBIAN_MIRROR="file:///nonexistent") == ""


@needs_apt
def test_an_archive_without_debians_signature_is_refused_with_what_to_do(cluster):
    said = set_up(cluster, None, ROLLQ_DEBIAN_MIRROR=unsigned_mirror(cluster))
    if not said:
        pytest.skip("this system's own are current")
    assert cluster.programs[-1].status == 1
    assert "is not signed" in said
    assert "name it in ROLLQ_NATS_SERVER" in said or "name DIR in ROLLQ_NATS_CLIENT" in said


@needs_apt
@pytest.mark.long
@pytest.mark.parametrize("has_mirror", [True, False])
def test_both_come_from_debians_archive(cluster, has_mirror):
    variables = {}
    if not has_mirror:
        if not Path("/usr/share/python-apt/templates/Debian.info").exists():
            pytest.skip("python-apt-common is not installed")
        # As on Ubuntu, none of apt's own sources is Debian's.
        (cluster.folder / "none").mkdir()
        (cluster.folder / "apt.conf").write_text(
            f'Dir::Etc::SourceList "/dev/null"; Dir::Etc::SourceParts "{cluster.folder}/none";'
        )
        variables["APT_CONFIG"] = str(cluster.folder / "apt.conf")
    set_up(cluster, **variables)
    cluster.start(cluster.folder / "nats/nats-server", "--version").finish()
    assert "__isoc23" not in cluster.start("nm", "nats/libnats_static.a").finish().stdout
