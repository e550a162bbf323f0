"""Programs that check, copy or patch their own code run as they do unwatched: partly watched, or refused."""
import os
import platform
import shutil

import pytest
from support import BUILD_DIR, Profctl, llvm_tool, need, need_root, profctl, run
from support.environment import CACHE_DIR
from support.watching import states

CHECKED, COPIED, PATCHED = "checks its code", "copy its code to huge pages", "XRay may rewrite"
BORINGSSL = ["-DSTART=BORINGSSL_bcm_text_start", "-DEND=BORINGSSL_bcm_text_end", '-DPHRASE="FIPS integrity test"']
AWS_LC = ["-DSTART=aws_lc_fips_0_13_BORINGSSL_bcm_text_start", "-DEND=aws_lc_fips_0_13_BORINGSSL_bcm_text_end"]
WOLFCRYPT = ["-DSTART=wolfCrypt_FIPS_first", "-DEND=wolfCrypt_FIPS_last",
             r'-DPHRASE="\x4d\x3c\x2b\x1a\xff\xff\xff\xff"']
HUGE = ["-DCOPIES", "-DALIGNMENT=2097152", "-no-pie"]
NODE = [*HUGE, "-DSTART=__node_text_start", "-DEND=end_of_module", '-DMOVER="lpstub"',
        r'-DPHRASE="Hugepages WARNING: %s\n"']
HHVM = [*HUGE, "-DSTART=__hot_start", "-DEND=__hot_end", '-DPHRASE="Failed to hugify the .text section"']


@pytest.fixture
def make(compile_program, tmp_path):
    need_root()
    return lambda *flags, **options: shutil.copy(compile_program("own_code.c", "-g", *flags, **options), tmp_path)


def watch_run(app, tmp_path, **options):
    """Checks that it runs as it does unwatched, and returns its functions by name."""
    database = tmp_path / "recording.db"
    result = profctl("record", "--db", database, "--probe", "--", app, **options)
    assert result.stdout == run([app], **options).stdout != ""
    (binary,) = Profctl("--db", database).json("coverage", "--binary", app)["binaries"]
    return {function["name"]: function for function in binary["functions"]}


def assert_excluded(function, reason):
    assert function["state"] == "unwatchable" and reason in function["reason"]


def refusal(app, tmp_path):
    message = profctl("record", "--db", tmp_path / "refused.db", "--probe", "--", app, status=1).stderr
    assert "cannot watch" in message and "watch a build without" in message
    return message


@pytest.mark.parametrize("flags, reason", [
    (BORINGSSL, CHECKED), (AWS_LC, CHECKED), (WOLFCRYPT, CHECKED), (["-DGO"], CHECKED), (NODE, COPIED), (HHVM, COPIED),
], ids=["boringssl", "aws-lc", "wolfcrypt", "go", "node", "hhvm"])
def test_the_rest_is_watched(make, tmp_path, flags, reason):
    functions = watch_run(make(*flags), tmp_path)
    assert_excluded(functions["idle_inside"], reason)
    assert functions["outside"]["state"] == "executed" and functions["idle_outside"]["state"] == "never-entered"


@pytest.mark.parametrize("flags, reason", [(["-DGO"], CHECKED), (NODE, COPIED)], ids=["go", "node"])
def test_sections_tell_the_range_of_a_stripped_file(make, tmp_path, flags, reason):
    functions = watch_run(make(*flags, "-s"), tmp_path).values()
    assert any(function["state"] == "executed" for function in functions)
    assert any(reason in function.get("reason", "") for function in functions)


def test_a_debug_file_tells_the_range(make, tmp_path):
    app = make(*BORINGSSL)
    run(["objcopy", "--only-keep-debug", app, f"{app}.debug"])
    run(["objcopy", "--strip-all", f"--add-gnu-debuglink={app}.debug", app])
    assert_excluded(watch_run(app, tmp_path)["idle_inside"], CHECKED)


def test_starter_and_finishers_stay_out_of_the_range(make, tmp_path):
    """The check covers the entry point and .fini, which leaves only .init."""
    app = make("-DSTART=BORINGSSL_bcm_text_start", "-DEND=BORINGSSL_bcm_text_end", "-DLINKER_MARKS",
               "-Wl,--defsym=BORINGSSL_bcm_text_start=ADDR(.text),--defsym=BORINGSSL_bcm_text_end=etext")
    functions = watch_run(app, tmp_path)
    assert_excluded(functions["idle_outside"], CHECKED)
    assert functions["_init"]["state"] == "executed"


