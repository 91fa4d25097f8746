"""What credentials allow, servers that someone else runs, and where secrets must not be."""

import json
import re
from urllib.parse import quote

import psutil
import pytest
from cluster import SLEEP, server_version, sets
from joining import (
    SHORT,
    Login,
    OwnBroker,
    instance_of,
    make_certificate,
    streams_changed_by_replies,
    write_profile,
)
from nkeys import Key, operator_setup
from programs import eventually

SECRET = "hush-7c1e9b"
ENDLESS = sets(stop__updates=1_000_000)


def configured_broker(cluster, config):
    (cluster.folder / "server.conf").write_text(config)
    cluster.broker("-c", "server.conf")
    del cluster.env["ROLLQ_SERVER"]


def all_three(cluster, flags):
    return [
        cluster.worker(*flags, wait=False),
        cluster.learner(*flags, wait=False),
        cluster.start_rollq("train", cluster.job(), *SHORT, "--json", *flags),
    ]


def all_three_say(cluster, flags, words):
    cluster.env["ROLLQ_LEASE"] = "10s"
    for program in all_three(cluster, flags):
        program.says(words)
        program.kill()


def test_each_role_is_refused_what_it_does_not_need(cluster):
    broker = OwnBroker(cluster)
    broker.services()
    assert broker.train()["status"] == "done"
    with broker.login("admin") as admin:
        streams = [name.removeprefix("rollq_") for name in admin.stream_sizes()]
    changes = ["STREAM.DELETE", "STREAM.UPDATE", "STREAM.MSG.DELETE"]
    nobody = [f"$JS.API.{call}.rollq_{stream}" for call in changes for stream in streams]
    # Those who may purge these may also delete from them message by message.
    purged = ("BLOBS", "FILES", "EVENTS", "COMMANDS", "REPORTS")
    delete_part = [f"$JS.API.STREAM.MSG.DELETE.rollq_{stream}" for stream in purged]
    nobody = [subject for subject in nobody if subject not in delete_part]
    submit, policy, checkpoint = "rollq.job.spec.j", "rollq.input.j.1.h.0", "rollq.blob.j.h.0"
    task, result, status = "rollq.task.cpu.q", "rollq.result.t", "rollq.job.status.j"
    reads = ["DIRECT.GET", "STREAM.MSG.GET", "CONSUMER.CREATE"]
    pulls = [f"$JS.API.CONSUMER.MSG.NEXT.rollq_{s}.q" for s in ("TASKS", "COMMANDS")]
    forbidden = {
        "worker": [
            *(submit, policy, checkpoint, task, status, "rollq.job.cancel.j", "rollq.queue.q"),
            *("rollq.notice.queue", "rollq.notice.drain.w", "rollq.presence.learner.l"),
            *(f"$JS.API.STREAM.{call}.rollq_{s}" for call in ("PURGE", "CREATE") for s in streams),
            *(f"$JS.API.{call}.rollq_{s}" for call in reads for s in ("JOBS", "EVENTS", "RESULTS")),
            *delete_part,
            *("rollq.command.cpu.q.j.0", "rollq.notice.stop.j"),
            "$JS.API.CONSUMER.DELETE.rollq_TASKS.q",
            "$JS.API.CONSUMER.MSG.NEXT.rollq_RESULTS.t",
            "$JS.ACK.rollq_RESULTS.t.1.1.1.1.0",
            "$JS.hub.API.STREAM.DELETE.rollq_JOBS",
        ],
        "learner": [submit, result, *pulls],
        "submitter": [policy, task, result, status, *pulls],
    }
    for role, subjects in forbidden.items():
        with broker.login(role) as client:
            assert client.may_publish("$JS.API.INFO")
            assert client.may_subscribe(f"rollq.inbox.{role}.x")
            assert [subject for subject in subjects + nobody if client.may_publish(subject)] == []
            private = [f"rollq.inbox.{other}.>" for other in forbidden if other != role]
            private += [">", "rollq.job.>", "rollq.blob.>", "rollq.result.>", "$JS.API.>"]
            assert [subject for subject in private if client.may_subscribe(subject)] == []
    with broker.login("admin") as admin:
        assert json.loads(admin.api("STREAM.DELETE.rollq_EVENTS"))["success"]


def test_a_worker_cannot_aim_an_answer_at_a_subject_that_it_may_not_use(cluster):
    broker = OwnBroker(cluster)
    # A change of credentials has the server set its accounts up again.
    broker.manage("issue", "ada")
    cluster.rollq("status", *broker.flags("submitter"))
    with broker.login("worker") as worker:
        assert streams_changed_by_replies(broker, worker) == []


