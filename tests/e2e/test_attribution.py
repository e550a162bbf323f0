"""Samples land in the right binary and function, however the code was linked and wherever it was put in memory."""
import re
from pathlib import Path

import pytest

from support import Profctl, need, need_root, run
from support.workload import FREQUENCY_HZ, LIBRARY, OTHER, OTHER_NAMES, WORK, WORK_MS, Profile, assert_amount, script

LLD = "-fuse-ld=lld"
PIE = ("-fPIE", "-pie")
FIXED = ("-fno-PIE", "-no-pie")
PAGES_64K = "-Wl,-z,max-page-size=65536"
LAYOUTS = {
    "ld-pie": PIE,
    "ld-fixed": FIXED,
    "ld-static": ("-static",),
    "ld-64k": (*PIE, PAGES_64K),
    "ld-code-with-headers": (*PIE, "-Wl,-z,noseparate-code"),
    "lld-pie": (*PIE, LLD),
    "lld-fixed": (*FIXED, LLD),
    "lld-64k": (*PIE, LLD, PAGES_64K),
}

# A mapping is known either from /proc or from the kernel's record of it: two paths through the collector.
before_and_after = pytest.mark.parametrize("before", [True, False], ids=["before-attach", "after-attach"])


def around_wait(before, *setup):
    return (*setup, "wait") if before else ("wait", *setup)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout(compile_program, profile_of, layout):
    """The exec maps the program a second time, so half of the work is done in each kind of mapping."""
    program = compile_program("workload.c", *LAYOUTS[layout])
    profile_of(program, "wait", WORK, "exec", program, WORK).assert_only(program, work_ms=2 * WORK_MS)


@pytest.mark.parametrize("flags", [PIE, FIXED, (*PIE, LLD)], ids=["ld-pie", "ld-fixed", "lld-pie"])
def test_several_code_segments(compile_program, profile_of, flags):
    program = compile_program("workload.c", '-DLIGHT_PLACE=section(".far")', "-Wl,--section-start=.far=0x2000000",
                              *flags)
    assert len(re.findall(r"LOAD.* R E ", run([need("readelf"), "-lW", program]).stdout)) >= 2
    profile_of(program, "wait", WORK, "exec", program, WORK).assert_only(program, work_ms=2 * WORK_MS)


@pytest.mark.parametrize("build_id", ["", "0badcafe", "5a" * 32], ids=["missing", "short", "long"])
def test_programs_with_the_same_odd_build_id_stay_apart(compile_program, profile_of, build_id):
    flag = f"-Wl,--build-id={'0x' + build_id if build_id else 'none'}"
    first, second = compile_program("workload.c", flag), compile_program("workload.c", flag, *OTHER)
    profile = profile_of(first, "wait", WORK, "exec", second, WORK)
    profile.assert_within(first, second)
    profile.assert_split(first)
    profile.assert_split(second, OTHER_NAMES)
    assert [binary["build_id"] or "" for binary in profile.at(first) + profile.at(second)] == [build_id] * 2


@before_and_after
@pytest.mark.parametrize("flags", [(), (LLD, PAGES_64K)], ids=["ld", "lld-64k"])
def test_library(compile_program, profile_of, flags, before):
    library = compile_program("library.c", *LIBRARY, *flags)
    profile_of(compile_program("workload.c"), *around_wait(before, "dlopen", library), WORK).assert_only(library)


def test_another_library_at_the_address_of_a_closed_one(compile_program, attach):
    first, second = compile_program("library.c", *LIBRARY), compile_program("library.c", *LIBRARY, *OTHER)
    workload, daemon = attach(compile_program("workload.c"), "wait dlopen", first, WORK, "dlclose dlopen", second,
                              WORK, WORK, "wait")
    workload.step()
    assert workload.library_addresses[0] == workload.library_addresses[1]
    profile = Profile(daemon)
    profile.assert_within(first, second)
    profile.assert_split(first)
    profile.assert_split(second, OTHER_NAMES, 2 * WORK_MS)


@before_and_after
@pytest.mark.parametrize("how", ["copy", "move", "move-all"])
@pytest.mark.parametrize("flags", [PIE, FIXED], ids=["pie", "fixed"])
def test_text_on_anonymous_huge_pages(compile_program, attach, flags, how, before):
    program = compile_program("workload.c", "-DHUGE_TEXT", "-fno-toplevel-reorder", "-Wl,-z,max-page-size=0x200000",
                              *flags)
    workload, daemon = attach(program, *around_wait(before, "remap", how), WORK, "wait")
    workload.step()
    assert re.search(r"r-xp 00000000 00:00 0 *$", Path(f"/proc/{workload.pid}/maps").read_text(), re.MULTILINE)
    profile = Profile(daemon)
    profile.assert_within(program, *(path for path in profile.user if "/libc.so" in path))  # libc does the copying
    profile.assert_split(program)


@before_and_after
def test_jit_code_is_anonymous(compile_program, profile_of, before):
    profile = profile_of(compile_program("workload.c"), *around_wait(before, "jit"), WORK)
    profile.assert_within("[anon]")
    assert_amount(profile.user["[anon]"], WORK_MS)
    assert {binary["kind"] for binary in profile.at("[anon]")} == {"anonymous"}


@before_and_after
def test_jit_code_at_the_address_of_a_closed_library_is_anonymous(compile_program, profile_of, before):
    library = compile_program("library.c", *LIBRARY)
    profile = profile_of(compile_program("workload.c"), *around_wait(before, "dlopen", library), WORK, "dlclose jit",
                         WORK)
    profile.assert_within(library, "[anon]")
    profile.assert_split(library)
    assert_amount(profile.user["[anon]"], WORK_MS)


@before_and_after
def test_vdso(compile_program, profile_of, before):
    program = compile_program("workload.c", "-static")  # the loop's share of libc is then in the program
    profile = profile_of(program, *around_wait(before, "exec", program), f"vdso {WORK_MS}")
    profile.assert_within(program, "[vdso]")
    assert_amount(profile.user.total(), WORK_MS)
    assert profile.user["[vdso]"] > 0.25 * profile.user.total()


def test_kernel_samples_are_named(compile_program, profile_of):
    need_root()
    profile = profile_of(compile_program("workload.c"), f"wait kernel {WORK_MS}")
    assert_amount(sum(binary["samples"] for binary in profile.at("[kernel]")), WORK_MS)
    (path, name), _ = profile.functions.most_common(1)[0]
    assert path == "[kernel]"
    assert re.search("read_zero|clear_user|rep_stos", name)


def test_record_needs_no_daemon(build_dir, compile_program, tmp_path):
    program = compile_program("workload.c", "-static")
    database = Profctl("--db", tmp_path / "profd.db")
    database.run("record", "--frequency", FREQUENCY_HZ, "--", *script(program, WORK))
    Profile(database).assert_only(program)
