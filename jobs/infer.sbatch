#!/bin/bash
# Fit samples against a bank, on ranks that share the files and then the samples.
#
#   sbatch --ntasks=8 --mem-per-cpu=2G --time=1:00:00 jobs/infer.sbatch BANK.h5 OBSERVED... --out DIR [options]
#
#SBATCH --job-name=gliofit-infer
source jobs/common.sh || exit

run infer "$@"
