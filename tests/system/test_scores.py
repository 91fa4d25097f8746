"""A trial is scored by what its program reported, however that was written."""

import subprocess
import sys

import pytest
from cluster import CARTPOLE, rows, sets
from commands import PYTHON, script, shell
from studies import study

IN_TURN = sets(study__concurrency=1, study__trials=2)

# It never flushes and never ends, so only a pruner that hears it can end the study.
UNFLUSHED = r"""
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int main(int count, char** words) {
  for (int report = 0; report < 3; ++report) printf("score %d\n", -atoi(words[count - 1]));
  pause();
}
"""

TENSORBOARD = """
import sys
from tensorboardX import SummaryWriter
for folder, values in zip(sys.argv[2::2], sys.argv[3::2]):
    with SummaryWriter(f"{sys.argv[1]}/{folder}") as writer:
        for step, value in enumerate(values.split(",")):
            writer.add_scalar("m", float(value), step)
"""


def results(tuned):
    return [(trial["status"], trial["value"], trial["iterations"]) for trial in tuned["trials"]]


def of_tensorboard(cluster, *words, status=0, **settings):
    script(cluster, "write.py", TENSORBOARD)
    command = [sys.executable, str(cluster.folder / "write.py"), "{dir}", *words]
    flags = sets(study__trials=1, trial__command=command, **settings)
    return cluster.ask("tune", study(cluster), *flags, status=status)


@pytest.mark.parametrize(
    ("report", "blank"),
    [("report", "null"), ("report", "NaN"), ("echo m", "None"), ("echo m", "-nan")],
)
def test_the_best_trial_is_not_pruned_for_having_no_score_yet(cluster, report, blank):
    blanks = f"[ $trial = 0 ] || for i in 1 2 3; do {report} {blank}; done"
    file = study(cluster, f"{blanks}; {report} $trial; {report} $trial", "[asha]\nmax_t = 2")
    tuned = cluster.ask("tune", file, *IN_TURN, *sets(trial__pattern=r"m (\S+)"))
    assert results(tuned) == [("done", 0, 2), ("done", 1, 2)]


def test_nan_before_the_first_number_in_an_event_file_is_no_report(cluster):
    tuned = of_tensorboard(cluster, ".", "nan,nan,1,3", study__score="mean")
    assert results(tuned) == [("done", 2, 2)]


def test_updates_before_the_first_episode_are_no_reports_and_best_toml_stops_at_max_t(cluster):
    cluster.job(CARTPOLE)
    text = """
        study = { trials = 1 }
        asha.max_t = 2
        trial.job = "job.toml"
        trial.set = { rollout.steps = 2, rollout.lag = 0, stop.updates = 99 }
    """
    (trial,) = cluster.ask("tune", cluster.job(text, "study.toml"), "--out", "out")["trials"]
    returns = [row["return_mean"] for row in rows(cluster.folder / "out/trials/0000")]
    blanks = returns.count(None)
    assert blanks > 2
    assert (trial["value"], trial["iterations"]) == (returns[blanks + 1], 2)
    again = cluster.ask("train", "out/best.toml")
    assert (again["return_mean"], again["updates"]) == (trial["value"], blanks + 2)


def test_a_job_that_is_scored_by_evaluations_keeps_the_weights_that_were_scored(cluster):
    cluster.job(CARTPOLE + "[evaluation]\nevery = 3\nepisodes = 5")
    text = 'study = { trials = 1, metric = "evaluation/return_mean" }\nasha.max_t = 2\n'
    file = cluster.job(text + 'trial.job = "job.toml"', "study.toml")
    (trial,) = cluster.ask("tune", file, "--out", "out")["trials"]
    evaluated = cluster.ask("eval", "out/trials/0000")
    assert (evaluated["updates"], evaluated["return_mean"]) == (6, trial["value"])


@pytest.mark.parametrize(
    "write",
    [
        """echo '{"m":' $1 '}' > $ROLLQ_METRICS""",
        """printf '{\\n  "m": %s\\n}' $1 > new; mv new $ROLLQ_METRICS""",
    ],
    ids=["truncated", "renamed"],
)
def test_a_metrics_file_that_is_written_anew_is_read_anew(cluster, write):
    heard = 'until grep -qs "value.:$1" $marks/out/trials/0000/metrics.jsonl; do sleep 0.02; done'
    file = study(cluster, f"anew() {{ {write}; {heard}; }}; anew 0.1; anew 0.9; anew 0.5")
    tuned = cluster.ask("tune", file, *sets(study__trials=1), "--out", "out")
    assert results(tuned) == [("done", 0.5, 3)]


def test_a_c_program_that_never_flushes_is_pruned_while_it_runs(cluster):
    source = script(cluster, "sim.c", UNFLUSHED)
    subprocess.run(["cc", source, "-o", cluster.folder / "sim"], check=True)
    flags = sets(trial__command='["./sim", "{x}", "{trial}"]', trial__pattern=r"score (\S+)")
    tuned = cluster.ask("tune", study(cluster, more="[asha]\nmax_t = 2"), *IN_TURN, *flags)
    assert results(tuned) == [("done", 0, 2), ("pruned", -1, 1)]


def test_output_is_a_terminal_only_where_it_is_watched(cluster):
    which = shell("[ -t 1 ] && echo terminal $TERM $PAGER; [ -t 0 ] || [ -t 2 ] || echo rest")
    assert cluster.rollq("run", *which).stdout == "rest\n"
    for flag in ("--pattern=x", "--stall-limit=1h"):
        assert cluster.rollq("run", flag, *which).stdout == "terminal dumb cat\nrest\n"


def test_the_terminal_passes_every_byte_up_to_the_last(cluster):
    program = "import os, sys; sys.stdout.buffer.write(bytes(range(256)) * 4000); os._exit(0)"
    cluster.rollq("run", "--pattern", "never", "--out", "out", "--", *PYTHON, program)
    assert (cluster.folder / "out/_rollq/stdout.txt").read_bytes() == bytes(range(256)) * 4000


@pytest.mark.parametrize(
    ("last", "words"),
    [
        ("echo m 1,024.5", "'1,024.5'"),
        ("echo 'm tensor(0.9)'", "'tensor(0.9)'"),
        ("echo m \u22127", "'\u22127'"),
        ("""echo '{"m": [7]}' >> $ROLLQ_METRICS""", "m is [7]"),
        ("""echo "{'m': 1024.5}" >> $ROLLQ_METRICS""", "{'m': 1024.5}"),
    ],
)
def test_a_trial_whose_report_cannot_be_read_does_not_keep_an_earlier_score(cluster, last, words):
    file = study(cluster, f"echo m 999.5, and more; echo m is saved; [ $trial = 0 ] || {last}")
    tuned = cluster.ask("tune", file, *IN_TURN, *sets(trial__pattern=r"m (\S+)"))
    assert [result[:2] for result in results(tuned)] == [("done", 999.5), ("failed", None)]
    assert words in tuned["trials"][1]["error"]


def test_a_tag_of_two_folders_scores_no_trial_until_one_is_named(cluster):
    both = ("train", "1", "validation", "2")
    error = of_tensorboard(cluster, *both, status=1)["error"]
    assert "as in 'train/m' or 'validation/m'" in error
    assert of_tensorboard(cluster, *both, study__metric="validation/m")["best"]["value"] == 2
