"""The experiments, the report that they make, and the command line."""
