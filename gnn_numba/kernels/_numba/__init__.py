"""All that the kernels take from Numba beyond its documented interface. The flop counter keeps its own share.

`lowering.py` has the few names without which the SIMD types cannot be defined. All else is a patch that shortens
start-up, and `patches.py` leaves those out if they do not fit the installed Numba:

    support.py      the newest tested version, and the checks by which a patch knows that it fits
    linking.py      compiles each routine once, instead of again in every caller
    cache_files.py  lets a disk cache survive races and damage
    cache.py        the CPU's disk cache, which holds those routines
    gpu_cache.py    the GPU's

`gpu_launch.py` launches CUDA kernels at little cost, and `gpu_range.py` gives them cheap loops. Those are no patches:
the cuda extra allows one minor version only.
"""
