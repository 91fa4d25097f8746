"""`rollq broker`, certificates and logins, for the tests of who may join."""

import itertools
import json
import random
import re
import socket
import subprocess
import tomllib

from nats_client import NatsClient
from programs import PATIENCE, eventually

SHORT = ("--set", "stop.updates=3")


def openssl(*arguments, data=None, cwd=None):
    command = ["openssl", *map(str, arguments)]
    return subprocess.run(command, input=data, cwd=cwd, capture_output=True, check=True).stdout


def make_certificate(folder, name, names=None, signer=None):
    """NAME.pem and NAME.key: an authority's, or with `names` a server's and client's."""
    flags = ["-keyout", f"{name}.key", "-out", f"{name}.pem", "-subj", f"/CN={name}"]
    if names:
        flags += ["-addext", f"subjectAltName={names}", "-addext", "basicConstraints=CA:FALSE"]
    if signer:
        flags += ["-CA", f"{signer}.pem", "-CAkey", f"{signer}.key"]
    curve = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    openssl("req", "-x509", "-nodes", *curve, *flags, cwd=folder)
    return ["--cert", f"{name}.pem", "--key", f"{name}.key"]


def make_expired_certificate(folder, name, names):
    """Self-signed. Before OpenSSL 3.4, only its command `ca` takes dates."""
    flags = make_certificate(folder, name, names)
    (folder / "issued.txt").touch()
    (folder / "dates.cnf").write_text(
        "[ca]\ndefault_ca = own\n[own]\ndatabase = issued.txt\nnew_certs_dir = .\n"
        "rand_serial = yes\ndefault_md = sha256\npolicy = any\nx509_extensions = server\n"
        f"[any]\ncommonName = supplied\n[server]\nsubjectAltName = {names}\n"
    )
    request = ("-key", f"{name}.key", "-subj", f"/CN={name}", "-out", f"{name}.csr")
    openssl("req", "-new", *request, cwd=folder)
    dates = ("-startdate", "200101000000Z", "-enddate", "200102000000Z")
    files = ("-keyfile", f"{name}.key", "-in", f"{name}.csr", "-out", f"{name}.pem")
    openssl(
        "ca", "-config", "dates.cnf", "-batch", "-selfsign", "-notext", *dates, *files, cwd=folder
    )
    return flags


def write_profile(cluster, name, **keys):
    """The flags that name it."""
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
    (cluster.folder / name).write_text("".join(lines))
    return ["--profile", name]


class OwnBroker:
    """`rollq broker` on the cluster's port, unless the flags say where."""

    def __init__(self, cluster, *flags, tls=False, under=()):
        self.cluster = cluster
        self.folder = cluster.folder / "head"
        self._override = []
        if "--listen" not in flags:
            flags = ("--listen", f"127.0.0.1:{cluster.port}", *flags)
        if tls:
            # As if behind NAT, with the programs on its own side.
            flags = (*flags, "--advertise", "head.invalid:443")
            self._override = ["--server", f"tls://127.0.0.1:{cluster.port}"]
        self.start(*flags, under=under)

    def start(self, *flags, under=()):
        arguments = ("broker", "--dir", "head", "--json", *flags)
        self.program = self.cluster.start_rollq(*arguments, under=under)
        self.program.says("the broker is ready")
        eventually(lambda: self.program.stdout.endswith("}\n"), "how to join")
        self.welcome = self.program.json

    def flags(self, name):
        return ["--profile", self.folder / f"{name}.toml", *self._override]

    def profile(self, name):
        return tomllib.loads((self.folder / f"{name}.toml").read_text())

    def manage(self, *arguments, status=0):
        return self.cluster.ask("broker", *arguments, "--dir", "head", status=status)

    def services(self):
        learner = self.cluster.learner(*self.flags("learner"))
        return learner, self.cluster.worker(*self.flags("worker"))

    def train(self, *flags):
        job = self.cluster.job()
        return self.cluster.ask("train", job, *SHORT, *self.flags("submitter"), *flags)

    def run_script(self, *flags):
        """Runs a command with a file too large for a message. Gives what it left."""
        (self.cluster.folder / "script").write_bytes(
            b'echo sent along > "$ROLLQ_DIR/left"; exit\n' + random.randbytes(600_000)
        )
        self.cluster.rollq("run", *flags, "--file", "script", "--out", "ran", "--", "sh", "script")
        (left,) = (self.cluster.folder / "ran").rglob("left")
        return left.read_text()

    def login(self, name):
        profile = self.profile(name)
        return Login(self.cluster.port, profile["user"], profile["password"])

    def allowed(self, name, verb):
        """The subjects that these credentials may "publish" or "subscribe" to."""
        config = (self.folder / "server/nats-server.conf").read_text()
        listed = re.search(rf'user: "{name}".*?{verb}: \[(.*?)\]', config, re.DOTALL)[1]
        return re.findall('"(.*)"', listed)


