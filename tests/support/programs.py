"""Programs that the tests run."""

import shutil
import sys

import pytest

ARDSWATCH = [sys.executable, "-P", "-c", "from ardswatch.cli.main import main; main()"]


def program(name):
    if not (path := shutil.which(name)):
        pytest.skip(f"needs {name}: see .ci/install")
    return path
