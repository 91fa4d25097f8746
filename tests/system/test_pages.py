"""No command in the manual is left out: each is run by a walkthrough, or listed and parsed."""

import os
import re
import shlex

import pytest
from cluster import BIN, ROOT
from pages import HARMLESS, NOT_RUN, PAGES, PYTHON_RUN_BY, blocks, commands, commands_to_run, parts


def our_calls(commands):
    """The words of each call of rollq, worker or learner, up to those of a user's program."""
    for part in (part for command in commands for part in parts(command)):
        program, *arguments = shlex.split(part.partition(" -- ")[0])
        name = "rollq" if program == "scripts/run" else os.path.basename(program)
        if name in {"rollq", "worker", "learner"}:
            yield [name, *arguments]


LISTED = [command for listed in NOT_RUN.values() for command in listed]


@pytest.mark.parametrize("page", PAGES)
def test_each_command_is_run_or_listed(page):
    for language, text in blocks(page):
        assert language in {"sh", "python", "toml", "text", "json", "yaml", "c"}, "write sh"
        assert language == "sh" or not re.match(r"(rollq|worker|learner|scripts/\S+)\s", text)
    assert 2 * len(blocks(page)) == len(re.findall("(?m)^ *```", (ROOT / page).read_text()))
    programs = {part.split()[0] for command in commands_to_run(page) for part in parts(command)}
    assert programs <= HARMLESS, "add it to HARMLESS, or its command to NOT_RUN, in pages.py"


def test_each_page_with_something_to_run_is_followed():
    tests = "".join(path.read_text() for path in ROOT.glob("tests/system/test_walkthroughs*.py"))
    followed = re.findall(r'(?m)^@follows\("(.*)"\)\ndef test_', tests)
    with_python = {page for page in PAGES if blocks(page, "python")} - PYTHON_RUN_BY.keys()
    assert set(followed) == with_python | {page for page in PAGES if commands_to_run(page)}


def test_no_entry_is_stale():
    for page, listed in NOT_RUN.items():
        assert set(listed) <= set(commands(page)), page
    run = [command for page in PAGES for command in commands_to_run(page)]
    assert {part.split()[0] for command in run for part in parts(command)} >= HARMLESS


def test_python_that_is_left_to_another_test_is_taken_by_it():
    for page, test in PYTHON_RUN_BY.items():
        taken = set(re.findall(r'documented\("(.*?)"\)', (ROOT / test).read_text()))
        found = [sum(words in block for words in taken) for block in blocks(page, "python")]
        assert set(found) == {1}


def test_the_listed_scripts_exist():
    scripts = re.findall(r"scripts/[-\w]+", " ".join(LISTED))
    assert scripts
    assert [name for name in scripts if not os.access(ROOT / name, os.X_OK)] == []


def test_our_programs_parse_the_listed_commands(cluster):
    """In an empty folder, where each gets as far as the file that it names."""
    calls = list(our_calls(LISTED))
    assert calls
    for program, *arguments in calls:
        (file,) = (word for word in arguments if word.endswith(".toml"))
        said = cluster.start(BIN / program, *arguments).finish(2).stderr
        assert re.search(f"cannot read .*{file}: No such file", said), said


def test_the_flags_exist_on_every_page(cluster):
    """So that a page which only the long tests follow does not wait for those."""
    used = {}
    for call in our_calls(command for page in PAGES for command in commands(page)):
        name = re.match(r"worker|learner|rollq broker [a-z]+|rollq \w+", " ".join(call))[0]
        used.setdefault(name, set()).update(word for word in call if word.startswith("-"))
    assert len(used) > 15
    for name, flags in used.items():
        program, *command = name.split()
        text = cluster.start(BIN / program, *command, "--help").finish().stdout
        assert flags <= set(",".join(re.findall(r"(?m)^ +(-[-\w,]+)", text)).split(",")), name