def test_whatever_a_worker_may_use_reaches_the_other_account(cluster):
    broker = OwnBroker(cluster)
    with broker.login("worker") as worker, broker.login("admin") as admin:
        # An older server is restarted for this, which would end both logins.
        if server_version() >= (2, 10):
            broker.manage("issue", "ada")
        for verb, sender, hearer in [("publish", worker, admin), ("subscribe", admin, worker)]:
            for pattern in broker.allowed("worker", verb):
                if pattern.startswith("rollq."):
                    heard = hearer.subscribe(pattern)
                    assert hearer.may_publish("$JS.API.INFO")
                    sender.publish(instance_of(pattern), verb.encode())
                    assert hearer.receive(heard) == (instance_of(pattern), verb.encode())


def test_not_even_a_learner_can_replace_a_blob(cluster):
    broker = OwnBroker(cluster)
    cluster.rollq("status", *broker.flags("submitter"))
    with broker.login("admin") as admin:
        for subject in ("rollq.blob.j.h.0", "rollq.input.j.1.h.0"):
            assert "error" not in json.loads(admin.request(subject, b"first"))
            assert "error" in json.loads(admin.request(subject, b"second"))


def test_every_command_works_with_the_least_permissions(cluster):
    broker = OwnBroker(cluster)
    cluster.learner(*broker.flags("learner"), "--dir", "copies")
    worker = cluster.worker(*broker.flags("worker"), "--name", 'the "first"')
    submitter = broker.flags("submitter")
    evaluated = sets(evaluation__every=1, evaluation__episodes=2)
    broker.train("--out", "run", *evaluated)
    again = ("--out", "run", "--resume", "--detach", *evaluated, *ENDLESS)
    job = cluster.ask("train", "job.toml", *again, *submitter)["job"]
    eventually(lambda: cluster.ask("status", job, *submitter)["updates"] > 3, "the resumed job")
    for command in (["cancel", job], ["logs", job], ["fetch", job, "--out", "run"], ["clean"]):
        assert cluster.rollq(*command, *submitter, status=None).status in (0, 1)
    assert job not in cluster.rollq("status", *submitter).stdout
    assert broker.run_script(*submitter) == "sent along\n"
    waits = ("sh", "-c", "echo up; sleep 600")
    job = cluster.rollq("run", *submitter, "--detach", "--", *waits).stdout.strip()
    eventually(lambda: "up" in cluster.rollq("logs", job, *submitter).stdout, "its output")
    for command in (["status", job], ["cancel", job], ["wait", job], ["fetch", job], ["clean"]):
        assert cluster.rollq(*command, *submitter, status=None).status not in (2, 3)
    assert job not in cluster.rollq("status", *submitter).stdout
    cluster.rollq("drain", 'the "first"', *submitter)
    worker.finish()
    assert "Violation" not in (broker.folder / "server/nats-server.log").read_text()


def test_the_wrong_profile_for_a_program_is_named(cluster):
    broker = OwnBroker(cluster)
    for program, words in [
        (cluster.worker(*broker.flags("submitter"), wait=False), "worker.toml"),
        (cluster.learner(*broker.flags("worker"), wait=False), "learner.toml"),
        (cluster.start_rollq("train", cluster.job(), *broker.flags("worker")), "submitter.toml"),
    ]:
        assert f"use --profile {words}" in program.finish(2).stderr

    # Without the profile's role, it takes the server to tell.
    url = f"nats://worker:{broker.profile('worker')['password']}@127.0.0.1:{cluster.port}"
    words = "use the profile that was made for this role"
    cluster.learner("--server", url, wait=False).says(words)
    assert words in cluster.rollq("status", "--server", url, status=3).stderr
    cluster.worker(*broker.flags("worker"), "--prefix", "other", wait=False).says(words)


def password_login(folder):
    password = 'a"b\\c@d:/%41 é'
    config = f"authorization {{ user: ada, password: '{password}' }}"
    return config, {"user": "ada", "password": password}


def token_login(folder):
    return f'authorization {{ token: "{SECRET}" }}', {"token": SECRET}


def nkey_login(folder):
    key = Key(folder, "user", "ada")
    (folder / "ada.nk").write_text(key.seed + "\n")
    config = f"authorization {{ users: [{{ nkey: {key.public} }}] }}"
    return config, {"nkey": key.public, "nkey_seed": "ada.nk"}


def creds_login(folder):
    config, creds = operator_setup(folder)
    (folder / "ada.creds").write_text(creds)
    return config, {"creds": "ada.creds"}


def certificate_login(folder):
    make_certificate(folder, "ca")
    make_certificate(folder, "server", "IP:127.0.0.1", "ca")
    make_certificate(folder, "ada", "DNS:ada.invalid", "ca")
    config = "tls { cert_file: server.pem, key_file: server.key, ca_file: ca.pem, verify: true }"
    return config, {"ca": "ca.pem", "cert": "ada.pem", "key": "ada.key"}


