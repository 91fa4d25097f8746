"""A leaf node that reaches the broker over WebSocket, from the configuration that it wrote."""

import json

from cluster import NATS_SERVER, free_port, needs_current_server, sets
from joining import SHORT, Login, OwnBroker, streams_changed_by_replies
from namespaces import HEAD, NOTHING_INBOUND, ONLY_443_OUTBOUND, network
from programs import eventually


def start_leaf(cluster, name, *flags, under=()):
    folder = cluster.folder / f"head/{name}-leaf"
    leaf = cluster.start(*under, "env", "-C", folder, NATS_SERVER, "-c", "leaf.conf", *flags)
    leaf.says("Leafnode connection created")
    leaf.says("Server is ready")
    return leaf


def behind_leaf(cluster, broker, name, role):
    """The leaf node, on a free port, and the flags of a program beside it."""
    port = free_port()
    leaf = start_leaf(cluster, name, "-p", port)
    profile = broker.folder / f"{name}-leaf/{role}.toml"
    return leaf, ["--profile", profile, "--server", f"nats://127.0.0.1:{port}"]


def with_websocket(cluster, tls):
    return OwnBroker(cluster, "--websocket", f"127.0.0.1:{free_port()}", tls=tls)


def test_a_leaf_carries_a_worker_until_it_is_revoked(cluster):
    broker = with_websocket(cluster, tls=True)
    assert broker.welcome["websocket"].startswith("wss://")
    cluster.learner(*broker.flags("learner"))
    leaf, flags = behind_leaf(cluster, broker, "site", "worker")
    worker = cluster.worker(*flags)
    assert broker.train(*sets(model__hidden="[256,256]"))["status"] == "done"
    broker.manage("issue", "ada")
    assert broker.train()["status"] == "done"
    assert broker.run_script(*broker.flags("submitter")) == "sent along\n"
    assert "Violation" not in (broker.folder / "server/nats-server.log").read_text()

    password = broker.profile("site-leaf/worker")["password"]
    before = len(worker.stderr)
    broker.manage("revoke", "site")
    leaf.says("Authorization Violation")
    worker.says("waiting: .*leaf node", after=before)
    assert cluster.ask("workers", *broker.flags("admin"))["workers"] == []
    assert password not in leaf.stderr


def test_a_leaf_carries_a_learner_and_a_submitter(cluster):
    broker = with_websocket(cluster, tls=False)
    flags = {}
    for role in ("learner", "submitter"):
        broker.manage("issue", f"far-{role}", "--role", role, "--leaf")
        _, flags[role] = behind_leaf(cluster, broker, f"far-{role}", role)
    cluster.learner(*flags["learner"])
    cluster.worker(*broker.flags("worker"))
    assert cluster.ask("train", cluster.job(), *SHORT, *flags["submitter"])["status"] == "done"


def test_the_broker_limits_a_leaf_whatever_its_own_configuration(cluster):
    broker = with_websocket(cluster, tls=False)
    password = broker.profile("site-leaf/worker")["password"]
    with Login(cluster.port, "site", password) as direct:
        assert "Authorization" in direct.refusal
    config = broker.folder / "site-leaf/leaf.conf"
    unlimited = "users: [{ user: all, password: all }] } }"
    config.write_text(config.read_text().split("users: [")[0] + unlimited)
    cluster.rollq("status", *broker.flags("admin"))
    port = free_port()
    start_leaf(cluster, "site", "-p", port)

    with Login(port, "all", "all") as client, broker.login("admin") as admin:
        inbox = client.subscribe("rollq.inbox.worker.x")

        def store_a_result():
            client.publish("rollq.result.t", b"1", "rollq.inbox.worker.x")
            return client.receive(inbox)[1]

        eventually(store_a_result, "the leaf's link")
        client.publish("rollq.job.spec.j", b"1")
        client.publish("$JS.hub.API.STREAM.DELETE.rollq_JOBS", b"", "rollq.inbox.worker.y")
        assert json.loads(store_a_result())["stream"] == "rollq_RESULTS"
        assert admin.stream_sizes()["rollq_JOBS"] == (0, 0)
        assert streams_changed_by_replies(broker, client) == []


@needs_current_server
def test_a_site_that_allows_only_port_443(cluster):
    head, site = network(cluster, 1)
    site.firewall(NOTHING_INBOUND + ONLY_443_OUTBOUND)
    addresses = ("--listen", f"{HEAD}:4333", "--websocket", "0.0.0.0:443")
    broker = OwnBroker(cluster, *addresses, under=head.under)
    cluster.learner(*broker.flags("learner"), under=head.under)
    direct = cluster.worker(*broker.flags("worker"), wait=False, under=site.under)
    start_leaf(cluster, "site", under=site.under)
    cluster.worker(*broker.flags("site-leaf/worker"), under=site.under)
    train = ("train", cluster.job(), *SHORT, *broker.flags("submitter"))
    cluster.start_rollq(*train, under=head.under).finish()
    direct.says("unreachable")
    assert "connected" not in direct.stderr
