from pathlib import Path

import pytest

from gnnkern.bench._workload import Workload


def pytest_addoption(parser):
    parser.addoption("--graph", type=Path, help="a graph file (default: a generated one)")


@pytest.fixture(scope="session")
def workload(request):
    path = request.config.getoption("--graph")
    return Workload.load(path) if path else Workload.generate()
