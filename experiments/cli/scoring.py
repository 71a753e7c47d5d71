"""Scores as text."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

_SHARES = ("accuracy", "recall")
_WIDEST = 20  # classes in a printed matrix


def shown(name: str, value: float | None) -> str:
    if value is None or pd.isna(value):
        return "none"
    return f"{value:.2%}" if any(share in name for share in _SHARES) else f"{value:.4g}"


def aligned(lines: Mapping[str, str]) -> str:
    return "\n".join(f"{name:<21} {text}" for name, text in lines.items())


def by_class(scores: Mapping[str, Any]) -> str:
    """The confusion matrix with each class's recall, or for many classes the lowest recalls."""
    recall, names = scores["recall"], scores["classes"]
    if len(names) > _WIDEST:
        lowest = sorted(recall, key=recall.get)[:10]
        return "lowest recalls: " + ", ".join(f"{name[:30]} {recall[name]:.0%}" for name in lowest)
    short = [name[:20] for name in names]
    table = pd.DataFrame(scores["confusion"], short, pd.Index(short, name="true \\ predicted"))
    table.insert(len(names), "recall", [shown("recall", recall.get(name)) for name in names], allow_duplicates=True)
    return table.to_string()
