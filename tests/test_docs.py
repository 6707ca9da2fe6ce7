"""The manual's examples run as written."""

import re
from pathlib import Path

import pytest


def blocks(page):
    text = (Path(__file__).parents[1] / page).read_text()
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


def run(page):
    names = {}
    for block in blocks(page):
        exec(block, names)
    return names


def test_readme():
    names = run("README.md")
    assert names["x"].grad.shape == (1000, 32)
    assert len(names["subgraphs"].root) == 64


@pytest.mark.parametrize(
    "page", ["custom-layers", "custom-messages", "encodings", "pyg", "spectral", "torch-scatter"]
)
def test_pages_that_check_themselves(page):
    assert "assert" in "".join(blocks(f"docs/{page}.md"))
    run(f"docs/{page}.md")
