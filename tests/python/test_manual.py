"""The manual points only at what exists."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/*.md")])


def prose(page):
    return re.sub("```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall("^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^-\w ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]+))?\)", prose(page)):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert len(PAGES) > 20
    assert broken == []


def test_the_keys_beside_rllibs_exist():
    manual = "".join((ROOT / f"docs/{name}.md").read_text() for name in ("configuration", "tuning"))
    rows = re.findall(r"^\| .* \| (.*) \|$", prose(ROOT / "docs/from-rllib.md"), re.MULTILINE)
    keys = set(re.findall(r"`([a-z]+\.[\w.]+)`", " ".join(rows)))
    assert len(keys) > 50
    assert {key for key in keys if f"| `{key}`" not in manual} == set()


@pytest.mark.parametrize("page", ["CONTRIBUTING.md", "docs/architecture.md"])
def test_the_named_files_exist(page):
    paths = re.findall(r"`((?:lib|learner|consumer|producer|tests)/[\w./]+)`", prose(ROOT / page))
    assert paths
    assert [path for path in paths if "NAME" not in path and not (ROOT / path).exists()] == []
