#!/usr/bin/python3
"""Checks the verdicts on the blocks of real programs against traces by QEMU. Needs root, Go and rustc."""
import argparse
import os
import re
import shutil
import signal
import socket
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import Compiler, Profctl, need, run, wait_until  # noqa: E402
from support.bench import Row, report  # noqa: E402
from support.blocks import Blocks, Flag, block_states, wrongly_dead  # noqa: E402
from support.environment import CACHE_DIR, PROGRAMS_DIR  # noqa: E402
from support.real_programs import KEPT, real_program  # noqa: E402
from support.trace import Tracer  # noqa: E402

# Runs the program with these arguments in the folder, and returns what it printed.
Start = Callable[..., str]

NGINX = """daemon off; master_process off; env GCOV_PREFIX; user root; pid nginx.pid; error_log error.log;
events {{}}
http {{
    access_log access.log;
    server {{
        listen unix:{folder}/socket; root {folder}/site;
        location /list/ {{ alias {folder}/site/; autoindex on; }}
        location /gif {{ empty_gif; }}
    }}
}}
"""
EPOLL_WAIT = ("232", "281")  # on x86-64, with and without a signal mask
NINJA = """rule copy\n  command = cp $in $out\n  description = COPY $out
build b: copy a\nbuild c: copy b\nbuild all: phony c\ndefault all\n"""


def sqlite(start: Start, folder: Path) -> str:
    return re.sub(r" *[\d.]+s$", "", start("--memdb", "--size", 2, "--verify"), flags=re.M)


def nginx(start: Start, folder: Path) -> str:
    def settle() -> None:
        """So that it meets the same events one at a time in every run, and takes the same paths."""
        wait_until(lambda: Path(f"/proc/{pid}/syscall").read_text().split()[0] in EPOLL_WAIT, "nginx to be idle")

    def ask(path: str) -> str:
        with socket.socket(socket.AF_UNIX) as client:
            settle()
            client.connect(str(folder / "socket"))
            settle()
            client.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
            reply = client.makefile(encoding="latin-1").read()
            settle()
        return re.sub("Date: .*", "", reply)

    for name in "site", "logs":
        (folder / name).mkdir()
    (folder / "site/page.html").write_text("A page.\n")
    os.utime(folder / "site/page.html", (10**9, 10**9))
    (folder / "nginx.conf").write_text(NGINX.format(folder=folder))
    with ThreadPoolExecutor() as pool:
        server = pool.submit(start, "-p", folder, "-c", "nginx.conf", "-e", "error.log")
        pid = int(wait_until(lambda: (folder / "nginx.pid").exists() and (folder / "nginx.pid").read_text()))
        try:
            replies = "".join(map(ask, ("/page.html", "/list/", "/gif", "/absent", "/%zz")))
            settle()
        finally:
            os.kill(pid, signal.SIGTERM)
        return server.result() + replies


def ninja(start: Start, folder: Path) -> str:
    (folder / "build.ninja").write_text(NINJA)
    (folder / "a").write_text("text\n")
    return start("-j1", "-d", "explain") + (folder / "c").read_text()


def plain(start: Start, folder: Path) -> str:
    return start()


def build(name: str, folder: Path, kept: Path) -> Path:
    if name == "rust":
        run([need("rustc"), "-O", "-g", PROGRAMS_DIR / "blocks.rs", "-o", folder / name], timeout=300)
    elif name == "go":
        run([need("go"), "build", "-o", folder / name, PROGRAMS_DIR / "blocks.go"], timeout=300,
            env=os.environ | {"GOCACHE": str(CACHE_DIR / "go"), "CGO_ENABLED": "0"})
    else:
        shutil.copy(real_program(*name.split("-"), kept), folder / name)
    return folder / name


JOBS = {**{f"{job.__name__}-{compiler}": job for job in (sqlite, nginx, ninja) for compiler in ("gcc", "clang")},
        "rust": plain, "go": plain}


def steady_in_go(program: Path, states: list[tuple[str, range, str]]) -> list[tuple[str, range, str]]:
    """Go's runtime takes other paths in each run, and preempts any function through its call of morestack."""
    listing = run([need("objdump"), "-d", "--no-show-raw-insn", program], timeout=300).stdout
    calls = {int(address, 16) for address in re.findall(r"(?m)^ *(\w+):.*<runtime\.morestack", listing)}
    return [(name, code, state) for name, code, state in states
            if calls.isdisjoint(code) and not re.match(r"(runtime|sync|internal)[./]|aeshash|memeq|gcWrite", name)]


def measure(name: str, folder: Path, kept: Path) -> list[Row]:
    program, ctl, work = build(name, folder, kept), Profctl("--db", folder / "db"), folder / "work"
    executed: set[int] = set()
    settings = {"cwd": work, "env": {"PATH": "/usr/bin:/bin"}, "timeout": 300}

    def traced(*arguments: object) -> str:
        trace = Tracer(folder, Compiler(folder))(program, *arguments, period=10**8, **settings)
        executed.update(trace.truth().instructions)
        return trace.stdout

    def output(start: Start) -> str:
        shutil.rmtree(work, ignore_errors=True)
        work.mkdir()
        return JOBS[name](start, work)

    output(traced)
    unwatched = output(lambda *arguments: run([program, *arguments], **settings).stdout)
    watched = output(lambda *arguments: ctl.run("record", "--probe", "--lines", "--", program, *arguments,
                                                **settings).stdout)
    blocks, states = Blocks(program), block_states(ctl, program)
    wrong = wrongly_dead(steady_in_go(program, states) if name == "go" else states, executed)
    broken = blocks.broken_promises(executed)
    for problem in (wrong + broken)[:20]:
        print(name, *problem, file=sys.stderr)
    unrun = [state for _, code, state in states if executed.isdisjoint(code)]
    return [Row(f"{name}: blocks", len(blocks.all)),
            Row("  that ran", len(states) - len(unrun), at_least=500),
            Row("  of which called dead", len(wrong), at_most=0),
            Row("  of the rest, called dead", 100 * unrun.count("never-entered") / len(unrun), "%", at_least=90),
            Row("  that the trace contradicts", len(broken), at_most=0),
            Row("  probes within an instruction", len(blocks.misplaced_probes()), at_most=0),
            Row("  functions left unproven", sum(bool(block.flags & Flag.UNPROVEN) for block in blocks.all)),
            Row("  outputs that differ", int(not unwatched or watched != unwatched), at_most=0)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=JOBS, action="append", help="a program to check (default: all)")
    parser.add_argument("--programs", type=Path, default=KEPT, help="where the real programs are built and kept")
    options, status = parser.parse_args(), 0
    for name in options.only or JOBS:
        with tempfile.TemporaryDirectory(prefix="profd-bench-") as folder:
            status |= report(measure(name, Path(folder), options.programs))
    return status


if __name__ == "__main__":
    sys.exit(main())
