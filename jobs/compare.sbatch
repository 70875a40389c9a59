#!/bin/bash
# Choose between banks' models. More tasks only speed up the reading of many files.
#
#   sbatch jobs/compare.sbatch BANK.h5... --observed FILE... --out FOLDER [options of compare]
#
#SBATCH --job-name=gliofit-compare
source jobs/common.sh || exit

(($# >= 4)) || fail "usage: sbatch jobs/compare.sbatch BANK.h5... --observed FILE... --out FOLDER [options]"
run compare "$@"
