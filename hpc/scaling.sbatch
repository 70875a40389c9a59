#!/bin/bash
# Strong scaling: build one bank at each number of ranks, and end the log with a table.
#
#   sbatch --ntasks=1024 --exclusive --time=2:00:00 hpc/scaling.sbatch CONFIG DRAWS 128 256 512 1024
#
#SBATCH --job-name=gliofit-scaling
#SBATCH --no-requeue
source jobs/common.sh || exit

(($# >= 3)) || fail "usage: sbatch --ntasks=N hpc/scaling.sbatch CONFIG DRAWS RANKS..."
config=$1 draws=$2 tasks=${SLURM_NTASKS:-1}
shift 2
for ranks; do
    [[ $ranks =~ ^[1-9][0-9]*$ && $ranks -le $tasks ]] || fail "RANKS must be from 1 to --ntasks ($tasks), not $ranks."
done

# Here rather than in /tmp: every node must see it, and the shared file system is part of the test.
scratch=$(mktemp -d scaling.XXXXXX)
trap 'rm -r "$scratch"' EXIT
for ranks; do
    nodes=$(((ranks * SLURM_JOB_NUM_NODES + tasks - 1) / tasks))
    started=$(date +%s.%N)
    SLURM_NTASKS=$ranks SLURM_NPROCS=$ranks SLURM_NNODES=$nodes SLURM_JOB_NUM_NODES=$nodes \
        run bank build "$config" --out "$scratch/bank.h5" --draws "$draws" --workers 1
    ended=$(date +%s.%N)
    fingerprint=$(gliofit bank info --json "$scratch/bank.h5" | awk -F'"' '$2 == "fingerprint" { print $4 }')
    echo "$ranks $started $ended $fingerprint" >>"$scratch/times"
    rm "$scratch/bank.h5"
done

awk -v draws="$draws" '
    { seconds = $3 - $2 }
    NR == 1 {
        first_ranks = $1; first_seconds = seconds; first_bank = $4
        print "   ranks   seconds    draws/s  speed-up  efficiency  same bank"
    }
    {
        gain = first_seconds / seconds
        printf "%8d %9.1f %10.1f %9.2f %9.0f %% %10s\n", $1, seconds, draws / seconds, gain,
            100 * gain * first_ranks / $1, ($4 "" == first_bank "" ? "yes" : "NO")
    }' "$scratch/times"