class Login(NatsClient):
    """A client without TLS that hears what the server refuses."""

    def __init__(self, port, user=None, password=None):
        self._socket = socket.create_connection(("127.0.0.1", port), PATIENCE)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._lines = self._socket.makefile("rb")
        self._lines.readline()
        self._subscriptions = 0
        options = {"verbose": False, "headers": True, "no_responders": True}
        options |= {"user": user, "pass": password} if user else {}
        self._socket.sendall(f"CONNECT {json.dumps(options)}\r\n".encode())
        self.refusal = self._refusal()

    def _refusal(self):
        """The server's complaint about all that was sent so far, if it has one."""
        self._socket.sendall(b"PING\r\n")
        complaint = None
        while (line := self._lines.readline()) not in (b"PONG\r\n", b""):
            if line.startswith(b"-ERR"):
                complaint = line.decode()
                if "Authorization" in complaint:
                    break
        return complaint

    def may_publish(self, subject, data=b""):
        self.publish(subject, data)
        return self._refusal() is None

    def may_subscribe(self, subject):
        self.subscribe(subject)
        return self._refusal() is None


def instance_of(pattern):
    """A subject that matches it."""
    return re.sub("[*>]", "1", pattern)


def fill_streams(admin, count):
    """Stores that many messages in each stream, and gives each work queue the consumer `1`."""
    for stream in json.loads(admin.api("STREAM.LIST"))["streams"]:
        name, subjects = stream["config"]["name"], stream["config"]["subjects"]
        for number in range(count):
            admin.request(subjects[0].replace(">", str(number)), b"{}")
        if stream["config"]["retention"] == "workqueue":
            config = {"durable_name": "1", "ack_policy": "explicit"}
            admin.api(f"CONSUMER.DURABLE.CREATE.{name}.1", {"stream_name": name, "config": config})


def streams_changed_by_replies(broker, worker):
    """Has `worker` aim the answer to all that it may publish at subjects that it may not."""
    subjects = [instance_of(pattern) for pattern in broker.allowed("worker", "publish")]
    with broker.login("admin") as admin:
        names = admin.stream_sizes()
        calls = itertools.product(("$JS.API", "$JS.hub.API"), ("DELETE", "PURGE"), names)
        targets = [f"{api}.STREAM.{call}.{name}" for api, call, name in calls]
        targets += ["rollq.job.spec.j", "rollq.input.j.1.h.0", "rollq.task.cpu.q", "rollq.blob.j.h"]
        targets += ["rollq.command.cpu.q.j.0"]
        pull = b'{"batch":1,"no_wait":true}'
        # Their answers: with and without headers, empty, a stored message, a delivery.
        bodies = [b"", b'{"seq":1}', b'{"last_by_subj":"rollq.queue.none"}', pull]
        fill_streams(admin, 4 * len(targets))
        streams = json.loads(admin.api("STREAM.LIST"))["streams"]
        roots = {each["config"]["name"]: each["config"]["subjects"][0][:-1] for each in streams}
        before = admin.stream_sizes()
        for body, subject, target in itertools.product(bodies, subjects, targets):
            worker.publish(subject, body, target)
        # Each of these answers follows the aimed ones from its source. A deleted stream times out.
        for subject in subjects:
            if subject.startswith(("$JS.API.", *roots.values())):
                inbox = f"rollq.inbox.worker.{subject}"
                answers = worker.subscribe(inbox)
                worker.publish(subject, pull, inbox)
                worker.receive(answers)
        after = admin.stream_sizes()
    appended = {name for name in names if any(each.startswith(roots[name]) for each in subjects)}
    assert "rollq_RESULTS" in appended
    for name in appended:
        sent = sum(each.startswith(roots[name]) for each in subjects)
        before[name] = (before[name][0] + sent * (len(bodies) * len(targets) + 1), before[name][1])
    return [name for name in names if after.get(name) != before[name]]
