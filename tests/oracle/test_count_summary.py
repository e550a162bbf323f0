"""The summary by cutoffs against llvm-profdata's, and the checks of counts that take all 64 bits."""
import random

import pytest

from support import llvm_tool, run

CORRUPT = 12297832523381840770


@pytest.fixture
def check(build_dir):
    def ask(functions, status=None):
        text = "".join(f"f{i} {' '.join(map(str, counts))}\n" for i, counts in enumerate(functions))
        return run([build_dir / "tests" / "check_counts"], input=text, status=status).stdout
    return ask


def drawn(seed):
    generator = random.Random(seed)
    bits = generator.choice([2, 6, 20, 52])
    return [[generator.getrandbits(generator.randint(0, bits)) for _ in range(generator.randint(1, 12))]
            for _ in range(generator.choice([1, 8, 200]))]


@pytest.mark.parametrize("functions", [[[100, 50, 50], [10, 1, 0]], [[0, 0]], [[1]], [[100, CORRUPT]],
                                       *map(drawn, range(20))])
def test_summary_is_llvm_profdatas(check, tmp_path, functions):
    (tmp_path / "a.proftext").write_text(":ir\n" + "".join(
        "\n".join(map(str, [f"f{i}", i + 1, len(counts), *counts])) + "\n\n" for i, counts in enumerate(functions)))
    theirs = run([llvm_tool("llvm-profdata"), "show", "--detailed-summary", tmp_path / "a.proftext"]).stdout
    assert check(functions).split("\n\n")[0].splitlines() == theirs[theirs.index("Total functions"):].splitlines()


def test_sums_do_not_wrap(check):
    text = check([[100], [0, CORRUPT, CORRUPT]], status=3)
    assert f"Total count: {2 * CORRUPT + 100}\n" in text
    assert f"2 blocks (50.00%) with count >= {CORRUPT} account for 99.9999%" in text
    assert "error: absurd-count" in text and f"{CORRUPT} at counter 1 in f1" in text
    assert "saturated-count" not in text


def test_the_limits_are_exact(check):
    check([[2**56, 2**56]], status=0)
    assert "error: absurd-count" in check([[2**56, 2**56 + 1]], status=3)
    assert "error: saturated-count" in check([[2**64 - 1]], status=3)
