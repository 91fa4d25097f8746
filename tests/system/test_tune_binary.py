"""examples/tune-binary does what its page says."""

import re
import shlex
import shutil

import pandas
from cluster import BIN, ROOT

EXAMPLE = ROOT / "examples/tune-binary"


def test_the_simulator_is_tuned_with_half_a_gpu_for_each_trial(cluster):
    shutil.copytree(EXAMPLE, cluster.folder, dirs_exist_ok=True)
    shutil.copy(BIN / "example_sim", cluster.folder / "sim")
    lines = re.findall(r"^rollq (.*)", (EXAMPLE / "README.md").read_text(), re.MULTILINE)
    once, tune = (shlex.split(line, comments=True) for line in lines)
    assert cluster.rollq(*once).stdout == "100 pulls an iteration on GPU '0'\n"

    result = cluster.ask(*tune)
    table = pandas.read_csv(cluster.folder / "runs/sim/results.csv")
    assert len(table) == 40
    assert set(table["status"]) == {"done", "pruned"}
    assert set(table["iterations"][table["status"] == "done"]) == {9}
    assert table["device"].nunique() > 1
    for trial in result["trials"]:
        if trial["status"] == "done":
            said = (cluster.folder / "runs/sim" / trial["folder"] / "stdout.txt").read_text()
            assert said == f"2000 pulls an iteration on GPU '{trial['device']}'\n"
    # Only the best arm, which pays 6, pays more than 5.
    assert result["best"]["value"] > 5.8
