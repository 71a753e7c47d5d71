"""The paper's learning experiments."""
