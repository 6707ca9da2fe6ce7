"""Programs outside the package build against its installed C API, and run."""

import ctypes
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import gnnkern as gk

pytestmark = pytest.mark.large  # an instrumented build installs nothing

HERE = Path(__file__).parent
ROOT = HERE.parents[1]


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_outside_project(tmp_path):
    run("cmake", "-S", HERE, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={gk.info()['prefix']}")
    run("cmake", "--build", tmp_path)
    run("ctest", "--test-dir", tmp_path, "--output-on-failure", "--no-tests=error")


def test_the_manual_s_program(tmp_path):
    page = (ROOT / "docs/c-api.md").read_text()
    (tmp_path / "main.c").write_text(re.search(r"```c\n(.*?)```", page, re.DOTALL)[1])
    prefix, program = gk.info()["prefix"], tmp_path / "main"
    flags = ["-std=c99", "-pedantic", "-Wall", "-Werror", f"-I{prefix}/include"]
    library = [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lgnnkern"]
    run(os.environ.get("CC", "cc"), *flags, tmp_path / "main.c", *library, "-o", program)
    assert run(program) == re.search(r"```text\n(.*?)```", page, re.DOTALL)[1]


def test_the_library_has_all_that_the_header_declares():
    header = Path(gk.info()["prefix"], "include/gnnkern.h").read_text()
    library = ctypes.CDLL(gk.info()["library"])
    names = re.findall(r"(gnnkern_\w+)\(", header)
    assert len(names) > 20 and all(hasattr(library, name) for name in names)
    major, minor, patch = map(int, gk.info()["version"].split("."))
    assert library.gnnkern_version() == major * 1_000_000 + minor * 1000 + patch


def test_numba_example():
    """The example holds its own check."""
    pytest.importorskip("numba")
    assert "Highest rank" in run(sys.executable, ROOT / "examples/numba_c_api.py")
