"""Plots the training loss and the validation accuracy of a run."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure


def plot_history(history: list[dict[str, Any]]) -> Figure:
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    loss_axes, accuracy_axes = figure.subplots(1, 2)
    losses = pd.Series({entry["step"]: entry["loss"] for entry in history if "loss" in entry})
    loss_axes.plot(losses)
    loss_axes.set(title="Training loss", xlabel="step", ylim=(0, None))
    accuracy = pd.DataFrame({entry["step"]: entry["accuracy"] for entry in history if "accuracy" in entry}).T
    for task in accuracy:
        accuracy_axes.plot(accuracy[task], marker="o", label=task)
    accuracy_axes.set(title="Validation accuracy", xlabel="step", ylim=(0, 1.02), xlim=loss_axes.get_xlim())
    accuracy_axes.legend()
    return figure
