"""`rollq broker`: what it writes and says, restarts, certificates, and changing credentials."""

import os
import shlex
import signal
import socket
import ssl
import stat
import sys

import psutil
import pytest
from cluster import BIN, CARTPOLE, NATS_SERVER, SLEEP, free_port, server_version, sets
from joining import Login, OwnBroker, make_certificate, make_expired_certificate, openssl
from namespaces import network
from programs import eventually

ROLES = ["admin", "submitter", "learner", "worker"]


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def links(*programs):
    """Their two connections each. A program that dials again gets another port."""

    def once_the_probe_is_over():
        processes = [psutil.Process(program.pid) for program in programs]
        found = {link.laddr for process in processes for link in process.net_connections()}
        return len(found) == 2 * len(programs) and found

    return eventually(once_the_probe_is_over, "two links each")


def refusal(cluster, *flags):
    listen = () if "--listen" in flags else ("--listen", f"127.0.0.1:{cluster.port}")
    return cluster.ask("broker", "--dir", "head", *listen, *flags, status=2)["error"]


def test_on_loopback_it_has_credentials_and_no_tls(cluster):
    broker = OwnBroker(cluster)
    assert (broker.welcome["server"], broker.welcome["tls"]) == (cluster.url, False)
    assert [entry["role"] for entry in broker.welcome["credentials"]] == ROLES
    assert len({broker.profile(role)["password"] for role in ROLES}) == 4
    for user, password in [(None, None), ("worker", "guess")]:
        with Login(cluster.port, user, password) as caller:
            assert "Authorization" in caller.refusal
    broker.services()
    assert broker.train()["status"] == "done"


def test_only_their_owner_can_read_its_secrets_and_none_is_printed(cluster):
    websocket = ("--websocket", f"127.0.0.1:{free_port()}")
    broker = OwnBroker(cluster, *websocket, tls=True)
    secrets = [broker.profile(name)["password"] for name in [*ROLES, "site-leaf/worker"]]
    broker.program.send(signal.SIGINT)
    broker.program.finish()
    as_text = cluster.start_rollq("broker", "--dir", "head")
    as_text.says("the broker is ready")
    cluster.rollq("broker", "issue", "ada", "--dir", "head")
    cluster.rollq("broker", "list", "--dir", "head")
    secrets += [broker.profile("ada")["password"], "PRIVATE KEY"]

    assert f"worker --profile {broker.folder}/worker.toml" in as_text.stdout
    assert broker.welcome["notebook"] in as_text.stdout.splitlines()
    said = "".join(program.stdout + program.stderr for program in cluster.programs)
    said += (broker.folder / "server/nats-server.log").read_text()
    assert not [secret for secret in secrets if secret in said]
    files = [path for path in broker.folder.rglob("*") if path.is_file()]
    secret_files = [f for f in files if any(s.encode() in f.read_bytes() for s in secrets)]
    assert {broker.folder / f"{role}.toml" for role in ROLES} < set(secret_files)
    assert {mode(path) for path in secret_files} == {0o600}
    assert mode(broker.folder) == mode(broker.folder / "server") == 0o700


def test_its_own_certificate_passes_a_strict_client(cluster):
    broker = OwnBroker(cluster, tls=True)
    assert broker.profile("worker")["server"] == "tls://head.invalid:443"
    context = ssl.create_default_context(cadata=broker.profile("worker")["ca"])
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    with socket.create_connection(("127.0.0.1", cluster.port)) as plain:
        assert b'"tls_required":true' in plain.recv(4096)
        context.wrap_socket(plain, server_hostname="head.invalid").close()