def runs_code(cluster, flags, name):
    fleet = cluster.ask("workers", *flags)
    hosts = fleet["workers"] + fleet["learners"]
    return any("exec" in host["capabilities"] for host in hosts if host["name"] == name)


@pytest.mark.parametrize(
    "login", [password_login, token_login, nkey_login, creds_login, certificate_login]
)
def test_someone_elses_server(cluster, login):
    config, keys = login(cluster.folder)
    configured_broker(cluster, config)
    flags = write_profile(cluster, "theirs.toml", server=cluster.url, **keys)
    cluster.worker(*flags, "--name", "auto")
    cluster.learner(*flags)
    assert cluster.ask("train", cluster.job(), *SHORT, *flags)["status"] == "done"
    eventually(lambda: runs_code(cluster, flags, "auto"), "the capability exec")


def test_a_password_in_the_address(cluster):
    config, keys = password_login(cluster.folder)
    configured_broker(cluster, config)
    url = f"nats://ada:{quote(keys['password'], safe='')}@127.0.0.1:{cluster.port}"
    assert f"broker {cluster.url} " in cluster.rollq("status", "--server", url).stderr


def test_two_prefixes_share_a_server(cluster):
    cluster.broker()
    red = ["--prefix", "red"]
    blue = write_profile(cluster, "blue.toml", server=cluster.url, prefix="blue")
    for team, name in [(red, "red"), (blue, "blue")]:
        cluster.learner(*team)
        cluster.worker(*team, "--name", name)
    job = cluster.job()
    trainings = [cluster.start_rollq("train", job, *SHORT, "--json", *team) for team in (red, blue)]
    red_job, blue_job = (training.finish().json["job"] for training in trainings)
    assert [worker["name"] for worker in cluster.ask("workers", *blue)["workers"]] == ["blue"]
    listed = cluster.rollq("status", *red).stdout
    assert red_job in listed
    assert blue_job not in listed


def test_refused_credentials_are_named(cluster):
    OwnBroker(cluster)
    wrong = write_profile(cluster, "wrong.toml", server=cluster.url, user="admin", password=SECRET)
    all_three_say(cluster, wrong, "refused the credentials of wrong.toml")
    all_three_say(cluster, ["--server", cluster.url], "refused a connection without credentials")
    tls = ["--server", f"tls://127.0.0.1:{cluster.port}"]
    all_three_say(cluster, tls, "does not offer TLS")
    strict = write_profile(cluster, "strict.toml", server=tls[1], token=SECRET)
    moved = cluster.rollq("status", *strict, "--server", cluster.url, status=3)
    assert "does not offer TLS" in moved.stderr
    assert SECRET not in cluster.transcript()


def test_refused_certificates_are_named(cluster):
    make_certificate(cluster.folder, "stranger")
    certificate = make_certificate(cluster.folder, "mine", "DNS:localhost")
    broker = OwnBroker(cluster, *certificate, "--advertise", f"localhost:{cluster.port}")
    cluster.rollq("status", *broker.flags("admin"))
    wrong_ca = write_profile(cluster, "ca.toml", **broker.profile("admin") | {"ca": "stranger.pem"})
    all_three_say(cluster, wrong_ca, "certificate was refused .*self.signed")
    wrong_name = [*broker.flags("admin"), "--server", f"tls://127.0.0.1:{cluster.port}"]
    all_three_say(cluster, wrong_name, "certificate was refused .*mismatch")
    all_three_say(cluster, ["--server", cluster.url], "certificate was refused")


@pytest.mark.parametrize(
    ("config", "automatic"),
    [
        ("", False),
        ("authorization { users: [{ user: ada, password: pw }] }\nno_auth_user: ada", False),
        ("authorization { user: ada, password: pw }", True),
    ],
    ids=["open", "optional", "required"],
)
def test_exec_auto_needs_a_server_that_requires_credentials(cluster, config, automatic):
    configured_broker(cluster, config)
    flags = write_profile(cluster, "ada.toml", server=cluster.url, user="ada", password="pw")
    cluster.learner(*flags, "--name", "learner")
    for choice in ("auto", "never", "always"):
        cluster.worker(*flags, "--name", choice, "--exec", choice)
    expected = {"always", "auto", "learner"} if automatic else {"always"}

    def running_code():
        fleet = cluster.ask("workers", *flags)
        hosts = fleet["workers"] + fleet["learners"]
        return len(hosts) == 4 and {h["name"] for h in hosts if "exec" in h["capabilities"]}

    # Each answer takes longer than a heartbeat's worth of checks, so the second one is settled.
    eventually(lambda: running_code() == expected, f"exec on {expected}")
    assert eventually(running_code, "all four") == expected


