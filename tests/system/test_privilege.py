"""What a worker's password does not give: others' checkpoints, output and variables, or a say."""

import json

import wire
from commands import gated, open_gate
from joining import OwnBroker

SECRET = "hunter2-of-the-team"


def stored(admin, stream):
    state = json.loads(admin.api(f"STREAM.INFO.rollq_{stream}"))["state"]
    numbers = range(state["first_seq"], state["last_seq"] + 1)
    return [admin.api(f"DIRECT.GET.rollq_{stream}", {"seq": number}) for number in numbers]


def test_a_worker_reads_no_checkpoint_variable_or_output_and_cannot_report_for_another(cluster):
    broker = OwnBroker(cluster)
    broker.services()
    broker.train()
    program = gated(cluster, 'echo "$TOKEN"', "exit 3")
    run = cluster.start_rollq(
        "run", *broker.flags("submitter"), "--env", f"TOKEN={SECRET}", *program
    )
    job = run.says(r"(job-\w+) runs on")[1]
    run.says("ready")

    with broker.login("admin") as admin, broker.login("worker") as worker:
        streams = [name.removeprefix("rollq_") for name in admin.stream_sizes()]
        readable = {
            name for name in streams if worker.may_publish(f"$JS.API.DIRECT.GET.rollq_{name}")
        }
        assert readable == {"QUEUES", "INPUTS", "FILES", "REPORTS"}
        assert stored(admin, "BLOBS")
        on_disk = ("JOBS", "EVENTS", "BLOBS", "COMMANDS", "REPORTS")
        holders = [
            name for name in on_disk if any(SECRET.encode() in one for one in stored(admin, name))
        ]
        assert holders == ["COMMANDS"]

        done = wire.encode("report", kind="ended", last=True, attempt=1)
        answers = worker.subscribe("rollq.inbox.worker.mine")
        worker.publish(f"rollq.report.{job}.0", done, "rollq.inbox.worker.mine")
        assert "seq" in json.loads(worker.receive(answers)[1])
    run.says("not written with its command's secret")
    assert cluster.ask("status", job, *broker.flags("submitter"))["status"] == "running"
    open_gate(cluster)
    assert run.finish(3).stdout == f"{SECRET}\n"
