# shellcheck shell=bash
# A site profile. Copy it, fill it in, and source it before sbatch: jobs inherit this environment.

export SBATCH_PARTITION=compute
export SBATCH_ACCOUNT=my-project
# export SBATCH_QOS=normal
export SBATCH_EXPORT=ALL # some sites default to NONE

# The modules that hpc/install.sh ran with, and the environment that it made.
module load gcc openmpi hdf5 python
export PATH=$HOME/gliofit-venv/bin:$PATH

# pmix for Open MPI, pmi2 for MPICH, cray_shasta on HPE Cray. `srun --mpi=list` shows the choices.
export SLURM_MPI_TYPE=pmix

# How often a job may restart before it stops requeuing itself.
# export GLIOFIT_MAX_RESTARTS=20
