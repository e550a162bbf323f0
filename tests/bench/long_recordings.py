"""Long recordings of real programs, which forecasts.py thins. Each function starts a program under `record`."""
import contextlib
import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.watched_postgres import Postgres
from support import llvm_tool, need, process_group, run, wait_until
from support.real_programs import real_program
from support.redis import copy_redis

PERIOD_NS = 33_000
SAMPLE_BYTES = 32
FOREVER = ("sh", "-c", 'while "$@"; do :; done', "sh")
NGINX = """user root; daemon off; master_process off; pid nginx.pid; error_log error.log; events {{}}
http {{
    access_log /dev/null; keepalive_requests 1000; log_not_found off;
    server {{
        listen unix:{folder}/socket; root {folder};
        location /gif {{ empty_gif; }}
        location /list/ {{ alias {folder}/logs/; autoindex on; }}
    }}
}}
"""
SOURCE = "#include <regex>\nint f(char *s) { return regex_match(s, std::regex(s)); }\n"


@contextlib.contextmanager
def sampling(folder: Path, samples: int, *target: Any) -> Iterator[Any]:
    """Gives a function that says whether perf.data has about that many samples yet."""
    def enough() -> bool:
        assert perf.poll() is None, "perf or the program has ended"
        return output.exists() and output.stat().st_size >= samples * SAMPLE_BYTES

    output = folder / "partial.data"
    with process_group([need("perf"), "record", "-q", "-N", "--buildid-mmap", "--no-bpf-event", "-e", "cpu-clock:u",
                        "-c", PERIOD_NS, "-o", output, *target], 1 << 30, cwd=folder,
                       stdout=subprocess.DEVNULL) as perf:
        yield enough
        os.killpg(perf.pid, signal.SIGINT)
        perf.wait(60)
    output.rename(folder / "perf.data")


def repeat(folder: Path, samples: int, *command: Any) -> None:
    with sampling(folder, samples, *FOREVER, *command) as enough:
        wait_until(enough, "the samples", 1800)


def sqlite_command(folder: Path, built: Path) -> list[Any]:
    return [shutil.copy(real_program("sqlite", "clang", built), folder), "--memdb", "--size", 2]


def ninja_command(folder: Path, built: Path) -> list[Any]:
    (folder / "build.ninja").write_text("rule cc\n  command = cc $flags -c $in -o $out\n" + "".join(
        f"build out/{i % 50}/{i}.o: cc {' '.join(f'out/{j % 50}/{j}.o' for j in range(i // 2, i)[:8])}\n"
        f"  flags = -DNUMBER={i}\n" for i in range(3000)))
    return [shutil.copy(real_program("ninja", "clang", built), folder), "-C", folder, "-n"]


def clang_command(folder: Path, built: Path) -> list[Any]:
    (folder / "regex.cc").write_text(SOURCE)
    return [llvm_tool("clang++"), "-O2", "-c", folder / "regex.cc", "-o", folder / "regex.o"]


def nginx(folder: Path, built: Path, samples: int) -> None:
    (folder / "logs").mkdir()
    (folder / "nginx.conf").write_text(NGINX.format(folder=folder))
    requests = "".join(f"GET {path} HTTP/1.1\r\nHost: a\r\nUser-Agent: forecasts\r\nAccept: */*\r\n\r\n"
                       for path in ("/gif", "/nginx.conf", "/gif?a=1", "/list/", "/absent") * 20)
    with sampling(folder, samples, shutil.copy(real_program("nginx", "clang", built), folder), "-p", folder, "-c",
                  "nginx.conf", "-e", "error.log") as enough:
        wait_until((folder / "socket").exists, "nginx")
        time.sleep(0.2)
        while not enough():
            with socket.socket(socket.AF_UNIX) as client:
                client.connect(str(folder / "socket"))
                client.sendall(f"{requests}GET /gif HTTP/1.0\r\n\r\n".encode())
                client.makefile("rb").read()


def redis(folder: Path, built: Path, samples: int) -> None:
    path = folder / "socket"
    with sampling(folder, samples, copy_redis(folder / "bin"), "--port", 0, "--unixsocket", path, "--save",
                  "") as enough:
        wait_until(path.exists, "Redis")
        while not enough():
            run([need("redis-benchmark"), "-s", path, "-q", "-n", 10_000, "-P", 32, "-r", 100_000, "-t",
                 "set,get,incr,lpush,rpop,sadd,hset,spop,zadd,zpopmin,mset"])


def postgres(folder: Path, built: Path, samples: int) -> None:
    server = Postgres(max(Path("/usr/lib/postgresql").glob("*/bin")), folder)
    with contextlib.ExitStack() as stack:
        server.start(stack, 1)
        enough = stack.enter_context(sampling(folder, samples, "-p", server.process.pid))
        while not enough():
            run(server.pgbench("-n", "-T", 5))
    shutil.rmtree(server.data)


def python_command(folder: Path, built: Path) -> list[Any]:
    return ["/usr/bin/python3", "-c", "import argparse, ast, difflib, json; text = open(argparse.__file__).read(); "
            "other = ast.unparse(ast.parse(text)); json.dumps(list(difflib.unified_diff(text.split(), other.split())))"]


def gcc_command(folder: Path, built: Path) -> list[Any]:
    return [run([need("gcc"), "-print-prog-name=cc1"]).stdout.strip(), "-quiet", "-O2", "-w", "-imultiarch",
            run(["gcc", "-print-multiarch"]).stdout.strip(),
            real_program("sqlite", "clang", built).with_name("speedtest1.c"), "-o", folder / "out.s"]


def perl_command(folder: Path, built: Path) -> list[Any]:
    return [need("perl"), "-MPod::Text", "-e", 'Pod::Text->new->parse_from_file($INC{"Pod/Text.pm"}) for 1..20']
