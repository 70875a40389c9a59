#!/bin/bash
# Build a bank as shards, one for each task of the array. bank-merge.sbatch joins them.
#
#   sbatch --array=1-10 --ntasks=64 --time=4:00:00 jobs/bank-array.sbatch CONFIG FOLDER [options of bank build]
#
#SBATCH --job-name=gliofit-shard
#SBATCH --signal=USR1@120 --requeue --open-mode=append
source jobs/common.sh || exit

shard=${SLURM_ARRAY_TASK_ID:-} shards=${SLURM_ARRAY_TASK_COUNT:-}
[[ $# -ge 2 && $shards ]] || fail "usage: sbatch --array=1-N jobs/bank-array.sbatch CONFIG FOLDER [options]"
((SLURM_ARRAY_TASK_MIN <= 1 && SLURM_ARRAY_TASK_MAX - SLURM_ARRAY_TASK_MIN + 1 == shards)) ||
    fail "submit the whole array, 1-N or 0-(N-1). Finished shards end at once."
run_resumable bank build "$1" --out "$2/shard-$shard-of-$shards.h5" --shard "$shard/$shards" "${@:3}"
