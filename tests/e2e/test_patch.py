"""profctl deadcode --format patch, held against git, patch and the compiler."""
import os
import random
import re
import shutil

import pytest

from support import Profctl, need, need_root, run

PATCH = ("deadcode", "--min-watched", "0", "--format", "patch")
ODD = 'odd "é\tname.c'
# More than a compiler could inline without a trace.
SAY = "-DSAY(text)=({ for (volatile int i = 0; i < 3; i++) { puts(text); } puts(text); })"
SOURCES = {
    "lib.h": """/* The library. */
int used(int n);
#define PRIVATE static
int puts(const char *);

/* Nobody calls this. */
int unused(int n,
           int m);

int optimised_away(void);
int other_platform(void);
int pasted_name(void);
int rare(int n);
""",
    "lib.c": """#include <stdio.h>
#include "lib.h"

static int helper(int n);

PRIVATE const char *const table[] = {
    "a}", "b",
};

static int shared(int n) { return printf("%d\\n", n); }

/*
 * Goes with its function.
 */
int
unused(int n, int m)
{
#ifdef NEVER
    n++;
#endif
    return helper(n) + shared(m);
}

static int helper(int n)
{
    return puts(table[n]);
}

int used(int n) { return shared(n); } // unused is only a word here

static int two_users(void) { return SAY("two"); }
int only_compiled_user(void) { return two_users() + SAY("one"); }
#ifdef NEVER
int never(void) { return two_users() + other_platform(); }
#endif

int optimised_away(void) { return SAY("away"); }
int other_platform(void) { return SAY("other"); }
int pasted_name(void) { return SAY("pasted"); }
int ignored(void) { return SAY("ignored"); }
int left(void) { return SAY("left"); } int neighbour;

__attribute__((noipa)) static int rare_helper(int n) { return printf("rare %d\\n", n); }

int rare(int n)
{
    return rare_helper(n) + 1;
}

#define DEFINE(name) __attribute__((noipa)) static int name(void) { return SAY(#name); }
DEFINE(generated)

int after_a_macro(void) { return SAY("after"); }
int calls_generated(void) { return generated() + SAY("generated"); }

#define CHECK(condition)
#define INDIRECT() behind_macro()
static int checked(void) { return SAY("checked"); }
static int behind_macro(void) { return SAY("behind"); }
int calls_checked(void) { return checked() + SAY("calls"); }
int calls_macro(void) { return INDIRECT() + SAY("macro"); }
int stdio(void) { return SAY("named like a header"); }
__attribute__((constructor)) static void checks(void) { CHECK(checked()); }
""",
    "main.c": """#include "lib.h"
#define CALL(what) what##_name()
__attribute__((noipa)) static int twice(int n) { return SAY("twice") + rare(n); }
static int helper(int n) { return used(n); }
int main(int argc, char **argv)
{
    if (0)
        return optimised_away() + CALL(pasted);
    if (argc > 5)
        return twice(argv[0][0]);
    return !helper(argc);
}
""",
    ODD: "\ufeffint puts(const char *);\r\n\r\n// Last.\r\nint at_the_end(void)\r\n{\r\n  return SAY(\"end\");\r\n}",
    "cart.cc": """extern "C" int puts(const char *);
namespace shop {
class Cart {
public:
    /// Prints it.
    int dump(int depth) const;
    int dump(const char *title) const;
    int total() const;
};

int Cart::dump(int depth) const { return SAY("depth") + depth; }
int Cart::dump(const char *title) const { return SAY(title); }
int Cart::total() const { return puts("total"); }
}
static int at_start = shop::Cart().total();
""",
}


def build(folder, *flags, status=0):
    return run([need("gcc"), "-g", "-Wall", "-Werror", SAY, *flags, *(name for name in SOURCES if name != "lib.h"),
                "-o", "program"], cwd=folder, status=status)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.fixture(scope="module", params=["-O0", "-O2"])
def recorded(request, build_dir, tmp_path_factory):
    need_root()
    need("ctags-universal")
    folder = tmp_path_factory.mktemp("patch")
    (folder / "src").mkdir()
    for name, text in SOURCES.items():
        (folder / "src" / name).write_bytes(text.encode())
    build(folder / "src", request.param)
    ctl = Profctl("--db", folder / "profd.db")
    ctl.run("record", "--probe", "--", folder / "src" / "program")
    return ctl, folder / "src"


@pytest.fixture
def ctl(recorded):
    return recorded[0]


@pytest.fixture
def tree(recorded, tmp_path):
    return shutil.copytree(recorded[1], tmp_path / "checkout")


