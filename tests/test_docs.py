"""The manual's examples run as written."""

import re
from pathlib import Path


def run(page):
    text = (Path(__file__).parents[1] / page).read_text()
    names = {}
    for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(block, names)
    return names


def test_readme():
    names = run("README.md")
    assert names["x"].grad.shape == (1000, 32)
    assert len(names["subgraphs"].root) == 64


def test_custom_layers():
    """The page holds its own checks."""
    assert run("docs/custom-layers.md")["out"].shape == (50, 8)


def test_encodings():
    """The page holds its own checks."""
    assert run("docs/encodings.md")["both"].num_nodes == 12


def test_spectral():
    """The page holds its own checks."""
    assert run("docs/spectral.md")
