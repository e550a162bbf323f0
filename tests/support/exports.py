"""Exports, and the commands that profctl prints for them."""
import os

from .environment import llvm_tool
from .process import run
from .product import Profctl, imported


class Exported:
    """A perf.data or a daemon's samples, exported to a file whose name needs quoting."""

    def __init__(self, source, folder, format_name, *selector):
        self.folder, self.file = folder, folder / "the profile"
        self.ctl = source if isinstance(source, Profctl) else imported(folder / "profd.db", source)
        self.reply = self.ctl.json("export", "--format", format_name, "--output", self.file, *selector)
        self.warnings = "\n".join(self.reply.get("warnings", []))

    def consume(self, tools=None, **variables):
        """Runs the printed commands with the programs in the folder `tools`, and gives all that they say."""
        env = os.environ | {"PATH": f"{tools or llvm_tool('llvm-bolt').parent}:{os.environ['PATH']}"}
        result = run(["sh", "-ec", "\n".join(self.reply["commands"])], cwd=self.folder, timeout=120,
                     max_file_bytes=64 << 20, env=env | {name: str(value) for name, value in variables.items()})
        return result.stdout + result.stderr


def refusal(traced, folder, format_name):
    ctl = imported(folder / "profd.db", traced.perf_data)
    result = ctl.run("export", "--format", format_name, "--binary", traced.program, "--output", folder / "out",
                     status=1)
    assert not (folder / "out").exists()
    return result.stderr


def functions_of(program):
    rows = (line.split() for line in run([llvm_tool("llvm-nm"), "-S", "--defined-only", program]).stdout.splitlines())
    return {row[3]: (int(row[0], 16), int(row[1], 16)) for row in rows if row[2] in ("t", "T")}
