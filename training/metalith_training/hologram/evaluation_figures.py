"""The figures of a hologram model's evaluation."""

import numpy as np
from matplotlib.figure import Figure

from metalith_training.hologram.scores import pixel_errors
from metalith_training.hologram.task import Pairs
from metalith_training.reports import new_figure
from metalith_training.trainer import Record


def histograms(errors: dict[str, dict[str, np.ndarray]], methods: list[str]) -> Figure:
    figure, axes = new_figure(1, len(errors))
    for plot, (name, by_method) in zip(axes[0], errors.items(), strict=True):
        bins = np.linspace(0, 100 * max(by_method[method].max() for method in methods), 41)
        for method in methods:
            plot.hist(100 * by_method[method], bins, alpha=0.7, label=method)
        plot.set(title=name, xlabel="pixel error (%)")
    axes[0, 0].set_ylabel("images")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=len(methods))
    return figure


def examples(sets: dict[str, Pairs], guesses: dict[str, np.ndarray]) -> Figure:
    figure, axes = new_figure(
        3, 2 * len(sets), (2.6 * len(sets) + 0.6, 4.4), subplot_kw={"xticks": [], "yticks": []}
    )
    columns = iter(axes.T)
    for name, pairs in sets.items():
        errors = pixel_errors(guesses[name], pairs)
        for row in np.argsort(errors)[[len(errors) // 2, -1]]:
            column = next(columns)
            for plot, values in zip(column, (pairs.fields, pairs.images, guesses[name]), strict=True):
                plot.imshow(values[row], "gray", origin="lower", vmin=0, vmax=1)
            column[0].set_title(f"{name}\n{errors[row]:.2%}", fontsize=9)
    for plot, label in zip(axes[:, 0], ("field", "true", "predicted"), strict=True):
        plot.set_ylabel(label)
    return figure


def learning_curve(history: list[Record]) -> Figure:
    figure, axes = new_figure()
    axes[0, 0].plot(
        [record.step for record in history], [100 * record.validation_error for record in history]
    )
    axes[0, 0].set(xlabel="step", ylabel="validation error (%)", ylim=(0, None))
    return figure
