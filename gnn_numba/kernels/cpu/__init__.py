"""The CPU backend: SIMD building blocks, the parallel loop over tiles, and the kernels of the faster schedules.

From one step of the default model down to the arithmetic:

    steps.py        `factored_step`: one step of FORWARD or BACKWARD for a tile of nodes
    rows.py         its sums over each node's arcs
    products.py     its two small matrix products
    loops.py        its update and stopping test, and the compiled loop around it
    simd.py         vectors, with `load`, `store`, `fma` and `tanh` (whose formula is in `activation.py`)
    memory.py       blocks, with `view`, `at`, `get` and `put`

`device.py` allocates memory and plans launches, and `launches.py` shares a kernel's tiles among the threads.
"""
