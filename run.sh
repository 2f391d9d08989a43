#!/usr/bin/env bash
# Text-dependent speaker verification, from recordings to error rates and a model. See ./run.sh --help.
# To swap a step, name your own script below: it is called as `SCRIPT EXP`. docs/stages.md lists each one's files.
set -euo pipefail

if [ -z "${TDSV_RUNNING:-}" ]; then
  export TDSV_CALLER_DIR=$PWD TDSV_SCRIPT=${0##*/}
  CDPATH='' cd -- "$(dirname -- "$0")"
  if [[ ${1:-} == --help && -d steps/tdsv && ! -d .venv ]]; then  # a fresh clone need not set itself up for this
    PYTHONPATH=steps exec "${TDSV_PYTHON:-python3}" utils/start_run.py --help
  fi
  . ./path.sh
  . ./cmd.sh
  # Checks the options and takes the lock, then comes back to this script with the exp directory.
  exec utils/start_run.py "$@"
fi
exp=$1

# Bash acts on a signal at once only while it waits, so commands run in the background.
trap 'kill "${!:-}" 2>/dev/null || true; wait; exit 130' INT
trap 'kill "${!:-}" 2>/dev/null || true; wait; exit 143' TERM HUP
run() { "$@" & wait "$!"; }
stage() { TDSV_PARENT=$$ run utils/stage.py "$exp" "$@"; }

if [ "$TDSV_RUNNING" = score ]; then
  TDSV_PARENT=$$ run steps/score_with_model.py "$exp"
  exit
fi

# Every fault in the data is reported here, before any long work.
stage 0 steps/check_data.py

# Cepstra are stored raw and for every frame, so the VAD can be swapped alone.
stage 1 steps/make_features.py steps/compute_vad.py

# Screening comes after stage 1, so that it also judges features and voicing that you put there.
stage 2 steps/screen_speech.py steps/train_ubm.py

# Tests are aligned with their prompt, never with what was really said.
stage 3 steps/align.py

stage 4 steps/collect_statistics.py

stage 5 steps/train_systems.py

# Train is enrolled too, as dev is: it gives the back ends their pairs, and s-norm its cohorts.
stage 6 steps/extract_factors.py

stage 7 steps/score.py

stage 8 steps/normalise_scores.py steps/import_external.py

# Only dev teaches the fusions. Nothing learns from eval.
stage 9 steps/fuse_scores.py

# The export checks that the model gives this run's scores from audio alone.
stage 10 steps/compute_results.py steps/export_model.py steps/write_report.py

run utils/show_results.py "$exp"
