import functools
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from llava_perspective.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """Only `-m gpu` sees a GPU. The other tests compare exactly, in float32 on the CPU."""
    if config.option.markexpr != "gpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


@pytest.fixture(scope="session")
def shared_data():
    """Other people's files, which stay outside the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the real data in ../shared/data")
    return folder


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run `llava-perspective` in this process, and check its exit code."""

    def run(*arguments, code=0):
        capsys.readouterr()
        try:
            main([str(argument) for argument in arguments])
            status = 0
        except SystemExit as stop:
            status = stop.code or 0
        outcome = Outcome(status, *capsys.readouterr())
        assert status == code, outcome.err
        return outcome

    return run


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """`tiny(family)` is the folder of a tiny random model. `tests.tiny.FAMILIES` lists them."""
    from tests.tiny import make_model

    @functools.cache
    def folder(family, seed=0):
        return make_model(family, tmp_path_factory.mktemp("base") / "model", seed)

    return folder


@pytest.fixture(scope="session")
def tiny_data(tmp_path_factory):
    """Ten items about three small images, two of which are not square."""
    from tests.tiny import make_data

    return make_data(tmp_path_factory.mktemp("data"))
