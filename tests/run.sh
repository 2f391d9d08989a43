#!/usr/bin/env bash
# Set up the development tools if need be, and run the tests on every core. Arguments go to pytest.
#   KALDI_BIN=DIR       also test against Kaldi's programs
#   TDSV_TEST_ENCODER=FILE.onnx  also test a real speaker encoder
#   TDSV_TEST_KILLS=20  kill -9 so many runs (default: 4)
#   TDSV_TEST_FULL=1    also run the tests that take minutes
#   TDSV_TEST_KEEP=DIR  keep the recipe's copy and its finished runs there, to use again
set -euo pipefail
CDPATH='' cd -- "$(dirname -- "$0")/.."

if [ -z "${TDSV_PYTHON:-}" ] && ! cmp -s setup.cfg .venv/setup-dev.cfg; then
  python3 utils/make_venv.py --dev .venv
fi
. ./path.sh
exec python3 -m pytest --numprocesses auto --dist worksteal "$@"
