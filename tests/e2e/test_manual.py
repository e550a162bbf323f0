"""The links of README.md and docs/, and the references to those pages from the rest of the tree."""
import re

from support import CHECKOUT

README = CHECKOUT / "README.md"
INDEX = CHECKOUT / "docs/reference/README.md"
PAGES = sorted(CHECKOUT.glob("docs/**/*.md"))
SOURCE_FOLDERS = "analysis client collector common daemon debian docs/man scripts store systemd tests worker".split()


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def links(text):
    return re.findall(r"\]\((?!https?:)([^)]+)\)", text)


def resolves(page, link):
    """An anchor that two headings share does not: it leads to the first, whichever was meant."""
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchors(target).count(anchor) == 1)


def test_every_relative_link_resolves():
    found = [(page, link) for page in [README, *PAGES] for link in links(prose(page))]
    assert len(found) > len(PAGES)
    assert [f"{page.name}: {link}" for page, link in found if not resolves(page, link)] == []


def test_every_page_is_in_the_readmes_table_or_the_index():
    table = prose(README).split("\n## Documentation\n")[1].split("\n## ")[0]
    listed = [CHECKOUT / link for link in links(table)]
    listed += [INDEX.parent / link for link in links(prose(INDEX)) if "/" not in link]
    assert sorted(listed) == sorted([*PAGES, *CHECKOUT.glob("docs/man/*")])


def test_the_package_ships_every_page():
    shipped = {CHECKOUT / name for name in (CHECKOUT / "debian/docs").read_text().split()}
    assert [page for page in PAGES if not shipped & {page, *page.parents}] == []


def test_sources_name_only_pages_that_exist():
    files = [path for folder in SOURCE_FOLDERS for path in (CHECKOUT / folder).rglob("*")
             if path.is_file() and path.suffix != ".pyc"]
    found = [(path, name.decode()) for path in files for name in re.findall(rb"docs/[\w/-]+\.md", path.read_bytes())]
    assert found
    assert [f"{path}: {name}" for path, name in found if not (CHECKOUT / name).exists()] == []
