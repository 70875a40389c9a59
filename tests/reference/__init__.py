"""Short, readable versions of the kernels: their oracles and their speed baselines."""
