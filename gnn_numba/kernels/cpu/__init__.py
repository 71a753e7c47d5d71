"""The CPU backend: SIMD building blocks, the parallel tile loop, and the factored kernels."""
