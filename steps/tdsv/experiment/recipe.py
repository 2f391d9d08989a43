"""`tdsv init`: the recipe without the library."""

import shlex
import shutil
import sys
from pathlib import Path

from tdsv import __version__
from tdsv.errors import TdsvError

RECIPE = "*.sh", "conf/**/*.*", "local/*.py", "steps/*.py", "utils/*.py", "data/README.md", "exp/README.md"
CHECKOUT_ONLY = "make_venv.py", "benchmark.py"
VERSION_FILE = "steps/VERSION"  # of the library that the steps were written for


def lay_out(target: Path) -> None:
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise TdsvError(f"{target}: is not an empty folder; give a new one")
    package = Path(__file__).resolve().parents[1]
    source = package / "recipe" if (package / "recipe").is_dir() else package.parents[1]  # installed, or a checkout
    for file in (file for pattern in RECIPE for file in source.glob(pattern) if file.name not in CHECKOUT_ONLY):
        copy = target / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
        if copy.read_bytes().startswith(b"#!"):  # wheels do not keep file modes reliably
            copy.chmod(copy.stat().st_mode | 0o111)
    path_sh = (target / "path.sh").read_text("utf-8")
    recorded = path_sh.replace("tdsv_python=${TDSV_PYTHON:-}", f"tdsv_python={shlex.quote(sys.executable)}")
    (target / "path.sh").write_text(recorded, "utf-8")
    (target / VERSION_FILE).write_text(f"{__version__}\n", "utf-8")


def version_warning() -> str:
    """If the recipe in the current directory was laid out by another version than the library's."""
    written_for = Path(VERSION_FILE).read_text("utf-8").strip() if Path(VERSION_FILE).exists() else __version__
    if written_for == __version__:
        return ""
    return (
        f"warning: these steps were written for tdsv {written_for}, and the library is {__version__}. "
        "Lay out a new recipe with `tdsv init`, and carry over your own files; --exp can name your exp directories."
    )
