"""Answers a worker's requests, one at a time."""

import os
import sys

from .evaluation import evaluate
from .faults import Lifeline, Watchdog
from .group import Group
from .loading import read_params
from .multi import MultiGroup, OneAgentError
from .single import SingleGroup
from .vector import VectorGroup
from .wire import CALLS, KINDS, Channel, Message


def _group_type(env: Message) -> type[Group]:
    if KINDS[env["kind"]] != "gymnasium":
        return MultiGroup
    return VectorGroup if env.get("vector") else SingleGroup


class Server:
    def __init__(self, channel: Channel, lifeline: Lifeline) -> None:
        self._channel, self._lifeline = channel, lifeline
        self._watchdog = Watchdog()
        self._env: Message = {}
        self._group: Group | None = None
        # Only now, so that no file of the user's can stand in for a module that the host needs.
        sys.path.insert(0, os.getcwd())

    def serve(self) -> None:
        try:
            self._answer_all()
        finally:
            self._watchdog.disarm()
            if self._group:
                self._group.close()

    def _answer_all(self) -> None:
        try:
            while True:
                request = self._channel.receive()
                call = CALLS[request.get("call", 0)]
                reply = self._open(request) if call == "open" else self._answer(call, request)
                self._watchdog.disarm()
                self._channel.send(reply)
        finally:
            self._lifeline.ignore()

    def _open(self, request: Message) -> Message:
        self._env = request["env"]
        self._watchdog.start(self._env.get("timeout_seconds", 0))
        try:
            self._open_as(_group_type(self._env), request)
        except OneAgentError:
            self._open_as(SingleGroup, request)
        return {}

    def _open_as(self, kind: type[Group], request: Message) -> None:
        if self._group:
            self._group.close()
        self._group = kind(request, self._go_on)
        self._group.open()

    def _answer(self, call: str, request: Message) -> Message:
        group = self._group
        assert group
        if "normalizers" in request:
            group.normalizers.set(request["normalizers"])
        if call == "evaluate":
            return evaluate(group, self._env, request, self._channel)
        self._watchdog.arm()
        if request.get("params"):
            group.params = read_params(request["params"])
        if call == "step":
            return group.step(request)
        if call == "decide":
            return group.decide(request)
        if call == "reset":
            return group.reset(request)
        if call == "describe":
            return group.describe(request["seeds"][0])
        if call == "moments":
            return {"normalizers": group.normalizers.take_moments()}
        if call == "save":
            return group.save()
        group.load(request)
        return {}

    def _go_on(self) -> None:
        self._watchdog.extend()
        self._channel.send({"working": True})
