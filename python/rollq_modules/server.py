"""Keeps the objects that the parent has opened, and answers its calls, one at a time."""

import os
import socket
import sys
from collections.abc import Callable
from typing import Any

import torch
from rollq_host.faults import FatalError, WorkerGone, users_traceback
from rollq_host.wire import Channel

from .actor import Actor
from .actor_critic import ActorCritic
from .inspection import Inspection
from .learner import UserAlgorithm
from .shared_memory import HEADER, Message, SharedMemory, Values
from .trainer import Trainer

_ACT, _DONE, _FAILED = b"a", b"d", b"f"
_KINDS: dict[str, Callable[[Values], Any]] = {
    "actor": Actor,
    "actor_critic": ActorCritic,
    "algorithm": UserAlgorithm,
    "inspection": Inspection,
    "trainer": Trainer,
}


class Server:
    def __init__(self, memory: SharedMemory) -> None:
        self._memory = memory
        self._objects: dict[int, Any] = {}
        self._threads = 0

    def serve(self, descriptor: int) -> None:
        while order := os.read(descriptor, 1):
            answer = _DONE
            try:
                if order == _ACT:
                    _, _, actor, rows, seed = HEADER.unpack_from(self._memory.bytes)
                    if self._threads != 1:
                        self._use_threads(1)
                    self._objects[actor].act(self._memory, rows, seed)
                else:
                    self._memory.write(*self._answer(self._memory.read()))
            except (Exception, SystemExit) as error:
                self._memory.write({"error": _explain(error)}, {})
                answer = _FAILED
            os.write(descriptor, answer)

    def _answer(self, calls: list[Message]) -> Message:
        """Only the last call's answer is wanted."""
        answer: Message | None = None
        for values, arrays in calls:
            method = values["method"]
            if method == "close":
                self._objects.pop(values["object"], None)
            elif method == "arithmetic":
                kind = f"PyTorch {torch.__version__}, {torch.backends.cpu.get_cpu_capability()}"
                answer = {"arithmetic": kind}, {}
            elif method == "open":
                self._use_threads(values["threads"])
                self._objects[values["object"]] = _KINDS[values["kind"]](values)
            else:
                self._use_threads(values["threads"])
                called = self._objects[values["object"]]
                if "part" in values:
                    called = called.parts[values["part"]]
                answer = getattr(called, method)(values, arrays)
        return answer or ({}, {})

    def _use_threads(self, threads: int) -> None:
        if threads != self._threads:
            torch.set_num_threads(threads)
            self._threads = threads


def _explain(error: BaseException) -> str:
    if isinstance(error, FatalError):
        return str(error)
    if isinstance(error, ModuleNotFoundError):
        return (
            f"{sys.executable} cannot import '{error.name}'; install its package there, or add its "
            f"file to model.files\n{users_traceback(error)}"
        )
    # PyTorch has several frames around each call of a module, which would crowd the user's out.
    return users_traceback(error, hidden=(torch.nn.modules.module.__file__,))


def serve(channel: Channel) -> None:
    descriptors = socket.recv_fds(channel.socket, 1, 2, socket.MSG_CMSG_CLOEXEC)[1]
    if not descriptors:
        raise WorkerGone
    server = Server(SharedMemory(descriptors[0]))
    torch.set_grad_enabled(False)
    sys.path.insert(0, os.getcwd())
    channel.send({})
    server.serve(channel.socket.fileno())