def test_exec_auto_ends_when_the_server_comes_back_open(cluster):
    server = cluster.broker("--auth", SECRET)
    flags = write_profile(cluster, "token.toml", server=cluster.url, token=SECRET)
    worker = cluster.worker(*flags, "--name", "auto")
    eventually(lambda: runs_code(cluster, flags, "auto"), "the capability exec")
    server.kill()
    lost = worker.says("unreachable").end()
    cluster.broker()
    worker.says("connected", after=lost)
    eventually(lambda: cluster.ask("workers", *flags)["workers"], "the worker")
    assert not runs_code(cluster, flags, "auto")


def exposed_by(processes):
    return " ".join(f"{process.cmdline()} {process.environ()}" for process in processes)


def files_in(*folders):
    paths = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    assert paths
    return b"".join(path.read_bytes() for path in paths).decode(errors="replace")


def test_a_secret_is_in_no_log_status_folder_or_child(cluster):
    cluster.broker("--user", "ada", "--pass", SECRET)
    cluster.env["ROLLQ_SERVER"] = f"nats://ada:{SECRET}@127.0.0.1:{cluster.port}"
    learner = cluster.learner("--dir", "copies")
    cluster.worker()
    train = cluster.start_rollq("train", cluster.job(SLEEP), *ENDLESS, "--out", "run")
    job = train.says(r"(job-\w+) .* is submitted")[1]
    cluster.status_when(job, lambda status: status["updates"] > 0, "an update")
    children = exposed_by(learner.descendants())
    assert job in children
    for command in (["status"], ["status", job], ["workers"], ["logs", job], ["cancel", job]):
        cluster.rollq(*command, "--json")
    train.finish(None)
    learner.process.terminate()
    learner.finish()
    said = "".join(program.stdout + program.stderr for program in cluster.programs)
    folders = (cluster.folder / name for name in ("run", "copies", "store"))
    assert SECRET not in children + said + files_in(*folders)


SEED = "SU" + "A" * 56


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (f"password = {SECRET}", ":2: this is not valid TOML"),
        (f"password = \u201c{SECRET}\u201d", "typographic quotes"),
        (f'token\u00a0= "{SECRET}"', "no-break space"),
        ("token = 2026,1225", "as key ="),
        (f'token = ["{SECRET}"]', ":2: token takes text"),
        ("token = 20261225", ":2: token takes text"),
        (f'pasword = "{SECRET}"', "password"),
        (f'password = "{SECRET}"', "needs a user"),
        (f'user = "ada"\ntoken = "{SECRET}"', "only one of"),
        (f'nkey = "U"\nnkey_seed = "{SEED}"', "takes the path of a file"),
        (f'creds = "-----BEGIN {SECRET}"', "takes the path of a file"),
        (f'token = "{SECRET * 1000}"', "at most 4096 bytes"),
        ('ca = "-----BEGIN CERTIFICATE-----"', "ca holds no certificate"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_profile_is_refused_without_its_secret(cluster, lines, words):
    (cluster.folder / "bad.toml").write_text(f'server = "{cluster.url}"\n{lines}\n')
    said = cluster.rollq("status", "--profile", "bad.toml", status=2).stderr
    assert words in said
    assert not re.search(f"{SECRET}|{SEED}|2026", said)


@pytest.mark.parametrize(
    "flags",
    [
        ["--server", f"nats://ada:{SECRET}@127.0.0.1:0"],
        ["--server", f"ada:{SECRET}"],
        ["--server", f"wss://{SECRET}@127.0.0.1:1"],
        ["--profile", f"nats://{SECRET}@127.0.0.1:1"],
    ],
)
def test_a_bad_address_is_refused_without_its_secret(cluster, flags):
    assert SECRET not in cluster.rollq("status", *flags, status=2).stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_profile_saved_on_windows(cluster, encoding):
    broker = OwnBroker(cluster, tls=True)
    path = broker.folder / "admin.toml"
    path.write_text(path.read_text(), encoding=encoding, newline="\r\n")
    cluster.rollq("status", *broker.flags("admin"))


def test_the_private_broker_of_a_local_run_needs_credentials(cluster):
    train = cluster.start_rollq("train", cluster.job(SLEEP), *ENDLESS, "--out", "run")
    port = int(train.says(r"broker nats://127.0.0.1:(\d+)")[1])
    with Login(port) as caller:
        assert "Authorization" in caller.refusal

    train.says("steps/s")
    (config,) = (cluster.folder / "tmp").rglob("nats-server.conf")
    password = re.search(r'password: "(\w+)"', config.read_text())[1]
    logs = "".join(path.read_text() for path in config.parent.glob("*.log"))
    assert password not in exposed_by(train.descendants()) + logs + train.stderr
    sockets = [each for child in train.descendants() for each in child.net_connections()]
    listening = [each.laddr for each in sockets if each.status == psutil.CONN_LISTEN]
    assert listening == [("127.0.0.1", port)]
