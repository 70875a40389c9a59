#!/bin/bash
# Measure a bank's errors on simulated samples.
#
#   sbatch --ntasks=8 --mem-per-cpu=2G --time=1:00:00 jobs/validate.sbatch BANK.h5 --out DIR [options]
#
#SBATCH --job-name=gliofit-validate
source jobs/common.sh || exit

run validate "$@"
