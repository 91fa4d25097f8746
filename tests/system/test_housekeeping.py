"""What leaves the broker, when, and what never does."""

import json
import random
import secrets
import signal

import wire
from cluster import sets
from nats_client import NatsClient
from programs import eventually


def subjects(cluster, stream):
    with NatsClient(cluster.port) as client:
        info = json.loads(client.api(f"STREAM.INFO.rollq_{stream}", {"subjects_filter": ">"}))
    return set(info["state"].get("subjects", {}))


def owners(cluster):
    """The ids under which the broker holds parts of blobs."""
    parts = subjects(cluster, "BLOBS") | subjects(cluster, "FILES")
    return {name.split(".")[2] for name in parts if ".swept." not in name}


def send_file(cluster, name, size):
    """A command that succeeds only if its file arrives whole."""
    (cluster.folder / name).write_bytes(random.randbytes(size))
    flags = ("--file", name, "--detach", "--json")
    return cluster.start_rollq("run", *flags, "--", "cmp", name, cluster.folder / name)


def test_clean_frees_a_broker_of_a_stopped_upload_which_starts_over_if_it_wakes(cluster):
    (cluster.folder / "small.conf").write_text("jetstream { max_file_store: 2MB }")
    broker = cluster.broker("-c", "small.conf")
    queued = send_file(cluster, "small", 300_000).finish().json["job"]
    stuck = send_file(cluster, "large", 3_000_000)
    stuck.says("waiting: .*free disk space")
    stuck.send(signal.SIGSTOP)
    (job,) = owners(cluster) - {queued}

    assert eventually(lambda: cluster.ask("clean")["abandoned"], "its last parts") == [job]
    assert owners(cluster) == {queued}

    broker.send(signal.SIGINT)
    broker.finish(None)
    cluster.broker()
    stuck.send(signal.SIGCONT)
    stuck.says("its files were removed; sending them again")
    assert stuck.finish().json == {"job": job}
    cluster.worker("--exec", "always")
    assert [cluster.ask("wait", each)["status"] for each in (queued, job)] == ["done", "done"]
    assert not any(".swept." in name for name in subjects(cluster, "BLOBS"))


def test_a_learner_removes_only_what_nothing_needs(cluster):
    cluster.broker()
    learner = cluster.learner("--keep", "1s")
    cluster.worker()
    with NatsClient(cluster.port) as client:
        client.request("rollq.blob.dead.hash.0", b"part")
        client.request("rollq.job.fetched.stray", b"1")
        short = ("train", cluster.job(), *sets(stop__updates=1))
        unfetched = cluster.ask(*short, "--detach")["job"]
        cluster.rollq("wait", unfetched)
        fetched = cluster.ask(*short)["job"]
        client.request("rollq.blob.moving.hash.0", b"part")
        client.request("rollq.blob.later.hash.0", b"part")

        def upload_until_the_later_one_is_gone():
            client.request(f"rollq.blob.moving.{secrets.token_hex()}.0", b"part")
            return "left of later" in learner.stderr

        eventually(upload_until_the_later_one_is_gone, "a sweep")
        assert "left of moving" not in learner.stderr

    def ids():
        return {name.rpartition(".")[2] for name in subjects(cluster, "JOBS")}

    eventually(lambda: ids() == {unfetched}, f"{fetched} to leave")
    assert owners(cluster) - {"moving"} == {unfetched}
    assert cluster.ask("fetch", unfetched)["checkpoints"] == [1]


def test_clean_refuses_a_trial_that_its_study_still_needs(cluster):
    cluster.broker()
    text = '[study]\nmetric = "return_mean"\ntrials = 1\n[space]\nseed = { int = [1, 9] }\n'
    study = cluster.job(f'{text}[trial]\njob = "{cluster.job()}"\n', "study.toml")
    tune = cluster.start_rollq("tune", study)
    job = tune.says(r"(study-\w+) .*is submitted")[1]
    trial = job.replace("study", "trial") + "-0"
    eventually(lambda: len(cluster.ask("status")["jobs"]) == 2, "its trial")
    tune.kill()
    cluster.rollq("cancel", trial)
    assert f"rollq cancel {job}" in cluster.ask("clean", trial, status=2)["error"]


def test_reports_without_a_job_are_swept(cluster):
    cluster.broker()
    cluster.rollq("status")
    with NatsClient(cluster.port) as client:
        client.request("rollq.report.gone.0", b"entry")
    assert cluster.ask("clean")["abandoned"] == ["gone"]
    assert subjects(cluster, "REPORTS") == set()


def test_a_job_does_not_wait_for_old_ones_to_be_removed(cluster):
    cluster.broker()
    cluster.worker()
    cluster.rollq("status")
    old = wire.encode("job", kind="command")
    with NatsClient(cluster.port) as client:
        for number in range(300):
            client.publish(f"rollq.job.spec.old{number}", old)
            client.request(f"rollq.job.fetched.old{number}", b"1")
    # Each removal then takes several round trips of this, and all of them over ten seconds.
    cluster.learner("--keep", "1s", "--server", cluster.relay(round_trip=0.004).url)

    def left():
        return sum(".spec.old" in subject for subject in subjects(cluster, "JOBS"))

    eventually(lambda: left() < 300, "the first removal")
    cluster.rollq("train", cluster.job(), *sets(stop__updates=1))
    assert left() > 0