def test_the_notebook_line_joins_a_worker_with_the_password(cluster):
    make_certificate(cluster.folder, "ca")
    certificate = make_certificate(cluster.folder, "mine", "IP:127.0.0.1", "ca")
    broker = OwnBroker(cluster, *certificate, "--ca", "ca.pem")
    typed = f"import getpass; getpass.getpass = lambda _: {broker.profile('worker')['password']!r}"
    cell = f"{typed}; import sys; sys.stdout = sys.stderr\n{broker.welcome['notebook']}"
    path = {"PATH": f"{BIN}:{os.environ['PATH']}"}
    cluster.start(sys.executable, "-c", cell, env=path).says("connected")
    cluster.learner(*broker.flags("learner"))
    assert broker.welcome["tls"]
    assert broker.train()["status"] == "done"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_restart_keeps_store_authority_and_credentials(cluster, stop):
    broker = OwnBroker(cluster, tls=True)
    job = cluster.ask("train", cluster.job(), "--detach", *broker.flags("submitter"))["job"]
    before = [broker.profile(role) for role in ROLES]
    (server,) = broker.program.descendants()
    broker.program.send(stop)
    broker.program.finish(-stop if stop == signal.SIGKILL else 0)
    assert stop == signal.SIGKILL or not server.is_running()
    log = broker.folder / "server/nats-server.log"
    eventually(lambda: "Server Exiting" in log.read_text(), "the server's orderly end")

    (broker.folder / "worker.toml").unlink()
    broker.start()
    assert [broker.profile(role) for role in ROLES] == before
    assert cluster.ask("status", job, *broker.flags("submitter"))["status"] == "queued"


def test_a_new_address_reaches_the_profiles_and_is_announced(cluster):
    broker = OwnBroker(cluster)
    before = broker.profile("worker")
    broker.program.send(signal.SIGINT)
    broker.program.finish()
    address = f"127.0.0.1:{free_port()}"
    broker.start("--listen", address)
    assert broker.profile("worker") == before | {"server": f"nats://{address}"}
    assert "copy the profiles" in broker.program.stderr


def test_it_says_when_its_server_dies(cluster):
    broker = OwnBroker(cluster)
    broker.program.descendants()[0].kill()
    assert "nats-server was killed by signal 9" in broker.program.finish(1).stderr
    assert broker.program.json == broker.welcome


def test_a_second_broker_and_a_port_in_use_are_refused(cluster):
    broker = OwnBroker(cluster)
    before = broker.profile("worker")
    assert "already running in" in refusal(cluster, "--listen", f"127.0.0.1:{free_port()}")
    listen = ("--listen", f"127.0.0.1:{cluster.port}")
    assert "port is in use" in cluster.rollq("broker", "--dir", "next", *listen, status=2).stderr
    assert broker.profile("worker") == before


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--listen", "4222"], "--listen takes HOST:PORT"),
        (["--listen", "127.0.0.1:65536"], "--listen takes HOST:PORT"),
        (["--advertise", 'a"b:1'], "--advertise takes HOST:PORT"),
        (["--advertise", "0.0.0.0:443"], "the address that other machines dial"),
    ],
)
def test_a_bad_address_is_refused(cluster, flags, words):
    assert words in refusal(cluster, *flags)
    assert not list((cluster.folder / "head").glob("*.toml"))


def test_a_bad_certificate_is_refused_before_anything_starts(cluster):
    folder = cluster.folder
    make_certificate(folder, "ca")
    signed = make_certificate(folder, "signed", "IP:127.0.0.1", "ca")
    elsewhere = make_certificate(folder, "elsewhere", "DNS:elsewhere.invalid")
    expired = make_expired_certificate(folder, "old", "IP:127.0.0.1")
    locked = ("-in", "signed.key", "-aes128", "-passout", "pass:word", "-out", "locked.key")
    openssl("pkey", *locked, cwd=folder)
    for flags, words in [
        (signed, "a private authority in --ca"),
        (elsewhere, "does not name 127.0.0.1"),
        (expired, "has expired"),
        (["--cert", "signed.pem", "--key", "ca.key"], "is not the key of"),
        (["--cert", "signed.pem", "--key", "locked.key"], "without a passphrase"),
        (["--cert", "signed.key", "--key", "signed.key"], "holds no certificate"),
        (["--cert", "missing.pem", "--key", "signed.key"], "cannot read"),
    ]:
        assert words in refusal(cluster, *flags)


def test_it_overwrites_no_file_of_the_users(cluster):
    (cluster.folder / "head").mkdir()
    (cluster.folder / "head/worker.toml").write_text(CARTPOLE)
    assert "is not this broker's" in refusal(cluster)
    assert (cluster.folder / "head/worker.toml").read_text() == CARTPOLE


