"""Our own experiments: speed, memory, other gradients and solvers, and whether the fixed point is worth its cost."""
