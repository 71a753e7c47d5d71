"""Training across MPI ranks."""
