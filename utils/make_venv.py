#!/usr/bin/env python3
"""Make the virtual environment that path.sh uses: the dependencies of setup.cfg, and the `tdsv` command.

The library stays in steps/, so edits take effect at once, and nothing is written into the checkout.
"""

import argparse
import configparser
import fcntl
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

# On an older system the newest llvmlite has no wheel, and an earlier one that has is better than a build from source.
PIP_OPTIONS = "--quiet", "--disable-pip-version-check", "--prefer-binary"
# The command finds its interpreter beside itself, so it still works when the checkout is moved or renamed.
COMMAND = """\
#!/bin/sh
exec "$(dirname -- "$(readlink -f -- "$0")")/python3" -P -m tdsv.cli "$@"
"""

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("venv", type=Path)
parser.add_argument("--dev", action="store_true", help="add the tools that test and check the code")
arguments = parser.parse_args()
if sys.version_info[:2] < (3, 11):  # noqa: UP036 (this runs before any requirement is checked)
    sys.exit(f"error: tdsv needs Python 3.11 or later, and python3 is {sys.version.split()[0]}")

recipe, venv = Path(__file__).resolve().parents[1], arguments.venv.resolve()
metadata = configparser.ConfigParser()
metadata.read(recipe / "setup.cfg")
packages = metadata["options"]["install_requires"].split()
packages += metadata["options.extras_require"]["dev"].split() if arguments.dev else []
markers = [venv / "setup.cfg", *([venv / "setup-dev.cfg"] if arguments.dev else [])]
if not os.access(next(folder for folder in (venv, *venv.parents) if folder.exists()), os.W_OK):
    sys.exit(f"error: {venv} cannot be written; set TDSV_PYTHON to an interpreter that has the dependencies")
print(f"installing dependencies into {venv}", file=sys.stderr)
venv.mkdir(parents=True, exist_ok=True)
with open(venv / ".lock", "w") as lock:
    with suppress(OSError):  # some file systems have no locks, and the filelock package is not installed yet
        fcntl.flock(lock, fcntl.LOCK_EX)
    python = venv / "bin" / "python3"
    install = [str(python), "-m", "pip", "install", *PIP_OPTIONS, *packages]
    if subprocess.call([sys.executable, "-m", "venv", str(venv)]) or subprocess.call(install):
        sys.exit(f"error: could not set up {venv}; see the messages above")
    site, library = next(venv.glob("lib/python3*/site-packages")), str(recipe / "steps")
    (site / "tdsv.pth").write_text(os.path.relpath(library, site) if recipe in venv.parents else library, "utf-8")
    (venv / "bin" / "tdsv").write_text(COMMAND, "utf-8")
    (venv / "bin" / "tdsv").chmod(0o755)
    for marker in markers:  # last: they mark the environment as complete
        shutil.copyfile(recipe / "setup.cfg", marker)
