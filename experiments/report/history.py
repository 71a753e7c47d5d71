"""The plot that `train` writes beside a model."""

import pandas as pd

from experiments.report import style


def history_figure(history: pd.DataFrame) -> bytes:
    with style.panels(1, 3) as (figure, (loss, steps, offenders)):
        marker = "o" if len(history) < 30 else None
        loss.plot(history["epoch"], history["loss"], color=style.BLUE, marker=marker, label="training loss")
        if "validation_loss" in history:
            checked = history.dropna(subset="validation_loss")
            loss.plot(
                checked["epoch"],
                checked["validation_loss"],
                color=style.ORANGE,
                linestyle="--",
                marker=marker,
                label="validation loss",
            )
        if history["loss"].between(1e-300, 1e300).all():
            style.logarithmic(loss, "y")
        steps.plot(
            history["epoch"], history["itf"], color=style.GREEN, linewidth=0.8, marker=marker, label="it_f (warm start)"
        )
        steps.plot(history["epoch"], history["itb"], color=style.PINK, linewidth=0.8, marker=marker, label="it_b")
        offenders.plot(history["epoch"], history["t_r"], color=style.GREY, linewidth=0.8, marker=marker)
        loss.set(xlabel="epoch", ylabel="loss, summed over rows")
        steps.set(xlabel="epoch", ylabel="steps", ylim=(0, None))
        offenders.set(xlabel="epoch", ylabel="t_R (nodes above μ)", ylim=(0, max(1, 1.05 * history["t_r"].max())))
        return style.png(figure)
