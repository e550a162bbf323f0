#!/usr/bin/python3
"""Redeploys and restarts a watched nginx under load with no pause, and checks its verdicts by gcov. Needs root."""
import argparse
import contextlib
import itertools
import json
import os
import shutil
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import Cgroup, Daemon, need, process_group, run, wait_until  # noqa: E402
from support.bench import Row, report  # noqa: E402
from support.debian_source import fetch_source  # noqa: E402
from support.environment import CACHE_DIR  # noqa: E402

BUILDS = {"optimized": ("-O2 -g", ""), "gcov": ("-O0 --coverage", "--coverage")}
CONFIG = """user root; worker_processes 2; pid nginx.pid; error_log error.log;
events {{}}
http {{
    access_log access.log;
    server {{ listen unix:{folder}/back; location / {{ empty_gif; }} }}
    server {{
        listen unix:{folder}/front; root {folder};
        location /proxy {{ proxy_pass http://unix:{folder}/back; }}
        location /list/ {{ alias {folder}/; autoindex on; }}
    }}
}}
"""
REQUESTS = ("/nginx.conf", "/proxy", "/list/", "/absent")


def build_nginx() -> Path:
    source = CACHE_DIR / "nginx"
    if (source / "built").exists():
        return source
    shutil.rmtree(source, ignore_errors=True)
    source.mkdir(parents=True)
    run(["tar", "xf", fetch_source("nginx", source), "--strip-components=1"], cwd=source)
    for name, (compiling, linking) in BUILDS.items():
        run(["./configure", f"--builddir={name}", f"--with-cc-opt={compiling} -w", f"--with-ld-opt={linking}",
             "--without-http_rewrite_module", "--without-pcre"], cwd=source, timeout=600)
        run([need("make"), "-j2", "-f", f"{name}/Makefile", "binary"], cwd=source, timeout=1800)
    (source / "built").touch()
    return source


def ask(folder: Path, path: str) -> bool:
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as client:
        client.settimeout(5)
        client.connect(str(folder / "front"))
        client.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        return client.makefile("rb").read().startswith(b"HTTP/1.1")
    return False


@contextlib.contextmanager
def load(folder: Path) -> Iterator[None]:
    def send() -> None:
        for path in itertools.cycle(REQUESTS):
            if done.wait(0.001):
                return
            ask(folder, path)

    done, thread = threading.Event(), threading.Thread(target=send)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def another_build(program: Path, number: int, output: Path) -> None:
    """The same code under another build-id."""
    build_id = run([need("readelf"), "-n", program]).stdout.split("Build ID: ")[1].split()[0]
    old = bytes.fromhex(build_id)
    output.write_bytes(program.read_bytes().replace(old, number.to_bytes(len(old), "big")))
    output.chmod(0o755)


@contextlib.contextmanager
def serving(folder: Path, cgroup: Cgroup) -> Iterator[None]:
    command = [folder / "sbin" / "nginx", "-p", folder, "-c", "nginx.conf", "-e", "error.log"]
    environment = {"GCOV_PREFIX": str(folder / "counts"), "GCOV_PREFIX_STRIP": "0"}
    for arguments in ["-t", "-q"], []:
        with process_group(command + arguments, env=environment, preexec_fn=cgroup.enter) as process:
            assert process.wait(60) == 0
    for path in REQUESTS:
        wait_until(lambda: ask(folder, path), "nginx to answer")
    yield
    os.kill(int(wait_until((folder / "nginx.pid").read_text)), signal.SIGQUIT)
    wait_until(lambda: not (cgroup.path / "cgroup.procs").read_text(), "nginx to end")


def prepare(folder: Path, program: Path) -> Path:
    for name in "sbin", "logs":
        (folder / name).mkdir(parents=True)
    (folder / "nginx.conf").write_text(f"env GCOV_PREFIX; {CONFIG.format(folder=folder)}")
    return Path(shutil.copy(program, folder / "sbin"))


def gcov_truth(folder: Path, source: Path, cgroup: Cgroup) -> set[str]:
    """The functions that run under the same use."""
    prepare(folder, source / "gcov" / "nginx")
    with serving(folder, cgroup):
        pass
    ran = set()
    for counts in (folder / "counts").rglob("*.gcda"):
        notes = shutil.copy(Path("/", counts.relative_to(folder / "counts")).with_suffix(".gcno"), counts.parent)
        found = json.loads(run([need("gcov"), "--json-format", "--stdout", notes], cwd=counts.parent).stdout)
        ran |= {f["name"] for file in found["files"] for f in file["functions"] if f["execution_count"]}
    return ran


def measure(folder: Path, deploys: int, source: Path) -> list[Row]:
    program = prepare(folder, source / "optimized" / "nginx")
    with Cgroup() as cgroup:
        ran = gcov_truth(folder / "truth", source, cgroup)
        with Daemon(folder, "--cgroup", cgroup.path, frequency=99) as daemon, load(folder):
            def judge(*arguments: object) -> dict:
                (binary,) = daemon.json("deadcode", "--binary", program, *arguments)["binaries"]
                return binary

            daemon.run("watch", program)
            wrong = set()
            for number in range(1, deploys + 1):
                with serving(folder, cgroup):
                    another_build(source / "optimized" / "nginx", number, program.with_name("next"))
                    program.with_name("next").rename(program)
            with serving(folder, cgroup):
                wait_until(lambda: judge("--min-watched", "5s")["evidence"]["status"] == "sufficient", "a verdict")
                for binary in judge("--min-watched", 0), (final := judge("--min-watched", "5s")):
                    wrong |= ran & {function["name"] for function in binary["functions"]}
    assert not wrong, f"these ran, and are listed: {sorted(wrong)}"
    return [
        Row("functions that gcov saw run", len(ran), at_least=400),
        Row("builds followed", len(final["observed"]["builds"]), at_least=deploys + 1),
        Row("restarts of the count", int(bool(final["observed"]["restart"])), at_most=0),
        Row("functions listed as dead", len(final["functions"]), at_least=400),
        Row("of those, seen to run by gcov", len(wrong), at_most=0),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--deploys", type=int, default=20, help="how many (default: 20)")
    options = parser.parse_args()
    source = build_nginx()
    with tempfile.TemporaryDirectory(prefix="profd-bench-") as name:
        return report(measure(Path(name), options.deploys, source))


if __name__ == "__main__":
    sys.exit(main())
