import os
from pathlib import Path

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("support")
pytest_plugins = [f"support.{path.stem}" for path in sorted((Path(__file__).parent / "support").glob("[!_]*.py"))]

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data that lies beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs the real data in ../shared, which belongs to others and is not in the repository")
    return folder


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI has every data set and program, so a skip there means that something was not installed."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr}"
    return report
