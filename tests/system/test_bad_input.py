"""Bad input ends with status 2 and a remedy, before anything starts and without harm."""

import psutil
import pytest
from aftermath import ENDLESS, content, leftovers
from cluster import BIN, CARTPOLE, SLEEP


def refusal(cluster, *arguments, status=2, env=None):
    before = sorted(cluster.folder.rglob("*"))
    # A run that got as far as its broker would end with another status.
    env = {"ROLLQ_NATS_SERVER": "/nonexistent"} | (env or {})
    run = cluster.rollq(*arguments, "--json", status=status, env=env)
    assert run.json["error"] in run.stderr
    assert sorted(cluster.folder.rglob("*")) == before
    return run.stderr


@pytest.mark.parametrize("command", ["train", "check"])
@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("epochs = 2", "epocs = 2", ["job.toml:10:", "train.epocs", "'epochs'"]),
        ("envs = 8", 'envs = "eight"', ["job.toml:6:", "rollout.envs", "whole number"]),
        ("epochs = 2", "gamma = 1.5", ["job.toml:10:", "train.gamma", "0 to 1"]),
        ("CartPole-v1", "Cartpole-v2", ["job.toml:4:", "env.id", "mean 'CartPole-v"]),
        ("[train]", "[train", ["job.toml:9"]),
    ],
    ids=["key", "type", "range", "environment", "syntax"],
)
def test_a_bad_job_file_is_refused_with_its_place(cluster, command, right, wrong, words):
    said = refusal(cluster, command, cluster.job(CARTPOLE.replace(right, wrong)))
    for word in words:
        assert word in said


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--set", "seed"], "KEY=VALUE"),
        (["--set", "train.gama=0.9"], "did you mean 'gamma'"),
        (["--set", "model.init_from=nowhere"], "model.init_from: cannot read"),
        (["--detach"], "--server"),
        (["--resume"], "--out DIR"),
        (["--resume", "--out", "nowhere"], "holds no run"),
        (["--out", "job.toml"], "is a file"),
        (["--out", ""], "--out"),
        (["--server", ""], "--server"),
        (["--local", "--server", "nats://127.0.0.1:1"], "--local"),
        (["--wait-limit", "soon"], "--wait-limit"),
        (["--devices", "first"], "--devices"),
        (["--workers", "0"], "--workers"),
        (["--wrkers", "2"], "--wrkers"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_a_bad_flag_is_refused(cluster, flags, words):
    assert words in refusal(cluster, "train", cluster.job(), *flags)


def test_a_missing_file_a_mistyped_command_and_a_bad_variable_are_named(cluster):
    assert "cannot read nowhere.toml" in refusal(cluster, "train", "nowhere.toml")
    assert "cannot read nowhere" in refusal(cluster, "eval", "nowhere")
    assert "did you mean 'train'" in refusal(cluster, "trian", "job.toml")
    assert "ROLLQ_LEASE" in refusal(cluster, "train", cluster.job(), env={"ROLLQ_LEASE": "long"})
    assert "set TMPDIR" in refusal(cluster, "train", "job.toml", status=1, env={"TMPDIR": "none"})


def test_what_cannot_run_here_or_has_no_broker_ends_with_3(cluster):
    on_a_gpu = ("--set", "train.device=cuda", "--devices", "none")
    assert "0 GPUs" in refusal(cluster, "train", cluster.job(), *on_a_gpu, status=3)
    assert "no broker is configured" in refusal(cluster, "status", status=3)


@pytest.mark.parametrize(
    ("program", "flags"),
    [
        ("worker", ["--class", "a.b"]),
        ("worker", ["--cpus", "0"]),
        ("learner", ["--dir", "job.toml"]),
    ],
)
def test_a_service_refuses_a_bad_flag(cluster, program, flags):
    cluster.job()
    service = cluster.start(BIN / program, "--server", cluster.url, *flags).finish(2)
    assert flags[0] in service.stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_like_a_clean_one(cluster, encoding):
    clean = cluster.ask("check", cluster.job())["resolved"]
    text = CARTPOLE.replace("updates = 20", "updates = 2e1").replace("\n", "\r\n")
    (cluster.folder / "job.toml").write_bytes(text.encode(encoding))
    assert cluster.ask("check", "job.toml")["resolved"] == clean


def test_check_prints_a_job_file_that_checks_the_same(cluster):
    printed = cluster.rollq("check", cluster.job(), "--set", "seed=5").stdout
    assert "seed = 5" in printed
    assert cluster.rollq("check", cluster.job(printed, "printed.toml")).stdout == printed


def test_out_never_overwrites(cluster):
    job = cluster.job()
    cluster.rollq("train", job, "--out", "run")
    (cluster.folder / "notes").mkdir()
    (cluster.folder / "notes/plan.txt").write_text("mine")
    before = content(cluster.folder)
    assert "add --resume" in refusal(cluster, "train", job, "--out", "run")
    assert "add --resume" in refusal(cluster, "train", "run")
    assert "plan.txt" in refusal(cluster, "train", job, "--out", "notes")
    assert content(cluster.folder) == before
    assert leftovers(cluster) == []


def test_a_folder_has_one_writer_and_any_number_of_readers(cluster):
    flags = (*ENDLESS, "--set", "checkpoint.every=1", "--set", "checkpoint.keep=100")
    train = cluster.start_rollq("train", cluster.job(SLEEP), *flags, "--out", "run")
    train.says("(?s)steps/s.*steps/s")
    assert "another process" in cluster.ask("train", "run", "--resume", status=2)["error"]
    assert cluster.ask("eval", "run", "--episodes", 1)["updates"] > 0


def test_files_over_their_limit_are_refused_by_their_sizes_alone(cluster):
    (cluster.folder / "data").mkdir()
    for name, size in {"a": 60 << 20, "b": 60 << 20, "c": 3 << 30}.items():
        with (cluster.folder / "data" / name).open("w") as sparse:
            sparse.truncate(size)
    job = cluster.job('algorithm = "ppo"\nstop.updates = 1\nenv.gymnasium = "CartPole-v1"')
    for words, reason in {
        ("train", job, "--set", "env.files=['data']"): "over their limit",
        ("run", "--file", "data", "--", "true"): "over 2 GiB",
    }.items():
        command = cluster.start_rollq(*words)
        command.says(reason)
        # Until it is waited for, the system still has its counts.
        assert psutil.Process(command.pid).io_counters().read_chars < 10 << 20
        command.finish(2)
