#!/bin/bash
# Install gliofit in a new virtual environment, against the site's MPI and parallel HDF5.
#
#   bash hpc/install.sh VENV SOURCE      SOURCE is a checkout, a wheel or a git URL
#
# Load their modules first. h5py finds HDF5 through HDF5_DIR, or else pkg-config (HDF5_PKGCONFIG_NAME).
set -euo pipefail
usage="usage: bash hpc/install.sh VENV SOURCE"
venv=${1:?$usage} source=${2:?$usage}

MPICC=$(command -v "${MPICC:-mpicc}") || { echo "No mpicc: load the MPI module, or set MPICC." >&2; exit 1; }
export MPICC
# An MPI library or h5py already in it would be used in place of the site's.
[[ ! -e $venv ]] || { echo "$venv already exists: remove it, or choose another name." >&2; exit 1; }

"${PYTHON:-python3}" -m venv "$venv"
install() { "$venv/bin/python" -m pip install "$@"; }

install --upgrade pip setuptools wheel 'cython<3.2' numpy pkgconfig
# No cache, as a cached wheel may be linked to another MPI.
install --no-cache-dir --no-binary mpi4py mpi4py
# No isolation, so that it builds against that mpi4py. TensorFlow needs h5py below 3.15.
CC=$MPICC HDF5_MPI=ON install --no-cache-dir --no-build-isolation --no-binary h5py 'h5py==3.14.*'
install "$source"

"$venv/bin/python" - <<'PYTHON'
import mpi4py

mpi4py.rc.initialize = False  # login nodes may forbid starting MPI
import h5py
from mpi4py import MPI

assert h5py.get_config().mpi, "h5py was built without MPI"
print(f"Installed with parallel HDF5 {h5py.version.hdf5_version} and", MPI.Get_library_version().splitlines()[0])
PYTHON
