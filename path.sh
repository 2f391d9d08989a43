# shellcheck shell=bash
# The environment of every script. Source it from the recipe's folder: . ./path.sh

# `tdsv init` records its interpreter here. Left empty, a virtual environment is made on first use.
tdsv_python=${TDSV_PYTHON:-}

if [ -z "$tdsv_python" ]; then
  tdsv_venv=$PWD/.venv
  if [ ! -d "$tdsv_venv" ] && [ ! -w "$PWD" ]; then
    tdsv_venv=${XDG_CACHE_HOME:-$HOME/.cache}/tdsv/venv
  fi
  tdsv_python=$tdsv_venv/bin/python3
  if ! cmp -s setup.cfg "$tdsv_venv/setup.cfg"; then
    python3 utils/make_venv.py "$tdsv_venv" || return
  fi
fi

# Scripts find their interpreter as python3.
if ! cmp -s "$tdsv_python" "${tdsv_python%/*}/python3"; then
  echo "error: $tdsv_python is missing, or is not its folder's python3; name a virtual environment's in path.sh" >&2
  return 1
fi
export PATH=${tdsv_python%/*}:$PWD/utils:$PATH
export PYTHONPATH=$PWD/steps:$PWD/local${PYTHONPATH:+:$PYTHONPATH}

# Kaldi's sort order, with Python still reading and writing UTF-8.
export LC_ALL=C PYTHONUTF8=1

# Parallel work comes from jobs, so each takes one thread.
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1

# Steps free and allocate large arrays all the time. Keeping that memory, in huge pages, saves a tenth of their time.
tdsv_malloc=glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold=33554432:glibc.malloc.trim_threshold=134217728
export GLIBC_TUNABLES=${GLIBC_TUNABLES:-$tdsv_malloc}
