"""One broker, and what can be asked of it."""

import os
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, cast, overload

from ._code import CodeFiles, Settings
from ._programs import LOG, Conversation, Process, StrPath, ask, find_program, flags, running
from ._studies import function_study, study_of_jobs
from ._toml import overrides, toml_file
from .errors import InputError
from .jobs import Command, Job, Row, Study, Training
from .worker import Worker

_BRIEF_WAIT_SECONDS = 10


class Client:
    """Finds the broker as the programs do, unless `server` or `profile` names it.

    `wait_limit` is how many seconds a call waits for a broker or a place to run: by default 10,
    and for `wait` and `follow` without end. `programs` is the folder of rollq's programs: by
    default ROLLQ_BIN, or else the wheel's own, or else wherever PATH has them.
    """

    def __init__(
        self,
        server: str | None = None,
        *,
        profile: StrPath | None = None,
        prefix: str | None = None,
        wait_limit: float | None = None,
        programs: StrPath | None = None,
    ) -> None:
        self._broker = flags(
            {"server": server, "profile": profile and Path(profile).absolute(), "prefix": prefix}
        )
        self._wait_limit = wait_limit
        self._brief_limit = _BRIEF_WAIT_SECONDS if wait_limit is None else wait_limit
        self._programs = programs and Path(programs).absolute()
        self._submitter: Conversation | None = None
        self._workers: list[Worker] = []
        self._fleet: Process | None = None
        # Its own trainings and studies whose results are only in the broker.
        self._unfetched: set[str] = set()
        self._warn_of_loss: Callable[[], object] = lambda: None

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stops the workers that it started, and the broker of `local`. Other jobs go on."""
        for worker in self._workers:
            worker.stop()
        if self._submitter is not None:
            self._submitter.close()
        if self._fleet is not None:
            self._warn_of_loss()
            self._fleet.stop()

    @overload
    def train(
        self,
        job: Settings,
        *,
        set: Mapping[str, Any] | None = None,
        out: StrPath | None = None,
        resume: bool = False,
        seeds: None = None,
    ) -> Training: ...

    @overload
    def train(
        self,
        job: Settings,
        *,
        set: Mapping[str, Any] | None = None,
        out: StrPath | None = None,
        resume: bool = False,
        seeds: Iterable[int],
    ) -> list[Training]: ...

    def train(
        self,
        job: Settings,
        *,
        set: Mapping[str, Any] | None = None,
        out: StrPath | None = None,
        resume: bool = False,
        seeds: Iterable[int] | None = None,
    ) -> Training | list[Training]:
        """Submits a job file, or a dict of the same form. `set` replaces keys, as --set does.

        In both, a class or function may stand wherever a key takes "file.py:name".
        With `seeds` it submits a job for each, as --seeds does, and returns them all.
        """
        folder = out if out is not None or isinstance(job, Mapping) else job
        if seeds is None and resume and folder is not None and Path(folder, "seeds.json").exists():
            raise InputError(f"{folder} holds several runs; resume them all with seeds=[]")
        # The job takes the files along, and its checkpoints keep them. A seed may have none yet.
        with CodeFiles(job, out, resume, keep=seeds is not None) as code:
            if isinstance(job, Mapping):
                job = code.with_names(job, Path())
            set = code.with_names(set or {}, Path())
            code.write()
            if seeds is None:
                return Training(self, *self._submit("train", job, set, out, resume)[0])
            listed = ",".join(f"{seed}-{seed}" for seed in seeds)
            if not listed and not resume:
                raise InputError("seeds is empty; give some, such as range(1, 6)")
            runs = self._submit("train", job, set, out, resume, seeds=listed or None)
            return [Training(self, *run) for run in runs]

    def tune(
        self,
        study: Settings,
        *,
        trial: Callable[..., object] | None = None,
        set: Mapping[str, Any] | None = None,
        out: StrPath | None = None,
        resume: bool = False,
    ) -> Study:
        """Submits a study file, or a dict of the same form. A learner drives it.

        With `trial`, a worker calls `trial(params)` for each. That returns its score, or calls
        `rollq.report`. Otherwise the dict's `trial.job` may itself be a dict, as `train` takes.
        """
        # A study's folder only names its files, so a resume and its best trial need them.
        with CodeFiles(study, out, resume, keep=True) as code:
            if trial is None:
                study = study_of_jobs(study, code)
            else:
                study, set = function_study(study, set or {}, trial, code)
            code.write()
            return Study(self, *self._submit("tune", study, set, out, resume)[0])

    def run(
        self,
        command: Sequence[StrPath | float],
        *,
        resource_class: str | None = None,
        cpus: float | None = None,
        gpus: float | None = None,
        files: Sequence[StrPath] = (),
        env: Mapping[str, object] | None = None,
        chdir: StrPath | None = None,
        memory: str | None = None,
        time_limit: float | str | None = None,
        stall_limit: float | str | None = None,
        retries: int | None = None,
        grace: float | str | None = None,
        pattern: str | None = None,
        priority: int | None = None,
    ) -> Command:
        """Submits a program with its arguments. The options are those of `rollq run`."""
        if isinstance(command, str | bytes | os.PathLike | Mapping):
            raise InputError(f"a command is a list such as ['./sim', '-v'], not {command!r:.80}")
        place = {"class": resource_class, "cpus": cpus, "gpus": gpus, "priority": priority}
        limits = {"memory": memory, "time_limit": time_limit, "stall_limit": stall_limit}
        attempts = {"retries": retries, "grace": grace, "pattern": pattern}
        sent = [files] if isinstance(files, str | os.PathLike) else list(files)
        options = flags({**place, **limits, **attempts, "file": sent, "env": env, "chdir": chdir})
        if self._submitter is None:
            self._submitter = Conversation(self._rollq(), self._words("submit"))
        # Relative paths start at the present folder, and the variables may name another broker.
        here = (os.getcwd(), os.environ.get("ROLLQ_SERVER"), os.environ.get("ROLLQ_PROFILE"))
        return Command(self, self._submitter.ask([*options, "--", *map(str, command)], here)["job"])

    def job(self, id_or_name: str) -> Job:
        """The Training, Study or Command that was submitted earlier, by anyone."""
        status = self._ask("status", id_or_name)
        kind = Command if "command" in status else Study if "counts" in status else Training
        return kind(self, status["job"])

    def jobs(self) -> list[Row]:
        """The status of every job on the broker, oldest first."""
        return cast(list[Row], self._ask("status")["jobs"])

    def workers(self) -> list[Row]:
        return cast(list[Row], self._ask("workers")["workers"])

    def clean(self, job: Job | None = None) -> list[str]:
        """Removes from the broker all fetched jobs, or one ended job. Returns their ids."""
        removed = cast(list[str], self._ask("clean", job.id if job else None)["removed"])
        self._unfetched.difference_update(removed)
        return removed

    def start_worker(
        self,
        resource_class: str | Sequence[str] = "cpu",
        *,
        cpus: int | None = None,
        devices: Sequence[int | str] | None = None,
        name: str | None = None,
        exec: Literal["auto", "always", "never"] | None = None,
        python: StrPath | None = None,
        cache_limit: str | None = None,
        pin: bool = True,
    ) -> Worker:
        """Starts a worker on this machine, and returns once it has reached the broker."""
        classes = resource_class if isinstance(resource_class, str) else ",".join(resource_class)
        gpus = None if devices is None else ",".join(map(str, devices)) or "none"
        offer = {"class": classes, "cpus": cpus, "devices": gpus, "no_pin": not pin}
        rest = {"name": name, "exec": exec, "python": python, "cache_limit": cache_limit}
        words = [*self._broker, *flags({**offer, **rest})]
        worker = Worker(find_program("worker", self._programs), words, self._brief_limit)
        self._workers.append(worker)
        return worker

    def _rollq(self) -> Path:
        return find_program("rollq", self._programs)

    def _words(
        self, command: str, argument: str | None = None, patient: bool = False, **options: object
    ) -> list[str]:
        options["wait_limit"] = self._wait_limit if patient else self._brief_limit
        if argument == "":
            raise InputError("the name of a job or file is empty")
        return [command, *self._broker, *flags(options), *(["--", argument] if argument else [])]

    def _ask(
        self,
        command: str,
        argument: str | None = None,
        *,
        patient: bool = False,
        timeout: float | None = None,
        **options: object,
    ) -> Row:
        words = self._words(command, argument, patient, **options)
        return ask(self._rollq(), words, timeout=timeout)

    def _submit(
        self,
        command: str,
        settings: Settings,
        changes: Mapping[str, Any] | None,
        out: StrPath | None,
        resume: bool,
        seeds: str | None = None,
    ) -> list[tuple[str, str | None]]:
        if isinstance(settings, Mapping):
            file, given = "-", toml_file(settings)
        else:
            file, given = os.fspath(settings), b""
        words = self._words(
            command, file, detach=True, set=overrides(changes), out=out, resume=resume, seeds=seeds
        )
        answer = ask(self._rollq(), words, given)
        jobs = answer.get("runs", [answer])
        self._unfetched.update(job["job"] for job in jobs)
        return [(job["job"], job.get("out")) for job in jobs]

    def _follow(self, job: str, callback: Callable[[Row], object], timeout: float | None) -> None:
        words = self._words("metrics", job, patient=True, follow=True)
        with running(self._rollq(), words, timeout) as process:
            while (row := process.read()) is not None:
                callback(row)
            if process.wait() != 0:
                raise process.failure()


def _warn_of_loss(jobs: set[str]) -> None:
    if jobs:
        LOG.warning(
            "the private broker ends, and takes with it the results of %s; to keep a job's, "
            "submit it with `out` and wait for it, or call `fetch`",
            ", ".join(sorted(jobs)),
        )


def local(
    *,
    cpus: int | None = None,
    devices: Sequence[int | str] | None = None,
    wait_limit: float | None = None,
    programs: StrPath | None = None,
) -> Client:
    """A client of a private broker with a learner and a worker, on this machine.

    They end with the client, and so do their jobs: fetch what you want to keep.
    """
    gpus = None if devices is None else ",".join(map(str, devices)) or "none"
    words = ["local", "--json", *flags({"cpus": cpus, "devices": gpus})]
    fleet = Process(find_program("rollq", programs), words)
    client = Client(profile=fleet.answer()["profile"], wait_limit=wait_limit, programs=programs)
    client._fleet = fleet
    client._warn_of_loss = weakref.finalize(client, _warn_of_loss, client._unfetched)
    return client