def test_revoking_cuts_off_one_worker_while_the_job_goes_on(cluster):
    broker = OwnBroker(cluster, tls=True)
    _, staying = broker.services()
    assert broker.manage("issue", "ada")["running"]
    leaving = cluster.worker(*broker.flags("ada"))
    endless = sets(stop__updates=1_000_000)
    submitter = broker.flags("submitter")
    job = cluster.ask("train", cluster.job(SLEEP), *endless, "--detach", *submitter)["job"]
    leaving.says("working for")
    before = links(staying)

    assert broker.manage("revoke", "ada") == {"revoked": "ada", "running": True}
    leaving.says("refused the credentials")
    updates = cluster.ask("status", job, *submitter)["updates"]
    eventually(lambda: cluster.ask("status", job, *submitter)["updates"] > updates + 3, "progress")
    if server_version() < (2, 10):
        broker.program.says("restarting nats-server")
    else:
        assert links(staying) == before
    assert not (broker.folder / "ada.toml").exists()


def test_what_is_revoked_stays_so_and_no_users_does_not_mean_open(cluster):
    broker = OwnBroker(cluster)
    old = broker.profile("worker")["password"]
    for role in ROLES:
        broker.manage("revoke", role)
    with Login(cluster.port) as caller:
        assert "Authorization" in caller.refusal
    broker.program.send(signal.SIGINT)
    broker.program.finish()
    assert not broker.manage("issue", "worker")["running"]
    broker.start()
    assert [entry["name"] for entry in broker.manage("list")["credentials"]] == ["worker"]
    with Login(cluster.port, "worker", old) as stale, broker.login("worker") as fresh:
        assert "Authorization" in stale.refusal
        assert fresh.refusal is None


def test_bad_requests_for_credentials_are_refused(cluster):
    assert "no broker has run" in cluster.ask("broker", "list", "--dir", "head", status=2)["error"]
    assert "add --dir" in cluster.ask("broker", status=2)["error"]
    broker = OwnBroker(cluster)
    for arguments, words in [
        (["issue", "worker"], "exist; choose another name"),
        (["issue", "../up"], "letters, digits"),
        (["issue", "far", "--leaf"], "--websocket"),
        (["revoke", "wroker"], "the nearest is 'worker'"),
    ]:
        assert words in broker.manage(*arguments, status=2)["error"]


def test_a_large_model_trains_over_tls_without_losing_a_connection(cluster):
    cluster.env["ROLLQ_LEASE"] = "10s"
    broker = OwnBroker(cluster, tls=True)
    programs = broker.services()
    before = links(*programs)
    large = sets(model__hidden="[512,512]", train__epochs=1, stop__updates=30)
    assert broker.train(*large)["updates"] == 30
    assert links(*programs) == before


def server_that_claims(cluster, version):
    """The real server, but for its answer to --version."""
    program = cluster.folder / f"v{version}/nats-server"
    program.parent.mkdir()
    program.write_text(
        f'#!/bin/sh\n[ "$1" = --version ] && exec echo nats-server: v{version}\n'
        f'exec {shlex.quote(NATS_SERVER)} "$@"\n'
    )
    program.chmod(0o755)
    cluster.env["ROLLQ_NATS_SERVER"] = str(program)


@pytest.mark.parametrize("version", ["2.9.10", "2.11.17", "2.12.11", "2.14.2", "2.14.0-RC.1"])
def test_a_server_with_published_faults_stays_on_loopback(cluster, version):
    server_that_claims(cluster, version)
    (alone,) = network(cluster, 0)
    for flags in (["--listen", "0.0.0.0:4333"], ["--websocket", "0.0.0.0:8443"]):
        broker = cluster.start_rollq("broker", "--dir", "head", *flags, under=alone.under)
        said = broker.finish(2).stderr
        assert f"is version {version.partition('-')[0]}, which has published crashes" in said
        assert f"may not listen on {flags[1]}" in said
    assert "before you forward a port" in OwnBroker(cluster, tls=True).program.stderr


@pytest.mark.parametrize("version", ["2.12.12", "2.14.3", "3.0.0"])
def test_a_mended_server_may_leave_loopback(cluster, version):
    server_that_claims(cluster, version)
    (alone,) = network(cluster, 0)
    broker = OwnBroker(cluster, "--listen", "0.0.0.0:4333", under=alone.under)
    assert "published" not in broker.program.stderr


def test_the_server_beside_rollq_comes_before_any_on_the_path(cluster):
    server_that_claims(cluster, "2.9.10")
    cluster.env["PATH"] = f"{cluster.folder / 'v2.9.10'}:{cluster.env['PATH']}"
    del cluster.env["ROLLQ_NATS_SERVER"]
    (server,) = OwnBroker(cluster).program.descendants()
    assert server.cmdline()[0] == str(BIN / "nats-server")
