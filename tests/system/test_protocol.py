"""What docs/protocol.md promises to another NATS client, and what happens to bad messages."""

import json
import random
import re
import resource

import psutil
import pytest
import wire
from cluster import CARTPOLE, ROOT, SLEEP, sets
from faults import finished, queue_of_running_job, start_job
from nats_client import NatsClient
from programs import eventually
from wire import chunk


def test_another_client_publishes_a_job_and_reads_its_status(cluster):
    cluster.services()
    with NatsClient(cluster.port) as client:
        notices = client.subscribe("rollq.notice.job.mine")
        job = wire.encode("job", id="mine", kind="train", settings=CARTPOLE)
        assert json.loads(client.request("rollq.job.spec.mine", job))["stream"] == "rollq_JOBS"
        status = {"state": "queued"}
        while status["state"] != "done":
            client.receive(notices)
            with NatsClient(cluster.port) as reader:
                last = {"last_by_subj": "rollq.job.status.mine"}
                status = wire.decode("job_status", reader.api("DIRECT.GET.rollq_JOBS", last))
    assert status["weights_hash"] == cluster.ask("train", cluster.job())["weights_hash"]
    assert cluster.ask("fetch", "mine")["updates"] == 20


def test_the_longest_id_works_and_can_be_used_again_once_removed(cluster):
    cluster.services()
    name = "x" * 36
    with NatsClient(cluster.port) as client:
        for updates in (20, 3):
            settings = CARTPOLE.replace("updates = 20", f"updates = {updates}\n[evaluation]")
            job = wire.encode("job", kind="train", settings=settings)
            client.request(f"rollq.job.spec.{name}", job)
            assert cluster.ask("wait", name)["updates"] == updates
            cluster.rollq("clean", name)


def test_a_learner_sees_new_jobs_after_their_stream_is_deleted(cluster):
    cluster.services()
    cluster.rollq("train", cluster.job())
    with NatsClient(cluster.port) as client:
        assert json.loads(client.api("STREAM.DELETE.rollq_JOBS"))["success"]
    assert cluster.ask("train", cluster.job())["status"] == "done"


def test_the_manual_lists_every_stream_and_schema(cluster):
    cluster.services(workers=0)
    manual = (ROOT / "docs/protocol.md").read_text()
    with NatsClient(cluster.port) as client:
        assert set(re.findall(r"rollq_[A-Z]+", manual)) == client.stream_sizes().keys()
    for schema in (ROOT / "schema").glob("*.fbs"):
        assert schema.name in manual
        for identifier in re.findall(r'file_identifier "(\w+)"', schema.read_text()):
            assert identifier in manual


def test_a_finished_job_leaves_only_its_results_and_clean_takes_those(cluster):
    cluster.services(workers=2)
    large = sets(model__hidden=[256, 256], evaluation__every=5, checkpoint__every=2)
    cluster.rollq("train", cluster.job(), *large)
    with NatsClient(cluster.port) as client:
        used = {name for name, size in client.stream_sizes().items() if size != (0, 0)}
        # A result that was on its way as the job ended expires later.
        assert used - {"rollq_RESULTS"} == {"rollq_JOBS", "rollq_EVENTS", "rollq_BLOBS"}
        cluster.rollq("clean")
        used = {name for name, size in client.stream_sizes().items() if size != (0, 0)}
        assert used <= {"rollq_RESULTS"}


def test_checkpoints_that_are_gone_no_longer_count_against_the_brokers_limit(cluster):
    cluster.services()
    often = sets(model__hidden=[256, 256], checkpoint__every=2, checkpoint__keep=1)
    cluster.rollq("train", cluster.job(SLEEP), "--out", "run", *often)
    (kept,) = (cluster.folder / "run/checkpoints").iterdir()
    with NatsClient(cluster.port) as client:

        def counted():
            return json.loads(client.api("INFO"))["storage"] / kept.stat().st_size

        eventually(lambda: 1 <= counted() < 1.1, "one checkpoint's worth")
        cluster.rollq("clean")
        eventually(lambda: counted() < 0.1, "next to nothing")


def test_bad_jobs_are_refused_by_name_and_good_ones_still_run(cluster):
    _, learner, _ = cluster.services()
    with NatsClient(cluster.port) as client:
        for name, message in {
            "noise": b"not a FlatBuffer at all",
            "newer": wire.encode("job", format_version=2, kind="train", settings=CARTPOLE),
            "typo": wire.encode("job", kind="train", settings=CARTPOLE + "step = 1"),
            "deep": wire.encode("job", kind="train", settings="a = " + "[" * 100_000),
            "x" * 37: wire.encode("job", kind="train", settings=CARTPOLE),
            "kind": wire.encode("job", kind="dance"),
        }.items():
            client.request(f"rollq.job.spec.{name}", message)
    assert "stop.step" in cluster.ask("wait", "typo", status=2)["error"]
    assert "nest" in cluster.ask("wait", "deep", status=2)["error"]
    assert "at most 36" in cluster.ask("wait", "x" * 37, status=2)["error"]
    assert "dance" in cluster.ask("wait", "kind", status=2)["error"]
    assert "not a rollq job" in cluster.ask("status", "noise")["waiting"]
    assert "upgrade rollq" in cluster.ask("status", "newer")["waiting"]
    assert cluster.ask("train", cluster.job())["status"] == "done"
    learner.says("leaving noise alone")


