"""The source of real programs, as Debian ships it."""
from pathlib import Path

from .environment import missing, need
from .process import run


def fetch_source(package: str, folder: Path) -> Path:
    """The package's upstream tarball, from the mirror that apt uses. The host's lists stay as they are."""
    targets = run([need("apt-get"), "indextargets", "--format", "$(REPO_URI) $(RELEASE)", "Label: Debian",
                   "Component: main"]).stdout.splitlines()
    (folder / "lists" / "partial").mkdir(parents=True)
    (folder / "sources.list").write_text("".join(f"deb-src {target} main\n" for target in sorted(set(targets))))
    apt = ["apt-get", "-o", f"Dir::Etc::sourcelist={folder}/sources.list", "-o", "Dir::Etc::sourceparts=-",
           "-o", f"Dir::State::lists={folder}/lists", "-o", f"Dir::Cache={folder}/lists"]
    run([*apt, "update"], status=None, timeout=300)
    problem = run([*apt, "source", "--download-only", package], status=None, timeout=300, cwd=folder).stderr
    return next(folder.glob(f"{package}_*.orig.tar.*z"), None) or missing(f"apt has no source of {package}: {problem}")
