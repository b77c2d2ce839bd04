"""What a run of claims spares itself leaves Python tests, and the program around pytest, as they were."""

import pytest

from tests.support.studies import command, run_pytest

HOST = """
import gc, sys, pytest
frozen = gc.get_freeze_count()
status = pytest.main(sys.argv[1:])
loader = type(sys.modules["octopus_check.session"].__loader__).__name__
print(int(status), loader, gc.get_freeze_count() > frozen, [each for each in sys.meta_path if "octopus" in repr(each)])
"""
LEAK = """
class Leak:
    def __del__(self):
        raise ValueError("left open")


def test_leak():
    leak = Leak()
    leak.cycle = leak
"""


@pytest.fixture
def claim(study):
    study.dose()
    return study.folder


def test_our_modules_are_not_rewritten_and_the_host_is_left_as_it_was(claim):
    done = command("-c", HOST, claim, cwd=claim)
    assert done.stdout.splitlines()[-1] == "0 SourceFileLoader False []", done.stdout


def test_a_python_test_beside_claims_is_still_told_of_its_leak(claim, tmp_path_factory):
    tests = tmp_path_factory.mktemp("tests") / "test_leak.py"
    tests.write_text(LEAK)
    done = run_pytest(claim, tests, cwd=claim)
    assert done.returncode == 0, done.text
    assert "left open" in done.text
