"""The dashboard, its metrics, reports and videos. All pages open in one browser."""

import http.client
import json
import random
import re
import shutil
import signal
from urllib.parse import urljoin, urlsplit

import psutil
import pytest
from aftermath import content
from browser import Browser
from cluster import CARTPOLE, ROOT, sets
from joining import OwnBroker
from PIL import Image
from programs import PATIENCE, eventually
from prometheus_client.parser import text_string_to_metric_families
from studies import HELD, holding, let_go, study

STORED = ROOT / "tests/system/stored"
MARKUP = '</script><img src=x onerror="document.title=1">\\ & <!--'

DRAWN_ENV = """
import gymnasium, numpy as np

class Walk(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}
    observation_space = gymnasium.spaces.Box(0, 9, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, draws=True):
        self.draws = draws

    def reset(self, *, seed=None, options=None):
        self.at = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.at += 1
        return np.full(1, self.at, np.float32), 1.0, self.at == 5, False, {}

    def render(self):
        if self.draws and self.render_mode == "rgb_array":
            frame = np.zeros((4, 7, 3), np.uint8)
            frame[:, self.at, self.at % 3] = 255
            return frame
"""


def fetch(url, path, method="GET", host=None):
    """The status and text of one answer."""
    link = http.client.HTTPConnection(urlsplit(url).netloc, timeout=PATIENCE)
    # A path without a slash is under the address that the dashboard printed.
    link.request(
        method, urlsplit(urljoin(url, path)).path, headers={} if host is None else {"Host": host}
    )
    with link.getresponse() as answer:
        return answer.status, answer.read().decode()


def overview(url):
    return json.loads(fetch(url, "api/overview")[1])


def gauges(url, name):
    families = list(text_string_to_metric_families(fetch(url, "/metrics")[1]))
    assert len({family.name for family in families}) == len(families)
    return [(s.labels, s.value) for family in families for s in family.samples if s.name == name]


def dashboard(cluster, *flags):
    program = cluster.start_rollq("dashboard", "--port", 0, *flags)
    return program, program.says(r"dashboard is at (\S+),")[1]


def points(browser, selector):
    """How many each such path has, once there is one."""
    paths = eventually(lambda: browser.each(selector, "getAttribute('d')"), selector)
    assert not any("NaN" in path for path in paths)
    return [len(re.findall("[ML]", path)) for path in paths]


def check_page(browser, origin):
    """It ran without a fault, took nothing from elsewhere, and made no element of users' text."""
    assert browser.each("img") == []
    assert len(browser.each("script")) == 2
    assert browser.faults == []
    assert [url for url in browser.requests if not url.startswith((origin, "data:"))] == []


def check_training_view(browser, result):
    browser.shows(MARKUP, "h1")
    browser.shows("reached stop.updates", ".log")
    browser.shows(f"{result['steps']:,}", ".tile")
    browser.shows(f"The bottleneck is {result['bottleneck']}", ".split")
    browser.shows("entropy", "figcaption")
    eventually(lambda: points(browser, ".wide .line") == [20, 2], "training and evaluation")


def watch_training(cluster, browser, url, flags):
    settings = sets(name=json.dumps(MARKUP), evaluation__every=10, evaluation__episodes=2)
    job = cluster.ask("train", cluster.job(), *settings, "--detach", *flags)["job"]
    browser.shows("no worker of class cpu is connected", "tr:has(.badge)")
    # Two sets of four lanes wait, none runs, and no worker could take one.
    browser.shows("\t8\t0\t0\tno worker of class cpu", "tr")
    assert [value for _, value in gauges(url, "rollq_job_waiting")] == [1]
    browser.photograph("overview-waiting")
    return job


def test_the_dashboard_and_reports_in_a_browser(cluster, tmp_path):
    browser = Browser(tmp_path / "chromium")
    try:
        result = watch_a_broker(cluster, browser)
        read_reports(cluster, browser, result)
    finally:
        browser.close()


