# shellcheck shell=bash
# The one-node Slurm of hpc/local-slurm.sh:  source hpc/sites/local.sh FOLDER
SLURM_CONF=$(realpath -- "${1:?name the folder that Slurm was started in}")/slurm.conf
export SLURM_CONF SBATCH_PARTITION=debug
