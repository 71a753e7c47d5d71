"""The paper's analysis of cost: Table 5.2, and its claims on the loops, the penalty and the three models."""
