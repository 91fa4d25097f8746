"""A folder that `rollq broker` 0.1.0 made with nats-server 2.9.10 opens whole. It is kept in an
archive, since git keeps neither its modes nor its empty folders."""

import hashlib
import tomllib

from aftermath import checkpoints, result, through, updates
from cluster import ROOT
from joining import OwnBroker

FINISHED = "job-2a16c91f64"
FINISHED_WEIGHTS = "7643743b2d939df7d723fc2d4f73d9dbe05cb22a0a8c7abcb967d235a354214f"
INTERRUPTED = "job-2776f9106a"
QUEUED = "job-95468e2846"
ENDED_PROGRAM = "job-4f9c03d57a"
QUEUED_PROGRAM = "job-4058b588aa"
# It goes with that program, in three parts.
SHIPPED = (b"0123456789\n" * 60_000)[:600_000]
STUDY = "study-afa4e951b6"


def test_the_folder_keeps_its_credentials_jobs_checkpoints_and_programs(cluster):
    folder = cluster.folder
    cluster.start("tar", "-xzf", ROOT / "tests/system/stored/broker-1/head.tar.gz").finish()
    before = {path.stem: tomllib.loads(path.read_text()) for path in folder.glob("head/*.toml")}
    broker = OwnBroker(cluster)
    for name, profile in before.items():
        assert broker.profile(name) == profile | {"server": cluster.url}
    cluster.env["ROLLQ_PROFILE"] = str(broker.folder / "submitter.toml")
    assert {job["job"]: job["status"] for job in cluster.ask("status")["jobs"]} == {
        **dict.fromkeys([FINISHED, ENDED_PROGRAM], "done"),
        **dict.fromkeys([INTERRUPTED, QUEUED, QUEUED_PROGRAM, STUDY], "queued"),
    }

    cluster.rollq("fetch", FINISHED, "--out", "finished")
    assert result(folder / "finished")["weights_hash"] == FINISHED_WEIGHTS
    assert checkpoints(folder / "finished") == [2, 4]
    assert cluster.ask("eval", "finished", "--best")["return_mean"] == 7
    assert cluster.rollq("logs", ENDED_PROGRAM).stdout == "said before\n"
    cluster.rollq("fetch", ENDED_PROGRAM, "--out", "ended")
    assert [path.read_text() for path in (folder / "ended").rglob("left")] == ["kept\n"]

    cluster.learner(*broker.flags("learner"))
    cluster.worker(*broker.flags("ada"), cpus=4)
    for job, last in [(INTERRUPTED, 40), (QUEUED, 4)]:
        cluster.rollq("wait", job)
        cluster.rollq("fetch", job, "--out", job)
        assert updates(folder / job) == through(last)
    assert "at update 9" in (folder / INTERRUPTED / "log.txt").read_text()
    assert hashlib.sha256(SHIPPED).hexdigest() in cluster.rollq("logs", "-f", QUEUED_PROGRAM).stdout
    assert cluster.ask("wait", STUDY)["counts"]["done"] == 2