@pytest.mark.parametrize("flags, kind", [
    ([*BORINGSSL, "-s"], "BoringSSL"),
    (["-DSYMBOL=BORINGSSL_bcm_power_on_self_test"], "BoringSSL"),
    ([*WOLFCRYPT, "-s"], "wolfCrypt"),
    (['-DPHRASE="etaonrishdlcupfm"', "-s"], "OpenSSL"),
    ([*HHVM, "-s"], "HHVM"),
    (['-DMOVER="lpstub"', "-s"], "iodlr"),
    (["-DSYMBOL=remap_text_and_data_to_huge_pages", "-rdynamic", "-s"], "elfremapper"),
    (['-DPHRASE="libhugetlbfs.so"', "-Wl,-z,max-page-size=2097152", "-s"], "libhugetlbfs"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_an_unknown_range_is_refused(make, tmp_path, flags, kind):
    assert kind in refusal(make(*flags), tmp_path)


def test_a_library_is_refused_too(build, blind_daemon, tmp_path):
    (tmp_path / "sign.c").write_text('const char sign[] = "FIPS integrity test";\n')
    library = build("libcrypto.so", "-DLIBRARY", "-shared", "-fPIC", "-s", tmp_path / "sign.c")
    assert "BoringSSL" in blind_daemon().run("watch", library, status=1).stderr


def test_a_mention_is_no_sign(make, tmp_path):
    mentions = r"run the FIPS integrity test\0BORINGSSL_bcm_power_on_self_test\0--use-largepages\0libhugetlbfs.so"
    app = make(f'-DPHRASE="{mentions}"', "-DSTART=module_start", "-DEND=module_end", "-DLINKER_MARKS",
               "-Wl,--defsym=module_start=etext,--defsym=module_end=etext")
    assert watch_run(app, tmp_path)["idle_inside"]["state"] == "never-entered"


def test_profd_does_not_show_the_signs_that_it_looks_for(blind_daemon, tmp_path):
    need_root()
    assert blind_daemon().json("watch", shutil.copy(BUILD_DIR / "profd-worker", tmp_path))["watches"][0]["armed"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="Debian's Go has BoringCrypto only for x86-64")
def test_go_boringcrypto(tmp_path):
    need_root()
    (tmp_path / "main.go").write_text('package main\nimport ("crypto/sha256"; "os")\n'
                                      "func main() { os.Stdout.Write([]byte{'a' + sha256.Sum256(nil)[0]%26}) }\n")
    run([need("go"), "build", "-o", "app", "main.go"], cwd=tmp_path, timeout=300,
        env=os.environ | {"GOEXPERIMENT": "boringcrypto", "CGO_ENABLED": "1", "GOCACHE": str(CACHE_DIR / "go")})
    run(["strip", tmp_path / "app", "-o", tmp_path / "stripped"])
    has_markers = "BORINGSSL_bcm_text_start" in run(["nm", tmp_path / "app"]).stdout
    for name in "app", "stripped":  # Go's function table has the markers too
        (folder := tmp_path / f"of-{name}").mkdir()
        if has_markers:
            functions = watch_run(tmp_path / name, folder)
            assert_excluded(functions["_goboringcrypto_RSA_sign"], CHECKED)
            assert functions["main.main"]["state"] == "executed"
        else:
            assert "BoringSSL" in refusal(tmp_path / name, folder)


def test_xray(compile_program, tmp_path):
    need_root()
    (tmp_path / "traced.c").write_text(
        "#include <stdio.h>\n"
        '[[clang::xray_always_instrument, gnu::noinline]] void traced(void) { puts("traced"); }\n'
        '[[clang::xray_always_instrument]] void idle_traced(void) { puts("idle"); }\n'
        'void idle(void) { printf("%d", getchar()); }\n'
        "int main(void) { traced(); }\n")
    app = shutil.copy(compile_program(tmp_path / "traced.c", "-g", "-std=c2x", "-fxray-instrument",
                                      compiler="clang-22"), tmp_path / "app")
    functions = watch_run(app, tmp_path, env=os.environ | {"XRAY_OPTIONS": "patch_premain=true"})
    assert_excluded(functions["idle_traced"], PATCHED)
    assert functions["main"]["state"] == "executed" and functions["idle"]["state"] == "never-entered"


def test_bolt_hugify(build, serve, blind_daemon, tmp_path):
    app, daemon = build("app", "-no-pie", "-Wl,--emit-relocs"), blind_daemon()
    (tmp_path / "profile").write_text("1 main 0 1 step_10 0 0 100\n")
    bolt = [llvm_tool("llvm-bolt"), app, "-data", tmp_path / "profile", "-reorder-functions=exec-count", "-o"]
    run([*bolt, tmp_path / "not-hugify"])
    run([*bolt, tmp_path / "huge", "-hugify"])
    run([llvm_tool("llvm-strip"), tmp_path / "huge", "-o", tmp_path / "stripped"])
    assert "BOLT's -hugify" in daemon.run("watch", tmp_path / "stripped", status=1).stderr
    for name, state in ("not-hugify", "never-entered"), ("huge", "unwatchable"):
        daemon.run("watch", tmp_path / name)
        serve(tmp_path / name).step(11)
        found = states(daemon, tmp_path / name)
        assert [found[f"step_{n}"] for n in (10, 11, 12)] == [state, "executed", "never-entered"]
