"""MAIN: losses, optimisers, the loop over epochs, and the files that keep its results."""
