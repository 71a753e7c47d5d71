"""From users' files and objects to a `Graph`.

The data takes four forms on its way:

1. `Table`s of `Column`s, which a module in `readers/` parses. `roles.py` says which columns are the ends of the arcs
   and which the ids, and `layouts.py` extracts them.
2. A `Raw` graph (`raw.py`), in which the ids have become node numbers.
3. A `Dataset`, which has its reverse arcs, its targets and its split.
4. A `Graph`, whose numeric labels an `Encoding` makes from the dataset's columns.

What the user says about the data travels along as `Hints`, and each decision is recorded in `Notes`.
"""
