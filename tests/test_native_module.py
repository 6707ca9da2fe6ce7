"""What the compiled module links to and contains."""

import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gnnkern as gk
from gnnkern import _native

LIBRARY = gk.info()["library"]

needs_objdump = pytest.mark.skipif(not shutil.which("objdump"), reason="objdump is not installed")


def objdump(path, *flags):
    return subprocess.check_output(["objdump", *flags, path], text=True)


def needed_by(path):
    return " ".join(re.findall(r"NEEDED\s+(\S+)", objdump(path, "-p")))


@needs_objdump
def test_links_neither_torch_nor_python():
    assert "libgnnkern.so" in needed_by(_native.__file__)
    assert not re.search("torch|c10|python|cuda", needed_by(_native.__file__) + needed_by(LIBRARY))
    assert not re.search(r"\b_?Py", objdump(LIBRARY, "-T"))


@needs_objdump
def test_the_library_exports_its_header_and_one_private_symbol():
    symbols = [
        line for line in objdump(LIBRARY, "-T").splitlines() if re.match("[0-9a-f]{16}", line)
    ]
    exported = {line.split()[-1] for line in symbols if "*UND*" not in line}
    header = Path(gk.info()["prefix"], "include", "gnnkern.h").read_text()
    assert exported == {*re.findall(r"(gnnkern_\w+)\(", header), "gnnkern_private"}


@needs_objdump
def test_the_module_holds_no_second_copy_of_the_kernels():
    assert "spmm_backward" in objdump(LIBRARY, "-t", "-C")
    assert not re.search("gk::(cuda|cpu::baseline)::", objdump(_native.__file__, "-t", "-C"))


@needs_objdump
@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has wider builds")
def test_wide_instructions_stay_in_their_namespaces():
    functions = re.split(r"\n[0-9a-f]+ <(.*)>:\n", objdump(LIBRARY, "-d", "--no-show-raw-insn"))[1:]
    vex = avx512 = 0
    for name, code in zip(functions[::2], functions[1::2], strict=True):
        if "%zmm" in code or re.search(r"%k[0-7]", code):
            avx512 += 1
            assert "avx512" in name
        elif re.search(r"\tv\w+ .*%[xy]mm", code):
            vex += 1
            assert "avx2" in name or "avx512" in name
    assert vex and avx512


def test_unknown_instruction_set_is_named():
    run = subprocess.run(
        [sys.executable, "-c", "import gnnkern"],
        env={**os.environ, "GNNKERN_ISA": "mmx"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 1
    assert re.search("GNNKERN_ISA.*baseline.*'mmx'", run.stderr)
