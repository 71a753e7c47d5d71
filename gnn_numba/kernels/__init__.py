"""The kernels. Modules at this level hold the arithmetic of one tile and serve both backends."""
