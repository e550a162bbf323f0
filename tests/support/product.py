"""Drives profd and profctl as a user would."""
import json
import re
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .environment import BUILD_DIR
from .process import run, wait_until

FREQUENCY_HZ = 4000
_SANITIZER_REPORT = re.compile(r"(Address|Leak|Thread|UndefinedBehavior)Sanitizer|: runtime error: ")


def _check_log(log: str | bytes | None) -> None:
    assert not _SANITIZER_REPORT.search(log if isinstance(log, str) else repr(log)), log


def profctl(*arguments: Any, **settings: Any) -> subprocess.CompletedProcess:
    """Runs profctl, with the settings of run(). Pass --socket or --db: the default is the host's own daemon."""
    result = run([BUILD_DIR / "profctl", *arguments], **settings)
    _check_log(result.stderr)
    return result


class Profctl:
    """profctl bound to one source of data: Profctl("--db", path) or Profctl("--socket", path)."""

    def __init__(self, *source: Any) -> None:
        self._source = source

    def run(self, *arguments: Any, **settings: Any) -> subprocess.CompletedProcess:
        return profctl(*self._source, *arguments, **settings)

    def json(self, *arguments: Any) -> Any:
        return json.loads(self.run(*arguments, "--json").stdout)


class Daemon(Profctl):
    """A private profd with its files in `folder`, sampling inside a `with` block. It must exit cleanly.

    `flags` name the target. `config` is the text of its config file, and `wrapper` a command that execs it.
    """

    def __init__(self, folder: Path, *flags: Any, frequency: int | None = FREQUENCY_HZ,
                 flush_interval: str = "10s", analysis_interval: str = "5m", config: str = "", db: Path | None = None,
                 wrapper: Sequence[Any] = ()) -> None:
        assert "--pid" in flags or "--cgroup" in flags, "whole-host mode is tested in a guest"
        self.db = db or folder / "profd.db"
        self.socket = folder / "profd.sock"
        self._log = folder / "profd.log"
        (folder / "profd.conf").write_text(config)
        self._argv = [*wrapper, BUILD_DIR / "profd", "--config", folder / "profd.conf", "--db", self.db,
                      "--socket", self.socket, *(("--frequency", frequency) if frequency else ()),
                      "--flush-interval", flush_interval, "--analysis-interval", analysis_interval, *flags]
        if "cpu_budget" not in config:  # tests count on the rate that they ask for
            self._argv += ["--cpu-budget", "off"]
        super().__init__("--socket", self.socket)

    def start(self) -> None:
        """Does not wait for it to answer."""
        with self._log.open("ab") as log:
            self.process = subprocess.Popen([str(a) for a in self._argv], stdin=subprocess.DEVNULL, stdout=log,
                                            stderr=log)

    def __enter__(self) -> "Daemon":
        self.start()
        try:
            wait_until(self._answers, "profd to answer")
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @property
    def log(self) -> str:
        return self._log.read_text(errors="backslashreplace")

    def stop(self) -> None:
        """Ends it with SIGTERM, unless the test has already stopped, killed or waited for it."""
        if self.process.returncode is None:
            # In this order: SIGCONT at its exit would cancel the stop that LeakSanitizer waits for.
            self.process.send_signal(signal.SIGCONT)
            self.process.terminate()
            try:
                assert self.process.wait(60) == 0, self.log
            finally:
                self.kill()
        _check_log(self.log)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def _answers(self) -> bool:
        assert self.process.poll() is None, f"profd exited with {self.process.returncode}:\n{self.log}"
        return self.socket.exists() and self.run("status", status=None).returncode == 0


def imported(db: Path, *arguments: Any) -> Profctl:
    """The database `db` after `profctl import ARGUMENTS`."""
    ctl = Profctl("--db", db)
    ctl.run("import", *arguments)
    return ctl
