from collections import Counter
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
SWEEPS = {
    "test_naive_agreement.py",
    "test_laws.py",
    "test_format_1_nights.py",
    "test_fuzzed_configs.py",
}
QUICK_CASES = 2
cases_seen = Counter()


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets, which the repository does not hold."""
    if not SHARED_DATA.is_dir():
        pytest.skip(f"the public data sets are not in {SHARED_DATA}")
    return SHARED_DATA


def pytest_itemcollected(item):
    """A test that needs a Prefect server is slow, and so are most cases of the costly sweeps."""
    sweep = item.originalname if item.path.name in SWEEPS else None
    cases_seen[sweep] += 1
    if "prefect_server" in item.fixturenames or (sweep and cases_seen[sweep] > QUICK_CASES):
        item.add_marker(pytest.mark.slow)
