"""`python -m gnn_numba.experiments.peers` runs this one experiment."""

from gnn_numba.experiments.runner import main

if __name__ == "__main__":
    main("peers")
