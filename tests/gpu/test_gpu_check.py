"""The GPU check itself, as far as it runs without a GPU."""

import importlib
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from gnnkern.bench._case import Pass, Spec, WrongResultError
from gnnkern.bench._catalog import KERNELS
from gnnkern.bench._workload import Workload

BENCH = Path(__file__).resolve().parents[2] / "bench"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(BENCH)
    return importlib.import_module


@pytest.fixture
def check(script, tmp_path):
    """Rehearses some stages, and returns the exit status and the report."""

    def run(stages):
        options = ["--device=cpu", f"--out={tmp_path}", f"--work={tmp_path / 'work'}"]
        status = script("gpu_check").main([*options, "--stages", *stages.split()])
        return status, (tmp_path / "report.md").read_text()

    return run


def test_rehearsal(script, check, monkeypatch, capsys):
    pytest.importorskip("torch_geometric")
    pytest.importorskip("numba")
    module = script("gpu_check")
    *others, last = module.bench_steps(module.parse(["--device=cpu"]))
    monkeypatch.setitem(module.STAGES, "bench", lambda args: [last])
    status, report = check("test sanitize bench")
    assert status == 0, report
    assert report.startswith("# REHEARSAL")
    assert "| build | | not run |" in report
    assert report.split("```")[0].count("not judged") == 1

    # The other targets run here, because most of a process's time goes to its imports.
    capsys.readouterr()
    for step in others:
        monkeypatch.setattr(sys, "argv", list(map(str, step.command[-3:])))
        script("gpu_targets").main()
    assert capsys.readouterr().out.count("not judged") == 4


def test_a_bad_step_loses_no_other_result(script, check, monkeypatch):
    module = script("gpu_check")

    def stage(name, **steps):
        made = [
            module.Step(step, [sys.executable, "-uc", code], seconds)
            for step, (code, seconds) in steps.items()
        ]
        monkeypatch.setitem(module.STAGES, name, lambda args: made)

    monkeypatch.setattr(module, "describe_machine", lambda args: "")
    stage("build", broken=("exit(2)", 60))
    stage("test", crash=("exit('the cause')", 60), hang=("import time; time.sleep(99)", 0.2))
    stage("sanitize", early=("", 60))
    stage("bench", late=("", 60))
    assert check("sanitize")[0] == 0
    status, report = check("test bench")
    assert status == 1
    for expected in ["crash | FAILED", "the cause", "hang | TIMED", "early | pass", "late | pass"]:
        assert expected in report

    status, report = check("build bench")
    assert status == 1
    assert "passed" not in report  # nothing of an older build stands beside a failed one


@pytest.mark.parametrize("error", [0, 1e-2])
def test_ours_is_checked_and_measured_when_the_peer_does_not_fit(script, error):
    targets = script("gpu_targets")
    kernel = KERNELS["dot_attention"]

    def ours(workload, query, key, value):
        return kernel.ours(workload, query, key + error * (key - key.detach()), value)

    def too_large(*arguments):
        raise torch.OutOfMemoryError

    def costs():
        spec = Spec("dot_attention", replace(kernel, ours=ours), (2, 4), Pass.BACKWARD)
        setting = targets.Setting(torch.device("cpu"), [], sort_edges=False)
        peer = replace(kernel.peers[0], function=too_large)
        return targets.attention_costs(setting, spec, Workload.generate(200), peer)

    if error:
        with pytest.raises(WrongResultError, match="our gradient of input 2"):
            costs()
    else:
        assert [(mine > 0, theirs) for mine, theirs in costs()] == [(True, {})] * 2
