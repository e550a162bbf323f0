"""profctl deadcode keeps to the user's own code, and stays short for many programs."""
import json
import os
import shutil

import pytest

from support import PROGRAMS_DIR, Profctl, need, need_root, run
from support.environment import CACHE_DIR

NOW = ("deadcode", "--min-watched", "0")
FILES = {
    "app/src/util.c": "own_util", "app/src/net/lib.c": "own_net", "app/vendor/z/z.c": "vendored",
    "other/util.c": "namesake", ".cargo/registry/src/dep-1.0/src/net/lib.c": "fetched",
}
MAIN = """#include <stdio.h>
int main(int argc, char **argv)
{
    if (argc > 5) {
        printf("<b>%s is one too many", argv[5]);
        fflush(stdout);
    }
    return puts("NAME") < 0;
}
"""


def build(folder, name):
    (folder / f"app/{name}.c").write_text(MAIN.replace("NAME", name))
    run([need("gcc"), "-O1", "-g", f"app/{name}.c", *FILES, "-o", name], cwd=folder)
    return folder / name


@pytest.fixture(scope="module")
def folder(build_dir, tmp_path_factory):
    need_root()
    folder = tmp_path_factory.mktemp("built")
    for path, name in FILES.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(
            f'#include <stdio.h>\nvoid {name}(int n) {{ while (n--) printf("{name} %d", n); }}\n')
    Profctl("--db", folder / "db").run("record", "--probe", "--lines", "--", build(folder, "one"))
    shutil.copytree(folder / "app", folder / "checkout")
    (folder / "checkout/util.c").touch()
    return folder


@pytest.fixture
def ctl(folder):
    return Profctl("--db", folder / "db")


@pytest.mark.sanitize
@pytest.mark.parametrize("options, expected", [
    ("--source-root checkout --only src", {"own_util", "own_net"}),
    ("--source-root app", {"own_util", "own_net"}),
    ("--source-root app --only app/src/net/", {"own_net"}),
    ("--source-root app --only vendor --only ./src/util.c", {"vendored", "own_util"}),
    ("--only src/net", {"own_net"}),
    ("--only other", {"namesake"}),
])
def test_totals_and_gates_count_only_own_code(ctl, folder, options, expected):
    report = json.loads(ctl.run(*NOW, "--json", *options.split(), cwd=folder).stdout)
    functions = report["binaries"][0]["functions"]
    assert {f["name"] for f in functions} == expected
    size = sum(f["size"] for f in functions)
    assert report["dead"] == {"functions": len(expected), "bytes": size}
    ctl.run(*NOW, *options.split(), "--fail-over", size, cwd=folder)


def test_every_format_leaves_out_foreign_code(ctl, folder):
    root = ("--source-root", folder / "app")
    for name in "text", "csv", "lcov":
        text = ctl.run(*NOW, *root, "--format", name).stdout
        assert "own_net" in text and not any(word in text for word in ("vendor", "namesake", "other/", "registry"))
    sources = ctl.json(*NOW, *root)["binaries"][0]["sources"]
    assert sources == {f"{folder}/app/{path}": path for path in ("one.c", "src/util.c", "src/net/lib.c")}


def test_a_scope_without_code_passes_no_gate(ctl, folder, tmp_path):
    assert "--source-root" in ctl.run(*NOW, "--source-root", tmp_path, "--fail-over", "1G", status=3).stdout
    ctl.run(*NOW, "--only", "rc", status=1)
    assert "is not in" in ctl.run(*NOW, "--source-root", folder / "app", "--only", "absent", status=2).stderr


def test_the_page_has_source_only_from_a_named_checkout(ctl, folder):
    assert "too many" not in ctl.run("report", *NOW[1:], "--json").stdout
    (binary,) = ctl.json("report", *NOW[1:], "--source-root", folder / "app")["deadcode"]["binaries"]
    assert "one too many" in binary["dead_lines"] and "fetched" not in str(binary["rows"])


def test_many_programs_get_a_row_each_and_shared_source_is_listed_once(folder, tmp_path):
    ctl, names = Profctl("--db", tmp_path / "db"), ["north", "east", "south", "west"]
    for name in names:
        ctl.run("record", "--probe", "--", build(folder, name))
    lines = ctl.run(*NOW).stdout.splitlines()
    assert sorted(line.rsplit("/", 1)[1] for line in lines[1:5]) == sorted(names)
    assert lines[6].split()[0] == "CUT" and "unreferenced" in lines[7]
    assert len(lines) < 30 and any("--binary" in line for line in lines)
    assert ctl.run(*NOW, "--all").stdout.count("own_net  lib.c:2") == 1
    assert all("own_net" in str(binary["functions"]) for binary in ctl.json(*NOW)["binaries"])


def test_regions_of_gos_library_are_left_out_after_trimpath(build_dir, tmp_path):
    need_root()
    (tmp_path / "go.mod").write_text("module app\n")
    shutil.copy(PROGRAMS_DIR / "folded_lines.go", tmp_path / "main.go")
    run([need("go"), "build", "-ldflags=-w", "-trimpath"], cwd=tmp_path, timeout=300,
        env=os.environ | {"GOCACHE": str(CACHE_DIR / "go"), "CGO_ENABLED": "0"})
    ctl = Profctl("--db", tmp_path / "db")
    ctl.run("record", "--probe", "--lines", "--", tmp_path / "app")
    assert {os.path.basename(region["file"]) for region in ctl.json(*NOW)["binaries"][0]["regions"]} == {"main.go"}
    (binary,) = ctl.json(*NOW, "--source-root", tmp_path)["binaries"]
    assert list(binary["sources"].values()) == ["main.go"]
    assert all(f["name"].startswith("main.") for f in binary["functions"])
