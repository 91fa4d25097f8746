"""A JetStream cluster of three, and profiles with several addresses."""

import json
import random

import pytest
from cluster import NATS_SERVER, free_port, needs_current_server
from faults import finished, has_checkpoint, start_job
from nats_client import NatsClient
from programs import eventually


class Nodes:
    def __init__(self, cluster):
        self.ports = {name: free_port() for name in "abc"}
        routes = {name: f"nats://127.0.0.1:{free_port()}" for name in self.ports}
        self.servers = {
            name: cluster.start(
                *(NATS_SERVER, "-a", "127.0.0.1", "-p", port, "--name", name),
                *("-js", "-sd", cluster.folder / name, "--cluster_name", "three"),
                *("--cluster", routes[name], "--routes", ",".join(routes.values())),
            )
            for name, port in self.ports.items()
        }
        for server in self.servers.values():
            server.says("JetStream cluster (new )?metadata leader")
        cluster.env["ROLLQ_SERVER"] = ",".join(f"127.0.0.1:{port}" for port in self.ports.values())

    def stream(self, name):
        with NatsClient(self.ports["a"]) as client:
            return json.loads(client.api(f"STREAM.INFO.rollq_{name}"))

    def kill_leader_of(self, name):
        self.servers[self.stream(name)["cluster"]["leader"]].kill()


@needs_current_server
@pytest.mark.long
@pytest.mark.parametrize("stream", ["TASKS", "RESULTS", "JOBS", "BLOBS"])
def test_a_job_outlives_the_node_that_leads_a_stream(cluster, undisturbed, stream):
    nodes = Nodes(cluster)
    cluster.learner()
    cluster.worker()
    cluster.worker()
    train = start_job(cluster)
    eventually(lambda: has_checkpoint(cluster), "a first checkpoint")
    assert nodes.stream(stream)["config"]["num_replicas"] == 3
    nodes.kill_leader_of(stream)
    assert train.process.poll() is None
    assert finished(cluster, train) == undisturbed


@needs_current_server
def test_a_command_outlives_a_node_and_runs_once(cluster):
    nodes = Nodes(cluster)
    cluster.env["ROLLQ_LEASE"] = "10s"
    cluster.worker("--exec", "always")
    gate, starts = cluster.folder / "gate", cluster.folder / "starts"
    script = f"echo >> {starts}; echo up; until [ -e {gate} ]; do sleep 0.05; done; echo done"
    run = cluster.start_rollq("run", "--", "sh", "-c", script)
    eventually(lambda: run.stdout == "up\n", "its first line")
    nodes.kill_leader_of("REPORTS")
    gate.touch()
    assert run.finish().stdout == "up\ndone\n"
    assert starts.read_text() == "\n"


def test_several_addresses_read_through_the_leader(cluster):
    """One server stands in for a cluster, once it has made streams of one replica."""
    cluster.broker()
    cluster.learner()
    cluster.env["ROLLQ_SERVER"] = f"127.0.0.1:{free_port()}, {cluster.url}"
    cluster.worker("--exec", "always")
    cluster.use_broker()
    # Sizes that leave base64 each of its paddings, the first in several parts.
    sizes = [600_000, 300_001, 300_002]
    for size in sizes:
        (cluster.folder / f"f{size}").write_bytes(random.Random(size).randbytes(size))
    files = [word for size in sizes for word in ("--file", f"f{size}")]
    with NatsClient(cluster.port) as client:
        reads = client.subscribe("$JS.API.STREAM.MSG.GET.rollq_FILES")
        said = cluster.rollq("run", *files, "--", "sh", "-c", "cat f* | wc -c").stdout
        assert int(said) == sum(sizes)
        assert client.receive(reads)
