"""`rollq collect` and `rollout.record`, and the algorithms that are shown at work with them."""

import json
import math
import os
import shutil
import signal
import sys
from collections import Counter
from statistics import NormalDist

import pytest
from aftermath import ENDLESS, content, through, updates
from benchmarks.peers import ISOLATED
from cluster import CARTPOLE, ROOT, SLEEP, rows, sets
from programs import eventually
from torchscript import save_module

IMPALA = CARTPOLE.replace('"ppo"', '"impala"')
A3C = CARTPOLE.replace('"ppo"', '"a3c"').replace("epochs = 2", "max_staleness = 2")
PYTHON = sets(env__python=sys.executable)
in_verify = pytest.mark.skipif("ROLLQ_RAY_PYTHON" not in os.environ, reason="see scripts/verify")


def lines_in(path):
    files = sorted(path.glob("*.json")) if path.is_dir() else [path]
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def column(lines, name):
    return [value for line in lines for value in line[name]]


def samples(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.json")}


def test_samples_outlast_a_full_backlog_a_take_over_and_a_resume(cluster):
    _, learner, _ = cluster.services()
    job = cluster.job(IMPALA)
    whole = cluster.ask("train", job, "--out", "whole", *sets(stop__updates=8, rollout__record="a"))
    expected = samples(cluster.folder / "a")
    assert sorted(expected) == [f"update-{update:08}.json" for update in through(8)]
    assert len(column(lines_in(cluster.folder / "a"), "rewards")) == whole["steps"]
    assert whole["reproducible"]

    refused = cluster.ask("train", job, "--out", "no", *sets(rollout__record="a"), status=2)
    assert "holds the samples of another run" in refused["error"]
    assert samples(cluster.folder / "a") == expected
    refused = cluster.ask("train", job, "--out", "no", *sets(rollout__record="no"), status=2)
    assert "a folder of its own" in refused["error"]
    assert not (cluster.folder / "no").exists()

    # A batch is about 9 kB, so the job comes to rest before its end.
    tight = sets(rollout__record="b", rollout__record_backlog=0.025, checkpoint__every=1)
    started = cluster.ask("train", job, "--out", "run", "--detach", *tight, *sets(stop__updates=6))
    name = started["job"]
    resting = cluster.status_when(
        name, lambda s: f"rollq fetch {name}" in (s["waiting"] or "") and s["checkpoints"], "a rest"
    )
    assert resting["updates"] < 6
    learner.kill()
    cluster.learner()
    eventually(lambda: cluster.ask("fetch", name, "--out", "run")["status"] == "done", "its end")
    assert sorted(samples(cluster.folder / "b")) == sorted(expected)[:6]
    # As on another machine, where the job's folder is not.
    moved = (cluster.folder / "b").rename(cluster.folder / "moved")
    assert "far/samples lacks some" in cluster.rollq("fetch", name, "--out", "far").stderr
    moved.rename(cluster.folder / "b")

    shutil.copytree(cluster.folder / "run", cluster.folder / "copy")
    assert "another run" in cluster.ask("train", "copy", "--resume", status=2)["error"]
    resumed = cluster.ask("train", "run", "--resume", *sets(stop__updates=8))
    assert resumed["weights_hash"] == whole["weights_hash"]
    assert samples(cluster.folder / "b") == expected


def test_what_an_interrupted_fetch_left_in_the_broker_is_removed_and_a_gap_is_named(cluster):
    cluster.services()
    flags = sets(rollout__record="kept", rollout__lag=0, stop__updates=4)
    name = cluster.ask("train", cluster.job(IMPALA), "--detach", *flags)["job"]
    cluster.rollq("wait", name)
    # Without a lag each batch is a chunk.
    (cluster.folder / "kept/.rollq-samples").write_text(f"{name} 3\n")
    assert "lacks the samples of updates 1 to 3" in cluster.rollq("fetch", name).stderr
    shutil.rmtree(cluster.folder / "kept")
    cluster.rollq("fetch", name, "--out", "far")
    assert "update-00000001.json" not in samples(cluster.folder / "far/samples")


def test_a3c_outlasts_a_worker_and_a_resume_and_records_each_step_once(cluster):
    _, _, (first,) = cluster.services()
    flags = (
        "--out",
        "run",
        "--json",
        *sets(rollout__record="kept", env__params__max_episode_steps=9),
    )
    slow = sets(rollout__record_backlog=0.02)
    train = cluster.start_rollq("train", cluster.job(A3C), *ENDLESS, *flags, *slow)
    name = train.says(r"(job-\w+) \(job\) is submitted")[1]
    cluster.status_when(name, lambda s: s["updates"], "an update")
    first.kill()
    alone = cluster.status_when(name, lambda s: s["workers"] == 0, "the worker's loss")["updates"]
    cluster.worker()
    cluster.status_when(name, lambda s: s["updates"] > alone + 8, "more than was under way")
    train.send(signal.SIGINT)
    stopped = train.finish(130).json
    last = stopped["updates"] + 10
    done = cluster.ask("train", "run", "--resume", *sets(stop__updates=last))

    assert not done["reproducible"]
    assert "order in which they arrive" in done["not_reproducible_because"]
    assert updates(cluster.folder / "run") == through(last)
    history = rows(cluster.folder / "run")
    assert max(row["staleness"] for row in history) <= 2
    assert done["steps"] == 64 * (last + sum(row["dropped"] for row in history))

    lines = lines_in(cluster.folder / "kept")
    assert len(column(lines, "rewards")) == done["steps"]
    # CartPole's position moves by its velocity, so each row says where its episode's next one is.
    positions = {}
    for episode, seen, following in zip(
        *(column(lines, name) for name in ("eps_id", "obs", "new_obs")), strict=True
    ):
        assert positions.get(episode, seen) == seen
        positions[episode] = following
    assert max(Counter(column(lines, "eps_id")).values()) == 9


def test_a_collection_is_the_same_on_any_workers_and_has_true_probabilities(cluster):
    cluster.ask("train", cluster.job(), "--out", "run", "--workers", 1, *sets(stop__updates=1))
    collect = ("collect", "run", "--episodes", 131, *sets(env__params__max_episode_steps=12))
    alone = cluster.ask(*collect, "--out", "alone.json", "--workers", 1)
    cluster.services(workers=2)
    cluster.ask(*collect, "--out", "fleet/")
    text = (cluster.folder / "alone.json").read_bytes()
    assert content(cluster.folder / "fleet") == {type(cluster.folder)("episodes.json"): text}

    lines = lines_in(cluster.folder / "alone.json")
    lengths = Counter(column(lines, "eps_id"))
    assert (sorted(lengths), max(lengths.values())) == (list(range(131)), 12)
    assert lengths.total() == alone["steps"] == pytest.approx(131 * alone["return_mean"])
    assert all(0.2 < chance < 0.8 for chance in column(lines, "action_prob"))

    cluster.ask(*collect, "--out", "greedy.json", "--greedy")
    assert set(column(lines_in(cluster.folder / "greedy.json"), "action_prob")) == {1}
    cluster.ask(*collect, "--out", "mixed.json", "--epsilon", 0.5)
    chances = column(lines_in(cluster.folder / "mixed.json"), "action_prob")
    counts = Counter(round(chance, 4) for chance in chances)
    assert set(counts) == {0.25, 0.75}
    assert counts[0.25] / len(chances) == pytest.approx(0.25, abs=0.05)

    for flags, cause in [
        (("--out", "alone.json"), "already exists"),
        (("--out", "new.json", "--epsilon", 2), "from 0 to 1"),
        (("--out", "new.json", *sets(train__lr=1)), "no effect on a collection"),
        (("--out", "new/log.json", *sets(env__id="Acrobot-v1")), "the policy has 4 inputs"),
    ]:
        assert cause in cluster.ask(*collect, *flags, status=2)["error"]
    assert (cluster.folder / "alone.json").read_bytes() == text
    assert not list(cluster.folder.glob("*new*")) + list(cluster.folder.glob(".*"))


def test_continuous_actions_are_logged_in_the_environment_s_units(cluster):
    job = cluster.job(IMPALA.replace("CartPole-v1", "Pendulum-v1"))
    still = sets(stop__updates=1, train__lr=0, model__log_std=-1, rollout__record="kept")
    cluster.ask("train", job, "--out", "run", "--workers", 1, *still)
    lines = lines_in(cluster.folder / "kept")
    names = ("obs", "actions", "drawn_actions", "rewards", "action_prob")
    for (cos, sin, speed), (torque,), (drawn,), reward, density in zip(
        *(column(lines, name) for name in names), strict=True
    ):
        cost = math.atan2(sin, cos) ** 2 + 0.1 * speed**2 + 0.001 * torque**2
        assert reward == pytest.approx(-cost, abs=1e-4)
        assert torque == pytest.approx(2 * min(max(drawn, -1), 1))
        # The first policy's mean is near 0.
        assert density == pytest.approx(NormalDist(0, 1 / math.e).pdf(drawn), rel=0.2)
    refused = cluster.ask("collect", "run", "--episodes", 1, "--out", "x", "--epsilon", 0, status=2)
    assert "needs one discrete action" in refused["error"]


def play_cards_with_a3c(cluster):
    short = sets(rollout__envs=2, rollout__steps=16, rollout__lanes=2, stop__updates=3)
    more = sets(policies__south__model__hidden=[8], evaluation__episodes=1, rollout__record="cards")
    job = ROOT / "examples/card-game/a3c.toml"
    return cluster.ask("train", job, "--out", "cards-run", "--workers", 1, *PYTHON, *short, *more)


def test_a3c_plays_the_card_game_and_keeps_the_trained_seat_s_samples(cluster):
    done = play_cards_with_a3c(cluster)
    assert done["evaluation_return"] is not None
    assert done["metrics"]["gradient_norm"] > 0
    lines = lines_in(cluster.folder / "cards")
    assert {line["type"] for line in lines} == {"MultiAgentBatch"}
    assert {name for line in lines for name in line["policy_batches"]} == {"south"}
    south = [line["policy_batches"]["south"] for line in lines]
    assert sum(column(south, "terminateds")) == done["metrics"]["episodes"]
    # Where only one move is legal, it was certain.
    assert max(column(south, "action_prob")) == pytest.approx(1)


@in_verify
@pytest.mark.parametrize(
    "keys",
    [
        {"model__memory": "lstm"},
        {"model__memory": "gru", "model__critic": "shared"},
        {"model__file": "net.pt"},
        {"env__gymnasium": "CartPole-v1", "env__python": sys.executable},
    ],
)
def test_a3c_and_collect_take_each_kind_of_model_and_pinned_lanes(cluster, keys):
    body = "return (torch.matmul(x, self.logits), torch.matmul(x, self.value))"
    save_module(cluster.folder / "net.pt", body, "Tuple[Tensor, Tensor]", logits=(4, 2), value=(4,))
    job = A3C.replace('id = "CartPole-v1"', "") if "env__gymnasium" in keys else A3C
    done = cluster.ask("train", cluster.job(job), "--out", "run", "--workers", 1, *sets(**keys))
    assert all(row["gradient_norm"] > 0 for row in rows(cluster.folder / "run"))
    assert done["metrics"].get("episodes_moved", 0) == 0
    cluster.ask("collect", "run", "--episodes", 4, "--out", "log", "--epsilon", 0.5, "--workers", 1)
    chances = column(lines_in(cluster.folder / "log"), "action_prob")
    assert {round(chance, 4) for chance in chances} == {0.25, 0.75}


@in_verify
def test_a_collection_outlasts_its_learner_and_its_worker(cluster):
    _, learner, (worker,) = cluster.services()
    cluster.ask("train", cluster.job(SLEEP), "--out", "run", *sets(stop__updates=1))
    collect = ("collect", "run", "--episodes", 100)
    cluster.ask(*collect, "--out", "calm.json", *sets(env__params__step_ms=0))
    # With no room in the broker, it gets no further than the command lets it.
    rough = cluster.start_rollq(
        *collect, "--out", "rough.json", *sets(rollout__record_backlog=0.001)
    )
    name = rough.says(r"(job-\w+) is submitted")[1]
    rough.send(signal.SIGSTOP)
    assert cluster.status_when(name, lambda s: s["updates"], "an episode")["updates"] < 100
    learner.kill()
    worker.kill()
    cluster.learner()
    cluster.worker()
    rough.send(signal.SIGCONT)
    rough.finish()
    assert (cluster.folder / "rough.json").read_text() == (cluster.folder / "calm.json").read_text()


READ_WITH_RLLIB = """
import json, sys
from ray.rllib.offline import JsonReader

found = {}
for path in sys.argv[1:]:
    batches = list(JsonReader(path).read_all_files())
    parts = [p for b in batches for p in getattr(b, "policy_batches", {"": b}).values()]
    found[path] = {
        "types": sorted({type(batch).__name__ for batch in batches}),
        "rows": sum(len(part) for part in parts),
        "rewards": sum(float(part["rewards"].sum()) for part in parts),
        "chances": sum(float(part["action_prob"].sum()) for part in parts),
        "shapes": sorted({part[name].shape[1:] for part in parts for name in ("obs", "new_obs")}),
        "episodes": len({int(e["eps_id"][0]) for part in parts for e in part.split_by_episode()}),
    }
    JsonReader(path).next()
print(json.dumps(found))
"""


@in_verify
def test_rllib_reads_what_is_collected_and_recorded(cluster):
    for name, env in (("pole", "CartPole-v1"), ("swing", "Pendulum-v1")):
        flags = sets(env__id=env, stop__updates=3, rollout__record=name)
        cluster.ask("train", cluster.job(), "--out", f"{name}-run", *flags)
    play_cards_with_a3c(cluster)
    paths = []
    for name in ("pole", "swing", "cards"):
        cluster.ask("collect", f"{name}-run", "--episodes", 5, "--out", f"{name}.json")
        paths += [name, f"{name}.json"]

    home = str(cluster.folder)
    reader = cluster.start(
        *(*ISOLATED, os.environ["ROLLQ_RAY_PYTHON"], "-c", READ_WITH_RLLIB, *paths),
        env={"RAY_USAGE_STATS_ENABLED": "0", "HOME": home, "CUDA_VISIBLE_DEVICES": ""},
    )
    found = json.loads(reader.finish().stdout.splitlines()[-1])
    print(found)
    for path in paths:
        lines = lines_in(cluster.folder / path)
        parts = [p for line in lines for p in line.get("policy_batches", {"": line}).values()]
        assert found[path] == {
            "types": ["MultiAgentBatch" if "cards" in path else "SampleBatch"],
            "rows": len(column(parts, "rewards")),
            "rewards": pytest.approx(sum(column(parts, "rewards"))),
            "chances": pytest.approx(sum(column(parts, "action_prob"))),
            "shapes": [[len(parts[0]["obs"][0])]],
            "episodes": len(set(column(parts, "eps_id"))),
        }
