"""The virtual environment that path.sh makes."""

import os
import shutil
import subprocess
import sys

from wrappers import ROOT


def test_the_command_works_after_the_checkout_is_renamed(tmp_path):
    checkout = tmp_path / "first"
    (checkout / "steps/tdsv").mkdir(parents=True)
    (checkout / "utils").mkdir()
    shutil.copy(ROOT / "utils/make_venv.py", checkout / "utils")
    (checkout / "setup.cfg").write_text("[options]\ninstall_requires = pip")  # which a new environment already has
    (checkout / "steps/tdsv/cli.py").write_text("import sys; print(*sys.argv[1:])")
    variables = os.environ | {"PYTHONPATH": "", "PIP_NO_INDEX": "1"}
    subprocess.run([sys.executable, "utils/make_venv.py", ".venv"], cwd=checkout, env=variables, check=True)
    (tmp_path / "link").symlink_to(checkout.rename(tmp_path / "é second") / ".venv/bin/tdsv")
    assert subprocess.check_output([tmp_path / "link", "a b"], env=variables, text=True) == "a b\n"