@pytest.mark.sanitize
@pytest.mark.parametrize("tool", [("git", "apply"), ("patch", "-p1", "--binary", "--fuzz=0")], ids=lambda t: t[0])
def test_the_patch_applies_builds_and_runs(ctl, tree, tool, tmp_path):
    (tmp_path / "ignore").write_text("ignored\n")
    (tree / ".ctags.d").mkdir()
    (tree / ".ctags.d" / "own.ctags").write_text("--languages=-C\n")
    before, output = contents(tree), run([tree / "program"]).stdout
    result = ctl.run(*PATCH, "--source-root", ".", "--ignore", tmp_path / "ignore", cwd=tree, text=False)
    assert contents(tree) == before
    run([need(tool[0]), *tool[1:]], cwd=tree, input=result.stdout, text=False)
    build(tree)
    build(tree, "-DNEVER")
    assert run([tree / "program"]).stdout == output

    assert (tree / "lib.h").read_text() == re.sub(r"/\* Nobody.*?m\);\n\n", "", SOURCES["lib.h"], flags=re.S)
    assert (tree / ODD).read_bytes() == "\ufeffint puts(const char *);\r\n".encode()
    assert not re.search("dump|Prints", (tree / "cart.cc").read_text())
    library = (tree / "lib.c").read_text()
    assert not re.search(r"\bhelper|table|Goes with|int stdio|after_a_macro|\n\n\n", library)
    assert "int ignored(" in library
    for name, reason in [("optimised_away", "main.c:8 still names it"), ("other_platform", "lib.c:34 still names it"),
                         ("pasted_name", "a macro may put"), ("left", "its bounds are unclear"),
                         ("only_compiled_user", "two_users has to stay")]:
        assert f": {name}: {reason}" in result.stderr.decode()


def test_after_a_cut_the_compiler_complains_only_at_the_listed_site(ctl, tree):
    (binary,) = ctl.json(*PATCH[:3])["binaries"]
    (cut,) = [cut for cut in binary["cuts"] if "rare" in cut["functions"]]
    result = ctl.run(*PATCH, "--source-root", tree, "--cut", cut["id"])
    assert re.findall("left to edit: (.*)", result.stderr) == ["main.c:9: twice"]
    run([need("git"), "apply"], cwd=tree, input=result.stdout)
    assert re.findall(r"^(\S+:\d+):\d+: error", build(tree, status=1).stderr, re.M) == ["main.c:9"]
    assert "rare" not in (tree / "lib.c").read_text() and "unused(" in (tree / "lib.c").read_text()


@pytest.mark.parametrize("old, new", [("#include <stdio.h>\n", "#include <stdio.h>\n\n"), ("\nunused(", "\nrenamed(")])
def test_other_source_is_refused(ctl, tree, old, new):
    (tree / "lib.c").write_text(SOURCES["lib.c"].replace(old, new))
    result = ctl.run(*PATCH, "--source-root", tree, status=1)
    assert not result.stdout and "lib.c is not the text that was compiled" in result.stderr


def test_a_link_out_of_the_root_is_not_followed(ctl, tree, tmp_path):
    (tree / "cart.cc").rename(tmp_path / "cart.cc")
    (tree / "cart.cc").symlink_to(tmp_path / "cart.cc")
    patch = ctl.run(*PATCH, "--source-root", tree).stdout
    assert "a/lib.c" in patch and "cart.cc" not in patch


@pytest.mark.sanitize
def test_broken_source_beside_it_changes_nothing(ctl, tree):
    expected = ctl.run(*PATCH, "--source-root", tree).stdout
    pieces = [*"\n\n\n(){};,\"'\\#<>:\0", "/*", "*/", "//", "##", "\n#if ", "\n#else", "\n#endif", "\n#define ",
              " asm", 'R"x(', "\nMACRO(", "\nint f(void) { }", "\nstatic int v = 1;", " x ", "\r\n", "1'0"]
    rng = random.Random(1)
    for number in range(300):
        (tree / f"{number}.{rng.choice('ch')}").write_text("".join(rng.choices(pieces, k=rng.randrange(30))))
    assert ctl.run(*PATCH, "--source-root", tree).stdout == expected


def test_refusals_give_the_remedy(ctl, tree):
    assert "--source-root" in ctl.run(*PATCH, status=2).stderr
    assert "--format patch" in ctl.run("deadcode", "--cut", "0", status=2).stderr
    assert "--include-unseen" in ctl.run(*PATCH, "--source-root", tree, "--include-unseen", status=2).stderr
    assert "no cut 0" in ctl.run(*PATCH, "--source-root", tree, "--cut", "0", status=1).stderr
    assert "no evidence" in ctl.run("deadcode", "--format", "patch", "--source-root", tree, status=1).stderr
    assert "universal-ctags" in ctl.run(*PATCH, "--source-root", tree, status=1,
                                        env={**os.environ, "PATH": str(tree)}).stderr


def record_one_file(folder, name, text):
    need_root()
    need("ctags-universal")
    (folder / name).write_text(text)
    run([need("gcc"), "-g", SAY, "-include", "stdio.h", name, "-o", "program"], cwd=folder)
    ctl = Profctl("--db", folder / "profd.db")
    ctl.run("record", "--probe", "--", folder / "program")
    return ctl


