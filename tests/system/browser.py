"""Headless Chromium, driven over its DevTools pipe."""

import base64
import contextlib
import json
import os
import select
import shutil
import signal
import subprocess
from pathlib import Path

from programs import PATIENCE, eventually

CHROMIUM = shutil.which("chromium-headless-shell") or shutil.which("chromium")
FLAGS = (
    "--headless",
    "--remote-debugging-pipe",
    # Its sandbox does not start as root.
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1280,900",
)


class Browser:
    """One tab. `requests` has each address that it asked for, and `faults` what went wrong."""

    def __init__(self, folder):
        assert CHROMIUM, "Chromium is missing; run: scripts/setup test"
        self._process = subprocess.Popen(
            # It takes commands on descriptor 3 and answers on 4.
            [
                *("sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh"),
                *(CHROMIUM, *FLAGS, f"--user-data-dir={folder}", "about:blank"),
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self._unread = b""
        self._calls = 0
        self._session = {}
        self.requests = []
        self.faults = []
        tab = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **tab, flatten=True)
        for domain in ("Runtime", "Network", "Log"):
            self.call(f"{domain}.enable")

    def close(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], PATIENCE)[0], "Chromium is silent"
            more = os.read(self._process.stdout.fileno(), 1 << 20)
            assert more, "Chromium has ended"
            self._unread += more
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)

    def call(self, method, **params):
        self._calls += 1
        message = {"id": self._calls, "method": method, "params": params} | self._session
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while (answer := self._receive()).get("id") != self._calls:
            event, about = answer.get("method"), answer.get("params")
            if event == "Network.requestWillBeSent":
                self.requests.append(about["request"]["url"])
            elif event in {"Runtime.exceptionThrown", "Log.entryAdded"}:
                self.faults.append(about)
        assert "result" in answer, answer
        return answer["result"]

    def value(self, script):
        answer = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def open(self, url):
        self.call("Page.navigate", url=url)

    def each(self, selector, what="innerText"):
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.value(f"{found}.map((node) => node.{what})")

    def shows(self, text, selector="body"):
        """Waits for an element with that text in it, and returns all of its text."""
        return eventually(
            lambda: next((shown for shown in self.each(selector) if text in shown), None),
            f"{text!r} in {selector}",
        )

    def press(self, selector, text):
        self.shows(text, selector)
        self.each(selector, f"innerText.includes({json.dumps(text)}) && node.click()")

    def point_at(self, selector):
        """Moves the mouse to the middle of the first such element."""
        self.each(selector, "scrollIntoView({block: 'center'})")
        box = self.each(selector, "getBoundingClientRect().toJSON()")[0]
        place = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        self.call("Input.dispatchMouseEvent", type="mouseMoved", **place)

    def prefer(self, scheme):
        feature = {"name": "prefers-color-scheme", "value": scheme}
        self.call("Emulation.setEmulatedMedia", features=[feature])

    def photograph(self, name):
        """Keeps the whole page in the folder that ROLLQ_TEST_SCREENSHOTS names, if it is set."""
        if not (folder := os.environ.get("ROLLQ_TEST_SCREENSHOTS")):
            return
        clip = self.call("Page.getLayoutMetrics")["cssContentSize"] | {"scale": 1}
        shot = self.call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        Path(folder, f"{name}.png").write_bytes(base64.b64decode(shot["data"]))
