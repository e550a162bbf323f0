"""A small QEMU guest with Debian's kernel, for what must not be done to the host. It needs neither KVM nor root."""
import base64
import contextlib
import re
import select
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from support import Profctl, missing, need, process_group, run
from support.environment import CACHE_DIR, DEBIAN_RELEASE

USERS = {"root": 0, "alice": 1001, "bob": 1002, "nobody": 65534}
# QEMU translates a library anew for each address that it is loaded at, so norandmaps halves the cost of a command.
KERNEL_OPTIONS = "quiet panic=-1 norandmaps mitigations=off cryptomgr.notests init_on_alloc=0"


@dataclass(frozen=True)
class Architecture:
    kernel_package: str
    qemu: tuple[str, ...]
    console: str
    release: str | None = None  # of Debian, if the kernel is not in the host's


LINUX_6_12 = "linux-image-6.12-cloud" if DEBIAN_RELEASE == "bookworm" else "linux-image-cloud"
# The plainest CPU is the quickest to emulate. With -icount, instructions drive the clock, so a busy host causes neither
# lost samples nor timeouts.
X86_64 = Architecture(f"{LINUX_6_12}-amd64",
                      ("qemu-system-x86_64", "-M", "q35", "-cpu", "qemu64", "-icount", "shift=2"), "ttyS0")
LINUX_5_10 = replace(X86_64, kernel_package="linux-image-cloud-amd64", release="bullseye")
# Without -icount, the emulated PMU loses half its samples and puts the rest on one address. This CPU signs return
# addresses, with a cipher that is quick to emulate.
AARCH64 = Architecture(f"{LINUX_6_12}-arm64",
                       ("qemu-system-aarch64", "-M", "virt", "-cpu", "max,pauth-impdef=on,sve=off,sme=off,lpa2=off",
                        "-icount", "shift=2"), "ttyAMA0")


def _other_release(release: str, folder: Path) -> list[str]:
    """Options that point apt at that release on the host's mirror, with package lists of its own."""
    mirror = run(["apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian",
                  f"Codename: {DEBIAN_RELEASE}"]).stdout.split()[0]
    (folder / "lists/partial").mkdir(parents=True)
    (folder / "status").touch()
    (folder / "sources.list").write_text(f"deb {mirror} {release} main\n")
    options = [f"-o{setting}" for setting in (
        f"Dir::State={folder}", f"Dir::State::status={folder}/status", f"Dir::Cache={folder}",
        f"Dir::Etc::sourcelist={folder}/sources.list", "Dir::Etc::sourceparts=-", "Acquire::Languages=none")]
    run(["apt-get", *options, "update"], timeout=300, max_file_bytes=1 << 30)
    return options


def fetch_kernel(architecture: Architecture, sysroot: Path | None = None) -> Path:
    """A kernel of another architecture comes from the package lists in the sysroot of scripts/cross-build."""
    options: list[Any] = ["--config-file", sysroot / "apt/config"] if sysroot else []
    kernel = CACHE_DIR / "-".join(filter(None, [architecture.kernel_package, architecture.release]))
    if not kernel.exists():
        CACHE_DIR.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE_DIR) as folder:
            if architecture.release:
                options += _other_release(architecture.release, Path(folder))
            depends = run([need("apt-cache"), *options, "depends", architecture.kernel_package], status=None).stdout
            package = re.search(r"Depends: (linux-image-\S+)", depends) or missing(f"apt has no {kernel.name}")
            run(["apt-get", *options, "download", package[1]], cwd=folder, timeout=300)
            run(["sh", "-c", "dpkg --fsys-tarfile ./*.deb | tar x ./boot"], cwd=folder)
            next(Path(folder).glob("boot/vmlinuz-*")).rename(kernel)
    return kernel


