"""A test skips where its machine lacks what it needs. CI has everything, so there a skip fails."""

import os
import shutil

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime reads this when it is first imported
# Tests run small programs, which take JAX far longer to optimise than to run.
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"
os.environ["JAX_PLATFORMS"] = "cpu"


@pytest.fixture(scope="session")
def chromium_path():
    names = ("chromium", "chromium-browser", "google-chrome")
    found = next(filter(None, map(shutil.which, names)), None)
    return found or pytest.skip("Chromium is not on the PATH; on Debian: apt install chromium")


def refuse_skips(report):
    if os.environ.get("CI") == "true" and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"CI may skip nothing. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return refuse_skips((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return refuse_skips((yield))
