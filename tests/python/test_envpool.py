"""How the host takes EnvPool's vectors, with a stand-in for that large package."""

import json

import pytest
from hosting import ROOT


@pytest.fixture
def started(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "python")
    from rollq_host import vector, wire

    def start(first_seed, name="make_gymnasium", **params):
        env = {
            "kind": wire.KINDS.index("gymnasium"),
            "id": f"{ROOT}/tests/python/envs/pools.py:{name}",
            "params": json.dumps(params),
        }
        seeds = [first_seed, first_seed + 1]
        group = vector.VectorGroup({"env": env, "seeds": seeds, "folders": ["", ""]}, lambda: None)
        group.open()
        group.describe(0)
        group.reset({"seeds": seeds})
        return group

    return start


def step(group):
    return group.step({"actions": bytes(8), "stepping": [1, 1], "seeds": [0, 0]})


@pytest.mark.parametrize("params", [{}, {"seed": 7}])
def test_pools_whose_episodes_all_begin_alike_follow_their_lanes_seeds(started, params):
    first, again, other = (bytes(step(started(n, **params))["observations"]) for n in (1, 1, 5))
    assert first == again != other


def test_a_pool_is_given_no_seed_that_it_would_warn_of(started, recwarn):
    started(1)
    assert not [warning for warning in recwarn if "seed" in str(warning.message)]


def test_the_numbers_of_a_pools_rows_are_no_metrics(started):
    group = started(1)
    step(group)
    reply = step(group)
    assert (reply["metric_names"], reply["metric_values"]) == (["elapsed_step"] * 2, [2, 2])


def test_a_pool_that_cannot_be_seeded_or_that_steps_only_some_is_refused(started):
    from rollq_host.faults import FatalError

    with pytest.raises(FatalError, match="give what makes it a parameter `seed`"):
        started(1, "make_without_seed")
    with pytest.raises(FatalError, match="remove batch_size"):
        started(1, batch_size=1)
