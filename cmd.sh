# shellcheck shell=bash
# The queue wrapper that runs the recipe's jobs, unless run.sh is given --cmd. See docs/clusters.md.
#   utils/run.py              this machine
#   utils/slurm.py --mem 4G   Slurm, with the site's options in conf/slurm.conf
#   utils/sge.py --mem 4G     Grid Engine, with the site's options in conf/sge.conf
export tdsv_cmd=${tdsv_cmd:-utils/run.py}
