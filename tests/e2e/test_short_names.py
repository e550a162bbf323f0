"""Text reports shorten names, JSON does not, and what a report shows can be typed back."""
import os
import re

from support import Profctl, need_root, profctl

SOURCE = """
#include <ctime>
#include <string>
#include <vector>
volatile long sink;
namespace a_long_namespace::internal {
template <class T> struct Wheel {
    [[gnu::noipa]] static void turn(const std::string &, long n) { while (n--) sink = sink + 1; }
    [[gnu::noipa]] static void rest(const std::string &text) { puts(text.c_str()); }
};
}
using namespace a_long_namespace::internal;
int main(int argc, char **) {
    while (clock() < CLOCKS_PER_SEC / 4) {
        Wheel<std::vector<int>>::turn("", 4000000);
        Wheel<std::vector<long>>::turn("", 1000000);
    }
    if (argc > 1)
        Wheel<std::vector<int>>::rest("");
}
"""


def test_shortened_names_can_be_typed_back(compile_program, tmp_path):
    need_root()
    (tmp_path / "wheel.cc").write_text(SOURCE)
    app = compile_program(tmp_path / "wheel.cc", "-g", compiler="g++")
    profctl("record", "--db", tmp_path / "db", "--probe", "--frequency", "999", "--", app)
    client = Profctl("--db", tmp_path / "db")
    full = [function["name"] for function in client.json("top", "--binary", app, "--limit", "2")["functions"]]
    assert all("std::__cxx11::basic_string<char" in name for name in full)

    def shown(*arguments, columns):
        text = client.run(*arguments, "--binary", app, env=os.environ | {"COLUMNS": str(columns)}).stdout
        return re.findall(r"(?:\.\.\.|a_long)\S*(?:<.*>)?::(?:turn|rest)(?:\([^)]*\))?", text)

    for columns in 200, 70:
        names = shown("top", "--limit", "2", columns=columns)
        assert len(set(names)) == 2 and not any("basic_string" in name for name in names)
        assert [client.json("annotate", "--function", name)["function"]["name"] for name in names] == full

    [alone] = shown("top", "--limit", "1", columns=200)
    assert alone == "a_long_namespace::internal::Wheel<...>::turn(std::string const&, long)"
    assert full[0] in client.run("heatmap", "--function", alone).stderr
    assert shown("heatmap", columns=100)[0].endswith("::turn")

    [dead] = set(shown("deadcode", "--min-watched", "0", columns=200))
    assert "Wheel<...>::rest(std::string const&)" in dead
    (tmp_path / "ignore").write_text(dead + "\n")
    assert not shown("deadcode", "--min-watched", "0", "--ignore", tmp_path / "ignore", columns=100)
