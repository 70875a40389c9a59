#!/bin/bash
# Build, resume or extend a bank. Ahead of the time limit it stops cleanly and requeues itself.
#
#   sbatch --ntasks=256 --time=4:00:00 jobs/bank.sbatch CONFIG BANK.h5 [options of bank build]
#
#SBATCH --job-name=gliofit-bank
#SBATCH --signal=USR1@120 --requeue --open-mode=append
source jobs/common.sh || exit

(($# >= 2)) || fail "usage: sbatch jobs/bank.sbatch CONFIG BANK.h5 [options]"
run_resumable bank build "$1" --out "$2" "${@:3}"
