"""The package, built and installed away from the checkout. It borrows the dependencies, so nothing is downloaded."""

import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from recipes import FULL, PAPER, Recipe, assert_same_scores

CHECKOUT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


def succeeds(*command, **options):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(autouse=True)
def without_the_checkout(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)


@pytest.fixture(scope="module")
def source(once, recipe):
    """A checkout that has been used, so that it holds files which must stay out of the package."""

    def copy(path):
        Recipe.copied(recipe.root, path)
        for name in files_in(CHECKOUT, "setup.cfg", "*.toml", "LICENSE", "*.md", ".gitignore", "data/*.md", "exp/*.md"):
            (path / name).parent.mkdir(exist_ok=True)
            shutil.copy(CHECKOUT / name, path / name)
        for stray in "data/mine/wav.scp", "exp/mine/results.tsv", "tests/test_mine.py", "notes.txt":
            (path / stray).parent.mkdir(exist_ok=True)
            (path / stray).touch()

    return once("source", copy)


@pytest.fixture(scope="module")
def wheel(once, source):
    def build(path):
        succeeds(*PIP, "wheel", *OFFLINE, "--wheel-dir", path, shutil.copytree(source, path / "source"))

    return next(once("wheel", build).glob("*.whl"))


def files_in(folder, *patterns):
    paths = (path for pattern in patterns for path in folder.glob(pattern))
    return {str(path.relative_to(folder)) for path in paths if path.is_file() and "__pycache__" not in path.parts}


def recipe_files(source):
    patterns = "*.sh", "conf/**/*", "local/*", "steps/*", "utils/*", "data/README.md", "exp/README.md"
    return files_in(source, *patterns) - {"utils/benchmark.py"}


def test_the_wheel_holds_the_library_and_the_recipe_and_no_more(source, wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    metadata = {name for name in names if ".dist-info/" in name}
    library = files_in(source / "steps", "tdsv/**/*")
    assert names - metadata == library | {f"tdsv/recipe/{name}" for name in recipe_files(source)}
    assert any(name.endswith("/LICENSE") for name in metadata)


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_package_lays_out_a_recipe_that_runs(source, wheel, lean_run, tmp_path, origin):
    venv, package = tmp_path / "mon env", wheel
    if origin == "git":
        repository = shutil.copytree(source, tmp_path / "repository")
        for command in ["init"], ["add", "."], ["-c", "user.name=a", "-c", "user.email=a@b", "commit", "-m", "All"]:
            succeeds("git", *command, cwd=repository)
        package = f"git+{repository.as_uri()}"
    succeeds(sys.executable, "-m", "venv", "--without-pip", venv)
    (next(venv.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"), "utf-8")
    succeeds(venv / "bin/python", *PIP[1:], "install", *OFFLINE, package)
    succeeds(venv / "bin/tdsv", "init", "ma recette", cwd=tmp_path)
    recipe, reference = Recipe(tmp_path / "ma recette"), lean_run("passphrase")
    assert files_in(recipe.root, "**/*") == recipe_files(source) - {"utils/make_venv.py"} | {"steps/VERSION"}
    assert recipe.shell("python3 -c 'import tdsv; print(tdsv.__file__)'", TDSV_PYTHON="").startswith(str(venv))
    whole = FULL or origin == "wheel"
    options = ["--data", reference.data, "--task", "passphrase", *PAPER, "--stop-stage", 10 if whole else 0]
    recipe(*options, TDSV_PYTHON="")
    if whole:
        assert_same_scores(recipe.root / "exp/passphrase-passphrase", reference.exp)
        assert (recipe.root / "exp/passphrase-passphrase/model").is_dir()
    (recipe.root / "steps/VERSION").write_text("0.1.0\n")
    assert "written for tdsv 0.1.0" in recipe(*options, TDSV_PYTHON="")
    again = subprocess.run([venv / "bin/tdsv", "init", recipe.root], capture_output=True, text=True)
    assert again.returncode == 2 and "not an empty folder" in again.stderr