class Image:
    """The files of a guest: busybox, the users above, and whatever is added."""

    def __init__(self, root: Path, sysroot: Path | None = None) -> None:
        self.root = root
        self._sysroot = sysroot
        for folder in ("bin", "dev", "etc", "proc", "run", "sys", "tmp"):
            (root / folder).mkdir(parents=True)
        (root / "etc/passwd").write_text("".join(f"{n}:x:{i}:{i}::/tmp:/bin/sh\n" for n, i in USERS.items()))
        (root / "etc/group").write_text("".join(f"{n}:x:{i}:\n" for n, i in USERS.items()))
        self.add_file(Path(__file__).with_name("init"), "/init")
        self.add_program(sysroot / "bin/busybox" if sysroot else need("busybox"))

    def add_file(self, source: str | Path, destination: str) -> None:
        target = self.root / destination.lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)

    def add_program(self, program: Path) -> None:
        """Puts a program in /bin, with its libraries from the sysroot or the host."""
        self.add_file(program, f"/bin/{program.name}")
        if self._sysroot:
            self._add_foreign_libraries(program, self._sysroot)
            return
        for library in re.findall(r"(/\S+) \(0x", run(["ldd", program], status=None).stdout):
            self.add_file(library, library)

    def _add_foreign_libraries(self, program: Path, sysroot: Path) -> None:
        for name in re.findall(r"\(NEEDED\).*\[(.+)]", run(["readelf", "--dynamic", program]).stdout):
            if not (self.root / "lib" / name).exists():
                library = [*sysroot.glob(f"lib/*/{name}"), *sysroot.glob(f"usr/lib/*/{name}")][0]
                self.add_file(library, f"/lib/{name}")
                self._add_foreign_libraries(library, sysroot)

    def pack(self) -> Path:
        archive = self.root.with_suffix(".cpio")
        run(["chmod", "-R", "a+rX", self.root])
        names = "\n".join([".", *(str(path.relative_to(self.root)) for path in sorted(self.root.rglob("*")))])
        run([need("cpio"), "--create", "--format=newc", "--owner=0:0", "-O", archive], cwd=self.root, input=names,
            max_file_bytes=1 << 30)
        return archive


class Guest:
    """A running guest, which takes shell commands over its console."""

    def __init__(self, qemu: subprocess.Popen) -> None:
        self._qemu = qemu
        self._read_reply(timeout=300)

    def run(self, command: str, *, user: str = "root", status: int | None = 0,
            timeout: float = 300) -> subprocess.CompletedProcess:
        """Like support.run(). A command that leaves something in the background must redirect its output."""
        self._qemu.stdin.write(b"%s %s\n" % (user.encode(), base64.b64encode(command.encode())))
        code, *streams = self._read_reply(timeout).split(b",")
        stdout, stderr = (base64.b64decode(stream).decode(errors="surrogateescape") for stream in streams)
        assert status in (None, int(code)), f"`{command}` exited with {int(code)}:\n{stdout}{stderr}"
        return subprocess.CompletedProcess(command, int(code), stdout, stderr)

    def _read_reply(self, timeout: float) -> bytes:
        console = b""
        deadline = time.monotonic() + timeout
        while not (reply := re.search(rb"<reply>(.*)</reply>", console)):
            ready, _, _ = select.select([self._qemu.stdout], [], [], max(0, deadline - time.monotonic()))
            data = self._qemu.stdout.read(65536) if ready else b""
            assert data, f"no reply from the guest; its console:\n{console.decode(errors='replace')}"
            console += data
        return reply[1]


class GuestProfctl(Profctl):
    """profctl in a guest."""

    def __init__(self, guest: Guest, *source: Any, user: str = "root") -> None:
        super().__init__(*source)
        self._guest = guest
        self._user = user

    def run(self, *arguments: Any, **settings: Any) -> subprocess.CompletedProcess:
        words: Sequence[Any] = ("profctl", *self._source, *arguments)
        return self._guest.run(shlex.join(map(str, words)), user=self._user, **settings)


@contextlib.contextmanager
def boot(image: Image, architecture: Architecture = X86_64) -> Iterator[Guest]:
    argv = [need(architecture.qemu[0]), *architecture.qemu[1:], "-accel", "tcg", "-smp", 2, "-m", 1024,
            "-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot",
            "-kernel", fetch_kernel(architecture), "-initrd", image.pack(),
            "-append", f"console={architecture.console} {KERNEL_OPTIONS}"]
    with process_group(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                       bufsize=0) as qemu:
        yield Guest(qemu)
