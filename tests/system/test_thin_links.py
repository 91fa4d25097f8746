"""Transfers over a link that is thin, shared or cut. scripts/bench measures how long they take."""

import contextlib
import hashlib
import random
import socket
import threading

import pytest
from cluster import sets
from commands import shell, worker
from joining import write_profile
from programs import eventually

SIZE = 1_500_000
UP, DOWN = 0, 1


@pytest.mark.parametrize("way", [UP, DOWN])
def test_a_transfer_that_outlasts_every_time_out_shows_progress_and_keeps_its_parts(cluster, way):
    cluster.broker()
    link = cluster.relay(megabits=3)
    content = random.Random(1).randbytes(SIZE)
    (cluster.folder / "data").write_bytes(content)
    far, near = ("--server", link.url), ()
    behind = worker(cluster, *(far if way == DOWN else near))
    run = cluster.start_rollq(
        "run", *(far if way == UP else near), "--file", "data", "--", "sha256sum", "data"
    )
    (behind if way == DOWN else run).says(r"(sending|fetching) [\d.]+ of 1.50 MB, at [\d.]+ Mbit/s")
    eventually(lambda: link.carried[way] > 0.7 * SIZE, "most of it")
    link.cut()
    link.mend()
    assert run.finish().stdout.split()[0] == hashlib.sha256(content).hexdigest()
    # The cut loses only what was on its way.
    assert link.carried[way] < 1.45 * SIZE


def test_a_programs_files_come_back_across_a_cut(cluster):
    cluster.broker()
    link = cluster.relay(megabits=8)
    worker(cluster, "--server", link.url)
    write = f"head -c {SIZE} /dev/urandom | tee $ROLLQ_DIR/model | sha256sum"
    run = cluster.start_rollq("run", "--out", "out", *shell(write))
    eventually(lambda: link.carried[UP] > 0.6 * SIZE, "most of it")
    link.cut()
    link.mend()
    digest = run.finish().stdout.split()[0]
    assert hashlib.sha256((cluster.folder / "out/model").read_bytes()).hexdigest() == digest
    assert link.carried[UP] < 1.45 * SIZE


def test_workers_that_share_a_thin_link_each_fetch_a_policy_once(cluster):
    cluster.services(workers=0)
    link = cluster.relay(megabits=10)
    for _ in range(4):
        cluster.worker("--server", link.url)
    policy_bytes = 4 * 512 * 512
    changes = sets(model__hidden="[512, 512]", rollout__lag=0, stop__updates=1, train__epochs=1)
    done = cluster.ask("train", cluster.job(), *changes)
    assert (
        done["weights_hash"]
        == cluster.ask("train", "job.toml", "--local", *changes)["weights_hash"]
    )
    assert link.carried[DOWN] < 1.25 * 4 * policy_bytes


class Proxy:
    """An HTTP proxy that wants a login, and leads only to the test's own broker."""

    def __init__(self, cluster):
        self.asked = []
        self._port = cluster.port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        while True:
            near = self._listener.accept()[0]
            head = b""
            while not head.endswith(b"\r\n\r\n") and (byte := near.recv(1)):
                head += byte
            self.asked.append(head.split(b"\r\n")[0].decode())
            if b"Proxy-Authorization: Basic bWU6cEBzcw==" not in head:
                near.sendall(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")
                near.close()
                continue
            far = socket.create_connection(("127.0.0.1", self._port))
            near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            for ends in ((near, far), (far, near)):
                threading.Thread(target=self._carry, args=ends, daemon=True).start()

    @staticmethod
    def _carry(source, sink):
        with source, contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)


def test_a_profile_dials_through_its_proxy(cluster):
    cluster.broker()
    proxy, server = Proxy(cluster), "nats://head.invalid:443"
    through = write_profile(
        cluster, "a.toml", server=server, proxy=f"http://me:p%40ss@{proxy.address}"
    )
    far = worker(cluster, *through)
    assert cluster.rollq("run", *through, "--", "echo", "there").stdout == "there\n"
    assert set(proxy.asked) == {"CONNECT head.invalid:443 HTTP/1.1"}

    wrong = write_profile(
        cluster, "b.toml", server=server, proxy=f"http://me:hunter2@{proxy.address}"
    )
    said = cluster.rollq("status", *wrong, status=3).stderr
    assert "407" in said
    assert "hunter2" not in said
    assert "p%40ss" not in far.stderr
