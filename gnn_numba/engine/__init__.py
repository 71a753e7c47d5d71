"""One epoch: FORWARD and BACKWARD over the seams of `protocols.py`."""