def test_damaged_messages_are_refused_by_name_and_change_nothing(cluster, undisturbed):
    _, learner, (worker,) = cluster.services()
    train = start_job(cluster)
    with NatsClient(cluster.port) as client:
        queue = queue_of_running_job(client, "rollouts")
        token = queue.rpartition("_")[0]
        (child,) = learner.descendants()
        for process in (child, psutil.Process(worker.pid)):
            cap = process.memory_info().vms + (1 << 30)
            process.rlimit(resource.RLIMIT_AS, (cap, cap))

        task = wire.encode("task", job="x", kind="rollout", results="a.>")
        results = f"rollq.result.{token}"
        for subject, message, program, words in [
            (f"rollq.task.cpu.{queue}", task[:40], worker, "damaged task: its 40 bytes"),
            (f"rollq.task.cpu.{queue}", task, worker, "damaged task: its job, kind and results"),
            ("rollq.notice.queue", task, worker, "expected a rollq queue listing, found a task"),
            (results, b"x" * 100, train, "not a rollq chunk"),
            (results, chunk(b"x", size=1 << 40), train, "over the limit of 2 GiB"),
            (results, chunk(b"xx", offset=-1), train, "damaged chunk"),
            (results, chunk(task), train, "expected a rollq result, found a task"),
            (results, chunk(wire.encode("result", worker="x" * 99)), train, "worker's id"),
            (f"rollq.started.{token}", b"", train, "damaged start notice"),
            (f"rollq.event.{token.split('_')[0]}", task, train, "expected a rollq job event"),
        ]:
            client.publish(subject, message)
            program.says(f"refused.*{words}")

        # Nearly 2 GiB each, if room were made for what they claim.
        for number in range(8):
            client.publish(results, chunk(b"x", size=(1 << 31) - 1, transfer=f"huge{number}"))
        noise = random.Random(1)
        for subject in (results, f"rollq.task.cpu.{queue}", "rollq.presence.worker.x"):
            for _ in range(50):
                client.publish(subject, task[:8] + noise.randbytes(noise.randrange(200)))
    assert finished(cluster, train) == undisturbed
    assert train.json["epoch"] == 1
    assert worker.process.poll() is None


def test_a_policy_that_is_not_what_its_hash_says_is_refused(cluster):
    cluster.services(workers=0)
    large = sets(model__hidden=[512, 512], rollout__lag=0)
    train = cluster.start_rollq("train", cluster.job(SLEEP), "--json", *large)
    train.says("no worker of class cpu")
    with NatsClient(cluster.port) as client:
        info = client.api("STREAM.INFO.rollq_INPUTS", {"subjects_filter": "rollq.input.>"})
        part = min(json.loads(info)["state"]["subjects"])
        good = client.api("DIRECT.GET.rollq_INPUTS", {"last_by_subj": part})
        bad = good[:-1] + bytes([good[-1] ^ 1])
        assert "error" in json.loads(client.request(part, bad))
        client.api("STREAM.PURGE.rollq_INPUTS", {"filter": part})
        assert "error" not in json.loads(client.request(part, bad))
    cluster.worker()
    assert "does not have the hash" in train.finish(1).json["error"]


def test_a_broker_with_a_small_max_payload_carries_large_things(cluster):
    (cluster.folder / "small.conf").write_text("max_payload: 16KB")
    large = sets(rollout__envs=2048, rollout__steps=4, rollout__lanes=2, stop__updates=4)
    local = cluster.ask("train", cluster.job(), *large)
    cluster.broker("-c", "small.conf")
    cluster.learner()
    cluster.worker()
    assert cluster.ask("train", cluster.job(), *large)["weights_hash"] == local["weights_hash"]


def policies_received(cluster, width, workers=1, cpus=1, **keys):
    """For each worker, the bytes that reach it in an update of CartPole, counted in actors."""
    cluster.services(workers=0)
    links = [cluster.relay() for _ in range(workers)]
    for link in links:
        cluster.worker("--server", link.url, cpus=cpus)
    shape = sets(model__hidden=[width, width], **keys)
    updates = cluster.ask("train", cluster.job(), *shape)["updates"]
    policy = 4 * ((4 + 1) * width + (width + 1) * width + (width + 1) * 2)
    return [link.carried[1] / (policy * updates) for link in links]


@pytest.mark.parametrize(("width", "every"), [(200, 1), (200, 4), (400, 1)])
def test_a_policy_reaches_a_worker_once_for_each_version(cluster, width, every):
    """Two copies of the narrower one are few enough to travel inside tasks."""
    [copies] = policies_received(cluster, width, rollout__lanes=2, rollout__publish_every=every)
    assert 0.8 < copies * every < 1.25


@pytest.mark.parametrize(("workers", "width"), [(1, 100), (1, 300), (2, 300)])
def test_the_cores_of_a_worker_share_one_copy_of_a_policy(cluster, workers, width):
    """The narrower one travels inside tasks, which holds to one copy only for a lone worker."""
    copies = policies_received(cluster, width, workers, cpus=4, rollout__lanes=8)
    assert sum(copies) > 0.8
    assert max(copies) < 1.5


@pytest.mark.parametrize(("width", "is_carried"), [(200, True), (400, False)])
def test_only_a_small_policy_travels_inside_its_first_task(cluster, width, is_carried):
    cluster.services()
    with NatsClient(cluster.port) as client:
        published = client.subscribe("rollq.task.>")
        shape = sets(
            model__hidden=[width, width], rollout__lanes=2, rollout__lag=0, stop__updates=3
        )
        cluster.ask("train", cluster.job(), *shape)
        tasks = [client.receive(published)[1] for _ in range(4)]
    assert [len(task) > 4 * width * width for task in tasks] == [is_carried, False] * 2
