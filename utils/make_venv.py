#!/usr/bin/env python3
"""Make the virtual environment that path.sh uses: the dependencies of setup.cfg, and the `tdsv` command.

The library stays in steps/, so edits take effect at once, and nothing is written into the checkout.
"""

import argparse
import configparser
import fcntl
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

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
    fcntl.flock(lock, fcntl.LOCK_EX)
    python = venv / "bin" / "python3"
    install = [str(python), "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *packages]
    if subprocess.call([sys.executable, "-m", "venv", str(venv)]) or subprocess.call(install):
        sys.exit(f"error: could not set up {venv}; see the messages above")
    (next(venv.glob("lib/python3*/site-packages")) / "tdsv.pth").write_text(f"{recipe / 'steps'}\n", "utf-8")
    (venv / "bin" / "tdsv").write_text(f'#!/bin/sh\nexec {shlex.quote(str(python))} -P -m tdsv.cli "$@"\n', "utf-8")
    (venv / "bin" / "tdsv").chmod(0o755)
    for marker in markers:  # last: they mark the environment as complete
        shutil.copyfile(recipe / "setup.cfg", marker)
