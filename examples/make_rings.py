"""Write the sample data set examples/rings: 40 rings of beads, where a bead is `near` if a neighbour is red."""

from pathlib import Path

import numpy as np
import pandas as pd

rng, nodes, edges = np.random.default_rng(0), [], []
for ring in range(40):
    size = rng.integers(6, 11)
    colours = rng.choice(["red", "green", "blue"], size)
    for k, colour in enumerate(colours):
        neighbours = [(k - 1) % size, (k + 1) % size]
        y = "near" if "red" in colours[neighbours] else "far"
        nodes.append((f"r{ring}-{k}", f"r{ring}", colour, round(rng.uniform(1, 5), 2), y))
        edges += [(f"r{ring}-{k}", f"r{ring}-{other}") for other in neighbours]

folder = Path(__file__).with_name("rings")
folder.mkdir(exist_ok=True)
pd.DataFrame(nodes, columns=["id", "graph", "colour", "weight", "y"]).to_csv(folder / "nodes.csv", index=False)
pd.DataFrame(edges, columns=["source", "target"]).to_csv(folder / "edges.csv", index=False)
