"""Outbound only: no program but the broker needs to be reached."""

import sys

from cluster import needs_current_server
from joining import SHORT, OwnBroker
from namespaces import HEAD, NOTHING_INBOUND, network

LISTEN = """
import signal, socket, sys
server = socket.create_server(("", 8000))
print("listening", file=sys.stderr)
signal.pause()
"""

DIAL = "import socket, sys; socket.create_connection((sys.argv[1], 8000), float(sys.argv[2]))"


@needs_current_server
def test_a_worker_and_a_learner_that_nothing_can_reach_train_over_tls(cluster):
    head, notebook, desktop = network(cluster, 2)
    for machine in (notebook, desktop):
        cluster.start(*machine.under, sys.executable, "-c", LISTEN).says("listening")
        dial = (*head.under, sys.executable, "-c", DIAL, machine.address)
        cluster.start(*dial, 30).finish()
        machine.firewall(NOTHING_INBOUND)
        assert "timed out" in cluster.start(*dial, 0.2).finish(1).stderr

    addresses = ("--listen", "0.0.0.0:4333", "--advertise", f"{HEAD}:4333")
    broker = OwnBroker(cluster, *addresses, under=head.under)
    assert broker.welcome["server"] == f"tls://{HEAD}:4333"
    worker = cluster.worker(*broker.flags("worker"), under=notebook.under)
    cluster.learner(*broker.flags("learner"), under=desktop.under)
    train = ("train", cluster.job(), *SHORT)
    far = cluster.start_rollq(*train, "--json", *broker.flags("submitter"), under=desktop.under)
    assert far.finish().json["weights_hash"] == cluster.ask(*train)["weights_hash"]
    assert "working for" in worker.stderr
