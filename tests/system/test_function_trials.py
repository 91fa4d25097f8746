"""client.tune(study, trial=function), from a script, on a worker whose Python has no packages."""

import json
import sys
import textwrap
import venv

import numpy as np
import pytest
import rollq
from cluster import BIN, ROOT


@pytest.fixture
def script(cluster):
    """Runs the code as a script in a folder of its own, and returns what it prints as JSON."""
    venv.create(cluster.folder / "bare", symlinks=True)
    cluster.broker()
    cluster.learner()
    cluster.worker("--exec", "always", env={"PATH": str(cluster.folder / "bare/bin")})
    (cluster.folder / "code").mkdir()
    (cluster.folder / "code/neighbour.py").write_text("def twice(x):\n    return 2 * x\n")

    def run(code):
        start = "import json, rollq\nclient = rollq.Client()\n"
        (cluster.folder / "code/script.py").write_text(start + textwrap.dedent(code))
        env = {"PYTHONPATH": str(ROOT / "python"), "ROLLQ_BIN": str(BIN)}
        return cluster.start(sys.executable, "code/script.py", env=env).finish().json

    return run


def test_parameters_arrive_as_they_were_written_and_a_failure_shows_its_line(cluster, script):
    (cluster.folder / "data.txt").write_text("100")
    trials = script(
        """
        import math
        from neighbour import twice

        class Slow: pass

        def trial(params, seed):
            net, others = params.pop("net"), [Slow, None, math.inf, "1", 1]
            assert net == {"layers": [8, 8], "kind": {"name": "é {x}", "on": True}}
            assert list(params) == ["a.b", "other"]
            assert params["other"] != 1, "the last fails"
            return int(open("data.txt").read()) * seed + twice(others.index(params["other"]))

        kind = {"choice": [{"name": "é {x}", "on": True}]}
        space = {
            "net": {"layers": {"choice": [[8, 8]]}, "kind": kind},
            "a.b": {"int": [1, 1]},
            "other": {"choice": [Slow, None, math.inf, "1", 1]},
        }
        study = {"study": {"search": "grid", "seed": 3}, "space": space}
        job = client.tune(study, trial=trial, set={"trial.files": ["data.txt"]}, out="study")
        job.wait()
        print(json.dumps(job.rows()))
        """
    )
    assert [trial["value"] for trial in trials] == [300, 302, 304, 306, None]
    assert [trial["params.other"] for trial in trials] == ["<Slow>", "<None>", "<inf>", "1", 1]
    assert "AssertionError: the last fails" in trials[-1]["error"]
    said = (cluster.folder / "study" / trials[-1]["folder"] / "stderr.txt").read_text()
    assert said.count("File") == 1
    assert 'script.py", line 13, in trial\n    assert params["other"] != 1' in said
    again = cluster.start("study/best.sh", "--json", env={"PATH": f"{BIN}:/usr/bin:/bin"})
    assert again.finish().json["metrics"] == {"score": 306}


def test_a_trial_that_reports_is_pruned_cleans_up_and_its_study_resumes(cluster, script):
    (cluster.folder / "studies").mkdir()
    (cluster.folder / "studies/study.toml").write_text(
        """
        study = { metric = "loss", mode = "min", search = "grid", trials = 2, concurrency = 1 }
        asha = { grace = 2, reduction = 2 }
        space = { x = { choice = [1, 5, 0] } }
        """
    )
    code = """
        import os, signal
        from rollq import report

        def trial(params):
            try:
                for step in (1, 2):
                    report(loss=params["x"] + %d, step=step)
                if params["x"] == 5:
                    signal.pause()
                rollq.report(loss=params["x"] + %d)
            finally:
                open(os.environ["ROLLQ_DIR"] + "/cleaned", "w").close()

        job = client.tune("studies/study.toml", trial=trial, out="study", %s)
        job.wait()
        print(json.dumps(job.rows()))
        """
    trials = script(code % (0, 0, ""))
    assert [(trial["status"], trial["value"]) for trial in trials] == [("done", 1), ("pruned", 5)]
    assert (cluster.folder / "study" / trials[1]["folder"] / "files/cleaned").exists()
    more = script(code % (-1, -2, "resume=True, set={'study.trials': 3}"))
    assert [trial["value"] for trial in more] == [1, 5, -2]


def test_a_report_takes_numbers_and_a_study_one_kind_of_trial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ROLLQ_METRICS", "metrics")
    rollq.report(step=np.int64(2), loss=np.float32(0.5), test={"wins": np.array([3])})
    written = json.loads((tmp_path / "metrics").read_text())
    assert written == {"step": 2, "loss": 0.5, "test": {"wins": 3}}
    for wrong in ("0.5", [1], np.zeros(2)):
        with pytest.raises(TypeError, match="the metric loss is"):
            rollq.report(loss=wrong)
    with pytest.raises(rollq.InputError, match="one of trial=function"):
        rollq.Client().tune({"trial": {"command": ["true"]}}, trial=abs)
    with pytest.raises(rollq.InputError, match="a function of `params`"):
        rollq.Client().tune({}, trial=lambda lr, width: 0)
