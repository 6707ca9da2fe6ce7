"""Stands in for the part of CuPy that the CUDA backend uses, on the emulator's runtime."""

import ctypes
import os
import subprocess
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from types import SimpleNamespace

EMULATOR = Path(__file__).resolve().parents[1] / "emulator"
RENAMED = ("Message", "Arguments", "gk_custom_scan", "gk_custom_merge")


def one_unit(sources):
    """Joins generated sources, so that one compiler call serves them all."""
    skeleton = sources[0].rpartition("namespace gk::custom {")[0]
    parts = [skeleton]
    for i, source in enumerate(sources):
        parts += [f"#define {name} {name}{i}" for name in RENAMED]
        parts += [source.removeprefix(skeleton), *(f"#undef {name}" for name in RENAMED)]
    return "\n".join(parts) + "\n"


class EmulatedCupy:
    """Knows only `sources`, which it compiles in `directory`. It notes each launch's stream."""

    def __init__(self, sources, directory):
        self.sources, self.streams = sources, []
        self.cuda = SimpleNamespace(Device=nullcontext)
        headers = ["cuda_runtime.h", *sorted(EMULATOR.glob("runtime/*.cpp")), "emulated_cupy.h"]
        text = "".join(f'#include "{header}"\n' for header in headers) + one_unit(sources)
        text += "".join(f"GK_EXPORT({i})\n" for i in range(len(sources)))
        (directory / "kernels.cpp").write_text(text)
        command = [os.environ.get("CXX", "c++"), "-std=c++20", "-shared", "-fPIC", "kernels.cpp"]
        command += [f"-I{path}" for path in (EMULATOR, EMULATOR / "include", Path(__file__).parent)]
        command += ["-fvisibility=hidden", "-fcf-protection=none", "-ffp-contract=off"]
        command += [f"-Wl,-T,{EMULATOR / 'runtime/shared_memory.ld'}", "-o", "kernels.so"]
        subprocess.run(command, cwd=directory, check=True)
        self.library = ctypes.CDLL(str(directory / "kernels.so"))

    def RawModule(self, *, code, options):
        index = self.sources.index(code)
        return SimpleNamespace(get_function=lambda name: partial(self._launch, f"{name}{index}"))

    def _launch(self, name, grid, block, args, *, stream):
        (arguments,) = args
        assert arguments.size == 1, "CuPy passes no larger array by value"
        self.streams.append(stream.ptr)
        run = getattr(self.library, f"run_{name}")
        run.restype = ctypes.c_char_p
        fault = run(*grid, *block, arguments.tobytes(), arguments.nbytes)
        assert fault is None, fault.decode()
