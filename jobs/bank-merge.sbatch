#!/bin/bash
# Join the shards of bank-array.sbatch.
#
#   sbatch --dependency=afterok:ARRAY_JOB jobs/bank-merge.sbatch FOLDER BANK.h5 [options of bank merge]
#
#SBATCH --job-name=gliofit-merge
#SBATCH --ntasks=1 --kill-on-invalid-dep=yes
source jobs/common.sh || exit

(($# >= 2)) || fail "usage: sbatch jobs/bank-merge.sbatch FOLDER BANK.h5 [options]"
run bank merge "$1"/shard-*.h5 --out "$2" "${@:3}"
