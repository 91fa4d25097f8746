"""docs/commands.md lists the commands, flags, variables and JSON keys that there are."""

import re

from aftermath import ENDLESS
from cluster import BIN, ROOT, SLEEP
from programs import eventually

PAGE = (ROOT / "docs/commands.md").read_text()
NO_CLIENTS = {"check", "eval", "estimate", "export", "import", "act", "local", "report", "compare"}


def table(heading):
    """The rows of the table whose first column has that heading."""
    body = re.search(rf"^\| {heading} \|.*\n\|-.*\n((?:\|.*\n)+)", PAGE, re.MULTILINE)[1]
    return [line.strip("| ").split(" | ") for line in body.splitlines()]


def quoted(text):
    return set(re.findall(r"`([^`]+)`", text))


def keys_in(heading):
    return {key for row in table(heading) for key in quoted(row[0])}


def help_of(cluster, *command):
    return cluster.start(BIN / command[0], *command[1:], "--help").finish().stdout


def test_it_lists_every_command_and_flag(cluster):
    listed = help_of(cluster, "rollq").partition("Subcommands:")[2]
    commands = set(re.findall(r"^  (\w+)", listed, re.MULTILINE))
    assert commands == {usage.split()[1] for usage in keys_in("command")}

    for name in (commands - {"broker"}) | {"learner", "worker"}:
        text = help_of(cluster, "rollq", name) if name in commands else help_of(cluster, name)
        spellings = re.findall(r"^ +(-[-\w,]+)", text, re.MULTILINE)
        real = set(",".join(spellings).split(",")) - {"-h", "--help", "--version"}
        groups = {name, "clients"} if name in commands - NO_CLIENTS else {name}
        rows = [row for row in table("flag") if groups & set(row[1].split(", "))]
        assert real == {flag.split()[0] for row in rows for flag in quoted(row[0])}, name


def test_it_lists_every_variable_that_the_programs_read():
    folders = ("lib", "producer", "consumer", "learner")
    code = "".join(path.read_text() for name in folders for path in (ROOT / name).rglob("*.cpp"))
    read = set(re.findall(r'(?:getenv|environment_variable)\("(\w+)"', code))
    assert read - {"HOME", "PATH"} == keys_in("variable")


def test_it_lists_every_json_key(cluster):
    job_keys = keys_in("key of a job")
    stated = {
        command: quoted(keys)
        | (job_keys if "those of a job" in keys else set())
        | (keys_in("key of a program") if "those of a program" in keys else set())
        | (keys_in("key of a policy") if "those of a policy" in keys else set())
        for commands, keys in table("output of")
        for command in quoted(commands)
    }
    cluster.broker()
    cluster.learner()
    cluster.worker("--name", "only", "--exec", "always")
    found = {
        "train": cluster.ask("train", cluster.job()),
        "check": cluster.ask("check", "job.toml"),
    }
    job = found["train"]["job"]
    found |= {name: cluster.ask(name, job) for name in ("wait", "cancel", "fetch", "logs")}
    found["logs"] |= found["logs"]["log"][0]
    found["eval"] = cluster.ask("eval", found["train"]["out"])
    found["export"] = cluster.ask("export", found["train"]["out"], "--mlp", "policy.mlp")
    found["act"] = cluster.ask("act", found["train"]["out"])
    found |= {"metrics": cluster.ask("metrics", job), "submit": cluster.ask("submit")}
    local = cluster.start_rollq("local", "--json")
    local.says("started")
    local.process.terminate()
    found["local"] = local.finish().json
    found["status JOB"] = cluster.ask("status", job)
    found["status"] = cluster.ask("status")
    assert found["status"]["jobs"] == [found["status JOB"]]
    found["run"] = cluster.rollq("run", "--json", "--", "true").json
    found["collect"] = cluster.ask("collect", found["train"]["out"], "--episodes", 1, "--out", "x")
    hasty = ("--set", "estimate.max_rounds=1")
    found["estimate"] = cluster.ask("estimate", found["train"]["out"], "--data", "x", *hasty)
    found["clean"] = cluster.ask("clean")
    stuck = (*ENDLESS, "--set", "env.params.step_ms=60000", "--out", "stuck")
    found["train --detach"] = cluster.ask("train", cluster.job(SLEEP), *stuck, "--detach")
    found["workers"] = eventually(
        lambda: (fleet := cluster.ask("workers"))["workers"][0]["tasks"] and fleet, "a task"
    )
    found["drain"] = cluster.ask("drain", "only")
    assert {command: set(output) for command, output in found.items()} == stated

    worker, learner = found["workers"]["workers"][0], found["workers"]["learners"][0]
    assert set(worker) == set(learner) == keys_in("key of a host")
    meanings = dict(table("key of a job") + table("key of a host"))
    assert set(worker["tasks"][0]) == quoted(meanings["`tasks`"])
    assert set(found["train"]["time"]) == quoted(meanings["`time`"])


def test_each_help_has_examples_with_flags_that_it_lists(cluster):
    commands = [["rollq"], ["worker"], ["learner"]]
    for command in commands:
        text, _, examples = help_of(cluster, *command).partition("Examples:")
        names = re.findall(r"^  (\w+)", text.partition("Subcommands:")[2], re.MULTILINE)
        commands += [[*command, name] for name in names]
        assert examples.split()[: len(command)] == command
        flags = re.findall(r"--\w[-\w]*", re.sub(" -- .*", "", examples))
        assert set(flags) <= set(re.findall(r"--\w[-\w]*", text)), command
    assert ["rollq", "broker", "revoke"] in commands
