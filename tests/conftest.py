"""Fixtures that run the recipe. Each corpus and finished run is made once, for all of pytest's workers."""

import fcntl
import hashlib
import os
import shutil
from pathlib import Path

import pytest

pytest.register_assert_rewrite("recipes")

from recipes import LEAN, PAPER, SMALL, Recipe, Run  # noqa: E402

CHECKOUT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """`once(name, make)` is a shared path, on which `make` has been called."""
    own = tmp_path_factory.getbasetemp()
    shared = Path(os.environ.get("TDSV_TEST_KEEP") or (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own))
    folder = shared.resolve() / "données partagées"
    folder.mkdir(parents=True, exist_ok=True)

    def made(name, make):
        with open(folder / f"{name}.lock", "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not lock.seek(0, os.SEEK_END):
                shutil.rmtree(folder / name, ignore_errors=True)
                make(folder / name)
                lock.write("made")
        return folder / name

    return made


@pytest.fixture(scope="session")
def recipe(once):
    """A copy of the checkout: `recipe(*options)` runs its run.sh and gives the output, as does `recipe.refuses`."""
    return Recipe(once("recette", lambda path: Recipe.copied(CHECKOUT, path)))


@pytest.fixture
def own_recipe(recipe, tmp_path):
    """A copy that the test may edit."""
    return Recipe.copied(recipe.root, tmp_path / "ma recette")


@pytest.fixture(scope="session")
def corpus(once, recipe):
    """`corpus(task)` is the root of a tiny generated corpus, with four speakers a set."""

    def generated(task):
        shape = ["--speakers", 12, "--sessions", 2, "--tests", 4, *["--wrong-prompts"] * (task == "digits")]
        return once(task, lambda path: recipe.script("local/synthetic.py", path, "--task", task, *shape))

    return generated


@pytest.fixture(scope="session")
def finished(once, recipe, corpus):
    """`finished(task, *options)` is a Run on that corpus. It is shared: change only its `clone()`."""

    def run(task, *settings):
        options = ("--data", corpus(task), "--task", task, *settings)
        name = hashlib.sha256(repr(options).encode()).hexdigest()[:16]
        return Run(once(name, lambda path: recipe(*options, "--exp", path)), corpus(task), options)

    return run


@pytest.fixture(scope="session")
def default_run(finished):
    """`default_run(task)`: the default settings, with a small UBM."""
    return lambda task: finished(task, *SMALL)


@pytest.fixture(scope="session")
def paper_run(finished, corpus):
    """`paper_run(task)`: the papers' settings, with a small UBM, and for digits an out-of-domain set."""
    return lambda task: finished(task, *PAPER, *(["--ood-data", corpus(task) / "ood"] if task == "digits" else []))


@pytest.fixture(scope="session")
def lean_run(finished):
    """`lean_run(task)`: the quickest run that has every kind of file."""
    return lambda task: finished(task, *(LEAN if task == "digits" else PAPER))


@pytest.fixture(scope="session")
def kaldi():
    """The folder of Kaldi's programs."""
    if not os.environ.get("KALDI_BIN"):
        pytest.skip("needs Kaldi: set KALDI_BIN to the folder of its programs")
    return Path(os.environ["KALDI_BIN"])