def watch_a_broker(cluster, browser):
    """With a submitter's credentials, which must allow all that the page shows."""
    broker = OwnBroker(cluster)
    flags = broker.flags("submitter")
    cluster.learner(*broker.flags("learner"))
    program, url = dashboard(cluster, *flags)
    browser.open(url)
    job = watch_training(cluster, browser, url, flags)
    cluster.worker("--name", "<b>one</b>", *broker.flags("worker"))
    result = cluster.ask("wait", job, *flags)
    status = cluster.ask("status", job, *flags)
    eventually(lambda: overview(url)["jobs"][0].items() >= status.items(), "the same status")
    labels = {"id": job, "name": MARKUP}
    assert gauges(url, "rollq_job_steps") == [(labels, result["steps"])]
    assert (labels | {"metric": "kl"}, result["metrics"]["kl"]) in gauges(url, "rollq_job_metric")
    browser.press("a", job)
    check_training_view(browser, result)
    browser.point_at(".wide .plot")
    browser.shows("return_mean: ", ".tip")
    browser.photograph("training")

    space = f"[space.kind]\nchoice = [{json.dumps(MARKUP)}, [1, 2]]\n"
    tune = cluster.start_rollq("tune", study(cluster, HELD, space), "--out", "study", *flags)
    eventually(lambda: len(holding(cluster)) == 2, "two trials that wait")
    script = 'echo \'{"m": 1}\' >> $ROLLQ_METRICS; printf "10%%\\r%s\\r\\n" "$0"; sleep 600'
    run = ("run", "--detach", "--json", "--cpus", 0.1, *flags, "--", "sh", "-c", script, MARKUP)
    command = cluster.rollq(*run).json["job"]
    browser.press("header a", "All jobs")
    assert "<b>one</b>" in browser.shows("0.3 of 1", "tr")
    browser.shows("2 of 6 trials", "tr")
    browser.photograph("overview")
    browser.press("td:first-child a", "study-")
    states = ["running", "running", "done", "done"]
    eventually(lambda: browser.each("td .badge") == states, "the trials so far")
    let_go(cluster)
    tune.finish()
    eventually(lambda: points(browser, ".dots.done") == [6, 6, 6], "a plot for each parameter")
    browser.photograph("study")

    browser.open(f"{url}#job={command}")
    assert "10%" not in browser.shows(MARKUP, ".log")
    assert points(browser, ".line") == [1]
    browser.photograph("program")
    cluster.rollq("cancel", command, *flags)
    cluster.rollq("fetch", command, "--out", "program", *flags)
    cluster.rollq("fetch", job, "--out", "run", *flags)
    cluster.rollq("clean", *flags)
    browser.shows(f"There is no job {command} here any more")
    check_page(browser, url)

    browser.press("header a", "All jobs")
    broker.program.kill()
    browser.shows("The broker is away", ".trouble")
    browser.photograph("away")
    assert gauges(url, "rollq_broker_up") == [({}, 0)]
    assert gauges(url, "rollq_hosts") == []
    program.send(signal.SIGINT)
    program.finish()
    browser.shows("rollq dashboard does not answer", ".trouble")
    browser.open("about:blank")
    return result


def open_report(cluster, browser, folder):
    file = cluster.folder / cluster.ask("report", folder)["out"]
    # So that the last page's events have all come.
    browser.value("0")
    browser.faults.clear()
    browser.requests.clear()
    browser.open(file.as_uri())
    return file.as_uri()