def test_no_overload_silently_takes_over_a_site(build_dir, tmp_path):
    ctl = record_one_file(tmp_path, "main.cc", """int scale(long n) { return n - 1; }
int scale(int n) { return SAY("int") + n; }
int main(int argc, char **)
{
    if (argc > 5)
        return scale(argc);
    return scale(1L);
}
""")
    empty = ctl.run(*PATCH, "--source-root", tmp_path)
    assert not empty.stdout and "the patch is empty" in empty.stderr
    (cut,) = re.findall(r"try --cut (\w+)", empty.stderr)
    result = ctl.run(*PATCH, "--source-root", tmp_path, "--cut", cut)
    assert not result.stdout and "main.cc:6 could silently call another" in result.stderr


def test_a_name_pasted_from_three_parts_stays(build_dir, tmp_path):
    ctl = record_one_file(tmp_path, "main.c", """#define GET(what) get_##what##_name()
int get_host_name(void) { return SAY("seven"); }
int main(void)
{
#ifdef OTHER
    return GET(host);
#endif
}
""")
    result = ctl.run(*PATCH, "--source-root", tmp_path)
    assert not result.stdout and "get_host_name: a macro may put" in result.stderr


TABLE = """#define ENTRY(function) { function }
static int handler(void) { return SAY("seven"); }
struct { int (*call)(void); } table[] = { ENTRY(handler) };
int unused(void) { return handler() + SAY("unused"); }
int main(int argc, char **argv) { return argc > 5 ? table[0].call() : 0; }
"""


def test_a_static_that_the_binary_shows_in_use_keeps_no_dead_user(build_dir, tmp_path):
    ctl = record_one_file(tmp_path, "main.c", TABLE)
    run([need("git"), "apply"], cwd=tmp_path, input=ctl.run(*PATCH, "--source-root", tmp_path).stdout)
    assert "unused" not in (tmp_path / "main.c").read_text()
    run([need("gcc"), "-Wall", "-Werror", SAY, "-include", "stdio.h", "main.c"], cwd=tmp_path)


def test_one_id_does_not_remove_the_code_of_two_programs(build_dir, tmp_path):
    source = TABLE.replace("int unused", "// int unused")
    record_one_file(tmp_path, "main.c", source)
    (tmp_path / "tool").mkdir()
    (tmp_path / "tool" / "main.c").write_text(source)
    run([need("gcc"), "-g", SAY, "-include", "stdio.h", "tool/main.c", "-o", "second"], cwd=tmp_path)
    ctl = Profctl("--db", tmp_path / "profd.db")
    ctl.run("record", "--probe", "--", tmp_path / "second")
    (cut,) = {cut["id"] for binary in ctl.json(*PATCH[:3])["binaries"] for cut in binary["cuts"]
              if "handler" in cut["functions"]}
    assert "several programs" in ctl.run(*PATCH, "--source-root", tmp_path, "--cut", cut, status=2).stderr
    patch = ctl.run(*PATCH, "--source-root", tmp_path, "--cut", cut, "--binary", "second").stdout
    assert "a/tool/main.c" in patch and "a/main.c" not in patch


def test_a_header_with_only_inlined_code_is_among_the_sources(build_dir, tmp_path):
    (tmp_path / "part.h").write_text(
        'static inline __attribute__((always_inline)) int part(void) { return SAY("part") + leaf(); }\n')
    ctl = record_one_file(tmp_path, "main.c", """int leaf(void) { return SAY("leaf"); }
#include "part.h"
int main(int argc, char **argv) { return argc > 5 ? part() : 0; }
""")
    (binary,) = ctl.json(*PATCH[:3], "--source-root", tmp_path)["binaries"]
    assert "part.h" in binary["sources"].values()


def test_a_static_that_other_configurations_need_does_not_keep_a_cut(build_dir, tmp_path):
    ctl = record_one_file(tmp_path, "main.c", """int puts(const char *);
__attribute__((noipa)) static int shared(void) { return SAY("shared"); }
__attribute__((noipa)) static int rare(void) { return shared() + SAY("rare"); }
int main(int argc, char **argv)
{
#ifdef OTHER
    shared();
#endif
    return 0;
}
int (*hooks[])(void) = { rare };
__attribute__((constructor)) static void check(void) { if (!*(void *volatile *)hooks) puts("none"); }
""")
    (binary,) = ctl.json(*PATCH[:3])["binaries"]
    (cut,) = [cut for cut in binary["cuts"] if "rare" in cut["functions"]]
    result = ctl.run(*PATCH, "--source-root", tmp_path, "--cut", cut["id"])
    assert re.findall(r"^-_.* int (\w+)", result.stdout, re.M) == ["rare"]
    assert re.findall("left to edit: (.*)", result.stderr) == ["main.c:2: shared", "main.c:10: rare"]
