#!/usr/bin/env bash
# Text-dependent speaker verification, from recordings to error rates and a model. See ./run.sh --help.
# To swap a step, name your own script below: it is called as `SCRIPT EXP`. docs/stages.md lists each one's files.
set -euo pipefail

caller=$PWD  # relative paths in the options start here
CDPATH='' cd -- "$(dirname -- "$0")"

if [[ " $* " == *" --help "* || " $* " == *" -h "* ]]; then
  [[ -d steps/tdsv && ! -d .venv ]] || . ./path.sh  # a fresh clone need not set itself up for this
  PYTHONPATH=steps exec "${TDSV_PYTHON:-python3}" utils/find_exp.py "$caller" --help
fi
. ./path.sh
. ./cmd.sh

found=$(utils/find_exp.py "$caller" "$@")
mode=${found%% *} found=${found#* }
stop_stage=${found%% *} exp=${found#* }

# Bash acts on a signal at once only while it waits, so commands run in the background.
trap 'kill "${!:-}" 2>/dev/null || true; wait; exit 130' INT
trap 'kill "${!:-}" 2>/dev/null || true; wait; exit 143' TERM HUP
run() { "$@" & wait "$!"; }
stage() {
  if [[ $1 == [0-9]* && $1 -gt $stop_stage ]]; then return; fi
  run utils/stage.py "$exp" "$@"
}

# Checks the settings, and locks the exp directory for as long as this script or a child has descriptor 9 open.
exec 9>>"$exp/.lock"
run utils/start_run.py $$ "$caller" "$@"
trap 'rm -f "$exp/.lock.owner"' EXIT  # which stands in for the lock on file systems that have none

if [ "$mode" = score ]; then
  stage score steps/score_with_model.py
  exit
elif [ "$mode" = calibrate ]; then
  stage calibrate steps/calibrate_model.py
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

[ "$stop_stage" -lt 10 ] || run utils/show_results.py "$exp"