def lengthen_run(folder, count):
    """A flat curve with one spike."""
    with (folder / "metrics.jsonl").open("w") as file:
        for update in range(1, count + 1):
            row = {"update": update, "steps": update, "time": update, "loss": 0}
            print(json.dumps(row | ({"loss": 77} if update == count // 3 else {})), file=file)


def lengthen_study(folder, count):
    lines = (folder / "journal.jsonl").read_text().splitlines()
    ended = next(record for line in lines if (record := json.loads(line)).get("status"))
    draw = random.Random(1).random
    with (folder / "journal.jsonl").open("a") as file:
        for trial in range(6, count):
            x = draw()
            print(
                json.dumps({"event": "begun", "trial": trial, "point": [x, trial % 2]}), file=file
            )
            print(json.dumps(ended | {"trial": trial, "value": -x * draw()}), file=file)


def read_reports(cluster, browser, result):
    url = open_report(cluster, browser, "run")
    check_training_view(browser, result)
    backgrounds = set()
    for scheme in ("dark", "light"):
        browser.prefer(scheme)
        eventually(lambda s=scheme: browser.each("html", "dataset.theme") == [s], "the theme")
        backgrounds.add(browser.value("getComputedStyle(document.body).backgroundColor"))
        browser.photograph(f"report-{scheme}")
    assert len(backgrounds) == 2
    check_page(browser, url)

    for name in ("report.html", "run.json"):
        (cluster.folder / "program" / name).write_text("the program's own")
    url = open_report(cluster, browser, "program")
    assert (cluster.folder / "program/report.html").read_text() == "the program's own"
    browser.shows(MARKUP, ".log")
    check_page(browser, url)

    lengthen_study(cluster.folder / "study", 2000)
    url = open_report(cluster, browser, "study")
    browser.shows("1\N{EN DASH}50 of 2,000", ".pager")
    assert points(browser, ".dots.done") == [2000] * 3
    browser.photograph("report-study")
    best = browser.shows("Best trial", ".tile").split()[-1]
    assert browser.each("td:first-child")[0] == best
    browser.press("th button", "Trial")
    browser.press(".pager button", "Next")
    assert browser.each("td:first-child") == [str(trial) for trial in range(50, 100)]
    browser.press(".pager button", "Previous")
    browser.press("td a", best)
    browser.shows(f"trial {best}", "h1")
    check_page(browser, url)

    lengthen_run(cluster.folder / "run", 5000)
    open_report(cluster, browser, "run")
    browser.shows("loss", "figcaption")
    details = browser.value("JSON.parse(document.getElementById('report').text)[0].details")
    (curve,) = details["metrics"]["curves"]
    assert (curve["count"], max(curve["high"]), min(curve["low"])) == (5000, 77, 0)
    assert 300 <= len(curve["mean"]) <= 600


def test_the_dashboard_only_reads_and_only_on_loopback(cluster):
    cluster.use_broker()
    program, url = dashboard(cluster)
    eventually(lambda: "unreachable" in overview(url)["problem"], "the reason")
    sockets = psutil.Process(program.pid).net_connections()
    port = urlsplit(url).port
    assert [link.laddr for link in sockets if link.status == "LISTEN"] == [("127.0.0.1", port)]
    hosts = {"localhost:1": 200, "[::1]": 200, "example.test": 403, "localhost.example.test": 403}
    assert {host: fetch(url, "/metrics", host=host)[0] for host in hosts} == hosts
    assert {fetch(url, "/", method)[0] for method in ("POST", "PUT", "DELETE", "HEAD")} == {405}
    assert fetch(url, "job.toml")[0] == 404
    others = ("/", "/api/overview", "/api/job", f"/{'0' * 32}/api/overview")
    assert {fetch(url, path)[0] for path in others} == {403}
    assert fetch(url, "metrics")[0] == 200
    assert "--port 0" in cluster.ask("dashboard", "--port", port, status=2)["error"]
    cluster.rollq("dashboard", "--port", 0, "--wait-limit", 0, status=3)
    cluster.broker()
    eventually(lambda: overview(url)["problem"] is None, "the broker")


@pytest.mark.parametrize(("name", "status"), [("format-1", "done"), ("study-1", "unfinished")])
def test_a_report_takes_stored_folders_and_changes_nothing_in_them(cluster, name, status):
    folder = shutil.copytree(STORED / name, cluster.folder / name)
    cluster.rollq("report", name, "--out", "out.html")
    page = (cluster.folder / "out.html").read_text()
    assert json.loads(re.search('id="report">(.*)</script>', page)[1])[0]["job"]["status"] == status
    assert ".html" in cluster.ask("report", name, "--out", f"{name}/run.json", status=2)["error"]
    assert content(folder) == content(STORED / name)
    assert "holds no run" in cluster.ask("report", "tmp", status=2)["error"]


def test_eval_films_one_episode(cluster):
    (cluster.folder / "walk.py").write_text(DRAWN_ENV)
    job = CARTPOLE.replace('id = "CartPole-v1"', 'gymnasium = "walk.py:Walk"')
    small = sets(stop__updates=1, rollout__lanes=1, rollout__lag=0)
    cluster.rollq("train", cluster.job(job), *small, "--out", "run")
    result = cluster.ask("eval", "run", "--episodes", 2, "--video", "walk.gif")
    assert result["video"] == {"file": "walk.gif", "return": 5, "length": 5}
    with Image.open(cluster.folder / "walk.gif") as film:
        assert film.n_frames == 6
        for step in range(6):
            film.seek(step)
            assert film.info["duration"] == 100
            assert film.convert("RGB").getbbox() == (step, 0, step + 1, 4)
            assert film.convert("RGB").getpixel((step, 0))[step % 3] == 255

    blind = ("--set", "env.params.draws=false", "--video", "blind.gif")
    assert "it gave None" in cluster.ask("eval", "run", *blind, status=1)["error"]
    assert not (cluster.folder / "blind.gif").exists()
    assert ".gif" in cluster.ask("eval", "run", "--video", "walk.avi", status=2)["error"]
