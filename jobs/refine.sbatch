#!/bin/bash
# Refine one sample's fit, or carry on with it. Ahead of the time limit it stops cleanly and requeues itself.
#
#   sbatch --ntasks=128 --time=4:00:00 jobs/refine.sbatch BANK.h5 OBSERVED FOLDER [options of refine]
#
#SBATCH --job-name=gliofit-refine
#SBATCH --signal=USR1@120 --requeue --open-mode=append
source jobs/common.sh || exit

(($# >= 3)) || fail "usage: sbatch jobs/refine.sbatch BANK.h5 OBSERVED FOLDER [options]"
run_resumable refine "$1" "$2" --out "$3" "${@:4}"
