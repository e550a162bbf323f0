"""Fixtures for every pytest folder. What needs no fixture is imported from `support`."""
import contextlib
import os
import pathlib
import subprocess
import tempfile

import pytest

pytest.register_assert_rewrite("support")

import support  # noqa: E402  (after the line above, so that its assertions explain themselves)
from support.clickhouse import ClickHouse  # noqa: E402
from support.trace import Tracer  # noqa: E402
from support.workload import Profile, Workload, script  # noqa: E402


# The files that take longest, in that order. They start first, so that no worker is left alone with one at the end.
LONGEST = ("guest/test_service", "guest/test_aarch64", "guest/test_whole_host", "oracle/test_coverage",
           "e2e/test_attribution", "oracle/test_survey", "e2e/test_fleet_pull", "e2e/test_faults", "e2e/test_own_code",
           "oracle/test_density", "e2e/test_page", "oracle/test_export_formats", "oracle/test_inline_stack",
           "oracle/test_blocks")


def pytest_collection_modifyitems(items):
    ranks = {support.CHECKOUT / "tests" / f"{name}.py": rank for rank, name in enumerate(LONGEST)}
    items.sort(key=lambda item: ranks.get(item.path.resolve(), len(ranks)))


@pytest.fixture(autouse=True)
def empty_home(monkeypatch, tmp_path_factory):
    """A binary that a test hides must not turn up in the user's ~/.debug."""
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture(scope="session")
def build_dir():
    """The folder that holds profd, profctl and profd-worker."""
    assert (support.BUILD_DIR / "profd").exists(), f"no profd in {support.BUILD_DIR}: build it, or set PROFD_BUILD"
    return support.BUILD_DIR


@pytest.fixture(scope="session")
def compile_program(tmp_path_factory):
    """compile_program(source, *flags, compiler="gcc", name=None) -> path; see support.Compiler."""
    return support.Compiler(tmp_path_factory.mktemp("programs"))


@pytest.fixture(scope="session")
def trace(compile_program, tmp_path_factory):
    """trace(program, *arguments, mode=Mode.SAMPLED, period=101, seed=1) -> a Trace; see support.trace."""
    return Tracer(tmp_path_factory.mktemp("traces"), compile_program)


@pytest.fixture(scope="session")
def shared_dir():
    """The folder of recordings beside the checkout, which is not part of the project."""
    if not support.SHARED_DIR.is_dir():
        pytest.skip(f"{support.SHARED_DIR} is absent")
    return support.SHARED_DIR


@pytest.fixture(scope="session")
def clickhouse(tmp_path_factory):
    """A support.clickhouse.ClickHouse that tests share: take a new_database(), and do not kill it."""
    with ClickHouse(tmp_path_factory.mktemp("clickhouse")) as server:
        yield server


@pytest.fixture
def cleanup():
    """An ExitStack that unwinds when the test ends."""
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def spawn(cleanup):
    """spawn(argv, **popen_arguments) -> Popen, killed with its descendants when the test ends."""
    def start(argv, **arguments) -> subprocess.Popen:
        return cleanup.enter_context(support.process_group(argv, **arguments))
    return start


@pytest.fixture
def start_daemon(build_dir, cleanup):
    """start_daemon("--pid", N, ...) -> a support.Daemon that is sampling, and must exit cleanly when the test ends."""
    def start(*flags, **settings) -> support.Daemon:
        # Not tmp_path: a socket's path has room for only 107 bytes.
        folder = pathlib.Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="profd-")))
        return cleanup.enter_context(support.Daemon(folder, *flags, **settings))
    return start


@pytest.fixture
def cgroup(cleanup):
    """An empty support.Cgroup of the test's own."""
    support.need_root()
    return cleanup.enter_context(support.Cgroup())


@pytest.fixture
def start_workload(spawn):
    """start_workload(program, "wait work 200", ...) -> a Workload at its first `wait`; see programs/workload.c."""
    def start(*parts, **arguments) -> Workload:
        return Workload(spawn(script(*parts), stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, **arguments))
    return start


@pytest.fixture
def attach(start_workload, start_daemon):
    """attach(program, "wait work 200", ...) -> that Workload, and a Daemon that has begun to sample it."""
    def start(*parts, **settings) -> tuple[Workload, support.Daemon]:
        workload = start_workload(*parts)
        return workload, start_daemon("--pid", workload.pid, **settings)
    return start


@pytest.fixture
def profile_of(attach):
    """profile_of(program, "wait work 200", ...) -> the Profile of all that the workload does after its `wait`."""
    def take(*parts, **settings) -> Profile:
        workload, daemon = attach(*parts, **settings)
        workload.finish()
        return Profile(daemon)
    return take


@pytest.fixture
def workload(compile_program):
    """The path of programs/workload.c, built plainly."""
    return compile_program("workload.c", "-pthread")


@pytest.fixture(scope="session", autouse=True)
def no_inherited_screen():
    """Python's readline exports a size behind the back of os.environ, and profctl would fit its text to that."""
    for name in "COLUMNS", "LINES":
        os.unsetenv(name)
