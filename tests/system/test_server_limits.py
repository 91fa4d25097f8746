"""rollq works within what the operator of someone else's server has set."""

import json

import pytest
from cluster import CARTPOLE, needs_current_server, sets
from commands import shell, worker
from joining import SHORT, make_certificate, write_profile
from nats_client import NatsClient

pytestmark = needs_current_server

OPEN_ACCOUNT = """
accounts {{ TEAM {{ jetstream {{ {} }}, users: [{{ user: anyone }}] }} }}
no_auth_user: anyone
"""
LIMITS = {
    "max_request_batch": "jetstream { limits { max_request_batch: 1 } }",
    "max_ack_pending": "jetstream { limits { max_ack_pending: 2 } }",
    "max_bytes_required": OPEN_ACCOUNT.format(
        "max_mem: 64M, max_file: 64M, max_bytes_required: true"
    ),
    "max_payload": "max_payload: 64KB",
}


def limited(cluster, text):
    (cluster.folder / "limits.conf").write_text(text)
    return cluster.broker("-c", "limits.conf")


@pytest.mark.parametrize("limit", LIMITS)
def test_a_job_and_a_program_run_under_a_limit(cluster, limit):
    limited(cluster, LIMITS[limit])
    cluster.learner()
    worker(cluster, cpus=4)
    large = sets(model__hidden="[256, 256]", rollout__steps=2048, train__epochs=1)
    assert cluster.ask("train", cluster.job(), *SHORT, *large)["updates"] == 3
    cluster.rollq("run", "--out", "out", *shell("head -c 600000 /dev/zero > $ROLLQ_DIR/model"))
    assert (cluster.folder / "out/model").stat().st_size == 600_000


def test_a_stream_takes_more_consumers_than_the_servers_default(cluster):
    cluster.services(workers=0)
    with NatsClient(cluster.port) as client:
        config = json.loads(client.api("STREAM.INFO.rollq_TASKS"))["config"]
    assert config["max_consumers"] > 20_000


def test_a_worker_that_can_have_no_queue_does_not_stall_a_pinned_job(cluster):
    limited(cluster, OPEN_ACCOUNT.format("max_consumers: 2"))
    cluster.learner()
    for _ in range(3):
        worker(cluster)
    job = cluster.job(CARTPOLE.replace("id =", "gymnasium ="))
    train = cluster.rollq("train", job, "--json")
    assert train.json["updates"] == 20
    assert "is set aside until it can have a queue" in train.stderr


def test_a_server_that_wants_tls_first(cluster):
    make_certificate(cluster.folder, "server", "IP:127.0.0.1")
    limited(cluster, "tls { cert_file: server.pem, key_file: server.key, handshake_first: true }")
    profile = write_profile(
        cluster, "a.toml", server=f"tls://127.0.0.1:{cluster.port}", ca="server.pem"
    )
    worker(cluster, *profile)
    cluster.rollq("run", *profile, "--", "true")
    assert "If it expects TLS first" in cluster.rollq("status", "--wait-limit", 3, status=3).stderr


@pytest.mark.long
def test_a_list_of_over_100_000_subjects_is_read_whole(cluster):
    cluster.broker()
    cluster.rollq("status")
    with NatsClient(cluster.port) as client:
        for part in range(100_500):
            client.publish(f"rollq.blob.many.hash.{part}", b"x")
        client.request("rollq.blob.zlast.hash.0", b"x")
    assert cluster.ask("clean")["abandoned"] == ["many", "zlast"]
