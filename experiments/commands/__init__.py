"""The commands of `gnn-numba`. Each module has `run(args)`."""
