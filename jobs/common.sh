# shellcheck shell=bash
# What the job scripts share. They source it by a relative path, as their own $0 is a spool copy.
set -euo pipefail

fail() { echo "gliofit: $1" >&2; exit 2; }

gliofit=$(command -v gliofit) || fail "it is not on PATH: activate its environment, or source a site profile."
# The environment's own MPICH needs PMI-2. For any other library the site's default is the best guess.
if [[ -x ${gliofit%/*}/mpiexec.hydra ]]; then
    export SLURM_MPI_TYPE=${SLURM_MPI_TYPE:-pmi2}
fi

# run ARGUMENT...: gliofit on the job's ranks.
run() {
    # --wait kills the ranks that outlive a crashed one. --kill-on-bad-exit would send them SIGTERM, which
    # is only a request to them, and which can turn a clean stop's status 75 into 143.
    srun --export=ALL --kill-on-bad-exit=0 --wait="${SLURM_WAIT:-10}" "$gliofit" "$@"
}

# run_resumable ARGUMENT...: the same, but a clean stop (status 75) puts the job back in the queue.
run_resumable() {
    local status=0 restarts=${SLURM_RESTART_COUNT:-0} job=$SLURM_JOB_ID step
    # MPICH names its shared memory after the job and step, and fails on what killed ranks left under that
    # name. Steps count from 0 again at a restart, so use up the earlier numbers.
    for ((step = 0; step < restarts; step++)); do
        srun --export=ALL --nodes=1 --ntasks=1 --mpi=none true
    done
    run "$@" || status=$?
    ((status == 75)) || return $status
    if ((restarts >= ${GLIOFIT_MAX_RESTARTS:-20})); then
        echo "gliofit: not requeued after $restarts restarts (GLIOFIT_MAX_RESTARTS). Submit it again to carry on." >&2
        return 75
    fi
    # One task of an array has the array's own number, which would requeue them all.
    [[ -z ${SLURM_ARRAY_JOB_ID:-} ]] || job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID
    # Incomplete leaves a cancelled job alone.
    scontrol requeue Incomplete "$job" || true
    return 75
}
