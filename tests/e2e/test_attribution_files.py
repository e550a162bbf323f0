"""A path does not say which file a process runs: files are deleted, replaced, rewritten and hidden by mounts."""
import shutil

import pytest

from support import need_root
from support.workload import OTHER, OTHER_NAMES, WORK, WORK_MS, Profile


@pytest.fixture(params=["sha1", "none"], ids=["build-id", "no-build-id"])
def versions(request, compile_program):
    """Two builds of the workload with different code and function names."""
    flag = f"-Wl,--build-id={request.param}"
    return compile_program("workload.c", flag), compile_program("workload.c", flag, *OTHER)


@pytest.fixture
def installed(versions, tmp_path):
    """A copy of the first."""
    return shutil.copy(versions[0], tmp_path / "server")


def replace(path, new):
    shutil.copy(new, path.with_suffix(".new")).rename(path)


def assert_both_versions(profile, path):
    profile.assert_within(path)
    profile.assert_split(path)
    profile.assert_split(path, OTHER_NAMES)
    assert len({binary["identity"] for binary in profile.at(path)}) == 2


def test_deleted_before_we_attach(installed, start_workload, start_daemon):
    workload = start_workload(installed, "wait", WORK, "wait")
    installed.unlink()
    daemon = start_daemon("--pid", workload.pid)
    workload.step()
    Profile(daemon).assert_only(installed)


def test_deleted_as_soon_as_it_has_started(versions, installed, attach):
    workload, daemon = attach(versions[1], "wait exec", installed, "wait", WORK, "wait")
    workload.step()
    installed.unlink()
    workload.step()
    Profile(daemon).assert_only(installed)


def test_replaced_by_rename_before_we_attach(versions, installed, start_workload, start_daemon):
    workload = start_workload(installed, "wait", WORK, "fork [ exec", installed, WORK, "] join wait")
    replace(installed, versions[1])
    daemon = start_daemon("--pid", workload.pid)
    workload.step()
    assert_both_versions(Profile(daemon), installed)


def test_replaced_by_rename_while_sampled(versions, installed, attach):
    workload, daemon = attach(installed, "wait", WORK, "exec", installed, WORK)
    replace(installed, versions[1])
    workload.finish()
    assert_both_versions(Profile(daemon), installed)


def test_rewritten_in_place_between_runs(versions, installed, attach):
    workload, daemon = attach(versions[0], "repeat 2 [ wait fork [ exec", installed, WORK, "] join ]")
    workload.step()
    Profile(daemon).assert_only(installed)
    inode = installed.stat().st_ino
    installed.write_bytes(versions[1].read_bytes())
    assert installed.stat().st_ino == inode
    workload.finish()
    assert_both_versions(Profile(daemon), installed)


def test_copies_of_a_program_are_one_binary(versions, installed, profile_of):
    profile = profile_of(versions[0], "wait", WORK, "exec", installed, WORK)
    [binary] = profile.at(versions[0]) + profile.at(installed)
    profile.assert_only(binary["path"], work_ms=2 * WORK_MS)


def test_another_file_at_the_same_path_in_a_container_that_was_running(versions, installed, attach):
    need_root()
    workload, daemon = attach(versions[0], "isolate", versions[1], installed, "fork [ exec", installed, "wait", WORK,
                              "wait ] join")
    workload.step()
    Profile(daemon, "--pid", workload.pid).assert_only(installed, OTHER_NAMES)


def test_another_file_at_the_same_path_in_a_container_that_starts_later(versions, installed, attach):
    need_root()
    workload, daemon = attach(installed, "wait", WORK, "isolate", versions[1], installed, "fork [ exec", installed,
                              WORK, "wait ] join")
    contained = workload.step()
    assert_both_versions(Profile(daemon), installed)
    Profile(daemon, "--pid", contained).assert_only(installed, OTHER_NAMES)
