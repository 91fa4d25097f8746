"""A real Jupyter kernel, driven as a notebook's front end drives it."""

import ast
import re
import textwrap

from cluster import BIN, ROOT
from jupyter_client import KernelManager
from programs import PATIENCE


class Cell:
    """`displays` has each HTML that the cell has shown, and `error` its exception as text."""

    def __init__(self, client, code):
        self._client = client
        self._id = client.execute(textwrap.dedent(code), stop_on_error=False)
        self.stdout, self.displays, self.error, self.is_over = "", [], None, False

    def _take_message(self):
        message = self._client.get_iopub_msg(timeout=PATIENCE)
        kind, content = message["msg_type"], message["content"]
        if message["parent_header"].get("msg_id") != self._id:
            return
        if kind == "stream" and content["name"] == "stdout":
            self.stdout += content["text"]
        elif "text/html" in content.get("data", {}):
            self.displays.append(content["data"]["text/html"])
        elif kind == "error":
            self.error = f"{content['ename']}: {content['evalue']}"
        self.is_over = content.get("execution_state") == "idle"

    def shows(self, pattern):
        while not (self.displays and re.search(pattern, self.displays[-1])):
            assert not self.is_over, f"it never showed {pattern!r}: {self.error}"
            self._take_message()

    def finish(self):
        while not self.is_over:
            self._take_message()
        return self


class Kernel:
    def __init__(self, cluster):
        own = {"PYTHONPATH": str(ROOT / "python"), "ROLLQ_BIN": str(BIN)}
        own["IPYTHONDIR"] = str(cluster.folder / "ipython")
        self._manager = KernelManager(
            connection_file=str(cluster.folder / f"{id(self)}.json"), ip="127.0.0.1"
        )
        self._manager.start_kernel(cwd=cluster.folder, env=cluster.env | own)
        self._client = self._manager.client()
        self._client.start_channels()
        self._client.wait_for_ready(PATIENCE)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._client.stop_channels()
        self._manager.shutdown_kernel(now=True)

    def start(self, code):
        return Cell(self._client, code)

    def run(self, code):
        cell = self.start(code).finish()
        assert cell.error is None, cell.error
        return cell

    def fail(self, code):
        error = self.start(code).finish().error
        assert error is not None
        return error

    def value(self, expression):
        return ast.literal_eval(self.run(f"print(repr(({expression})))").stdout)

    def interrupt(self):
        self._manager.interrupt_kernel()
