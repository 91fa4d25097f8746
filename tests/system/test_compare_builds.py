"""The comparison of two builds covers every algorithm, and sees a change."""

import re

import compare_builds
import pytest
from cluster import BIN, HAS_TORCH, ROOT


def test_it_has_a_job_for_every_algorithm():
    listed = re.findall(r"### For `(\w+)`", (ROOT / "docs/configuration.md").read_text())
    assert {job.split("-")[0] for job in compare_builds.JOBS} == set(listed)


@pytest.mark.skipif(not HAS_TORCH, reason="it trains on both back ends")
@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("", "ppo on torch: the same"),
        ("--set train.gamma=0.9", "weights_hash was"),
        (
            "--set model.hidden=[16,4]",
            "newly saved: algorithm/default: trainer.actor.2.bias f32[2]",
        ),
    ],
)
def test_it_tells_a_build_that_learns_or_saves_otherwise(tmp_path, capsys, change, said):
    other = tmp_path / "rollq"
    other.write_text(f'#!/bin/sh\nset -f\nexec {BIN}/rollq "$@" {change}\n')
    other.chmod(0o755)
    assert compare_builds.compare(BIN, tmp_path, ["ppo"], tmp_path) == (not change)
    assert said in capsys.readouterr().out
