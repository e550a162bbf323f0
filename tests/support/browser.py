"""Headless Chromium, driven with real input events through the DevTools protocol on a pair of pipes."""
import base64
import contextlib
import json
import os
import select
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .environment import need
from .process import process_group, wait_until

_FLAGS = ("--headless", "--remote-debugging-pipe", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage",
          "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-extensions",
          "--disable-crash-reporter", "--disable-smooth-scrolling", "--hide-scrollbars", "--no-proxy-server",
          "--host-resolver-rules=MAP * ~NOTFOUND")
_KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, "End": 35, "Home": 36, "ArrowLeft": 37, "ArrowUp": 38,
              "ArrowRight": 39, "ArrowDown": 40}


class Browser:
    """One tab. `requests` and `problems` are those since the last load()."""

    def __init__(self, commands: int, replies: int) -> None:
        self._commands, self._replies = commands, replies
        self._unread = b""
        self._last_id = 0
        self._session: dict[str, str] = {}
        self.requests: list[str] = []
        self.problems: list[Any] = []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.resize(1280, 900)

    def _receive(self) -> Any:
        while b"\0" not in self._unread:
            assert select.select([self._replies], [], [], 120)[0], "Chromium does not answer"
            data = os.read(self._replies, 1 << 20)
            assert data, "Chromium has ended"
            self._unread += data
        message, self._unread = self._unread.split(b"\0", 1)
        return json.loads(message)

    def call(self, method: str, **params: Any) -> Any:
        self._last_id += 1
        request = {"id": self._last_id, "method": method, "params": params, **self._session}
        os.write(self._commands, json.dumps(request).encode() + b"\0")
        while (message := self._receive()).get("id") != self._last_id:
            event = message.get("method")
            if event == "Network.requestWillBeSent":
                self.requests.append(message["params"]["request"]["url"])
            elif event in ("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded"):
                self.problems.append(message["params"])
        assert "error" not in message, message
        return message["result"]

    def evaluate(self, expression: str) -> Any:
        """Awaits a promise."""
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def settle(self) -> None:
        """Waits until what has happened so far is drawn."""
        self.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")

    def load(self, page: Path, fragment: str = "") -> None:
        self.call("Page.navigate", url="about:blank")
        self.requests, self.problems = [], []
        self.call("Page.navigate", url=page.as_uri() + fragment)
        self.wait_until_drawn()

    def wait_until_drawn(self) -> None:
        wait_until(lambda: self.evaluate("document.querySelector('main')?.ariaBusy == 'false'") or self.problems,
                   "the page to be drawn")
        self.settle()
        assert not self.problems

    def resize(self, width: int, height: int) -> None:
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)

    def prefer(self, scheme: str) -> None:
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.settle()

    def texts(self, selector: str) -> list[str]:
        """The text of each visible element that fits."""
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})]"
                             ".filter(e => e.checkVisibility()).map(e => e.textContent)")

    def text(self, selector: str) -> str:
        return " ".join(self.texts(selector))

    def place(self, selector: str, across: float = 0.5, down: float = 0.5) -> tuple[float, float]:
        """Scrolls an element into the window, and gives a point in it."""
        box = self.evaluate(f"{{ const e = document.querySelector({json.dumps(selector)});"
                            "e.scrollIntoView({block: 'nearest'}); e.getBoundingClientRect().toJSON() }")
        self.settle()
        return box["x"] + across * box["width"], box["y"] + down * box["height"]

    def mouse(self, kind: str, x: float, y: float, **more: Any) -> None:
        self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, **more)

    def move(self, x: float, y: float) -> None:
        self.mouse("mouseMoved", x, y)
        self.settle()

    def click(self, x: float, y: float, shift: bool = False) -> None:
        self.mouse("mouseMoved", x, y)
        for kind in ("mousePressed", "mouseReleased"):
            self.mouse(kind, x, y, button="left", clickCount=1, modifiers=8 * shift)
        self.settle()

    def wheel(self, x: float, y: float, pixels: float) -> None:
        self.mouse("mouseWheel", x, y, deltaX=0, deltaY=pixels)
        self.settle()

    def press(self, key: str, shift: bool = False) -> None:
        for kind in ("keyDown", "keyUp"):
            self.call("Input.dispatchKeyEvent", type=kind, key=key, windowsVirtualKeyCode=_KEY_CODES.get(key, 0),
                      modifiers=8 * shift)
        self.settle()

    def fill(self, selector: str, text: str) -> None:
        """Types over what a field holds."""
        self.click(*self.place(selector, 0.2))
        self.evaluate("document.activeElement.select()")
        self.call("Input.insertText", text=text)
        self.settle()

    def screenshot(self, path: Path) -> None:
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))


@contextlib.contextmanager
def open_browser() -> Iterator[Browser]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        # Chromium reads descriptor 3 and writes descriptor 4.
        argv = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", need("chromium"), *_FLAGS,
                f"--user-data-dir={home}"]
        with process_group(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                           env=os.environ | {"HOME": home, "TMPDIR": home}) as process:
            assert process.stdin and process.stdout
            yield Browser(process.stdin.fileno(), process.stdout.fileno())
