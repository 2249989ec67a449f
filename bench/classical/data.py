"""Seeded data, of which the first rows fit a model and the last ones are its input."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas
from sklearn import datasets

FITTED_ROWS, FED_ROWS = 3000, 1000
ROWS = FITTED_ROWS + FED_ROWS
FEATURES = 20


@dataclass
class Data:
    features: Any  # An array, a data frame, or a list of dicts.
    answers: Any


@cache
def classes(count: int) -> Data:
    features, labels = datasets.make_classification(ROWS, FEATURES, n_informative=10, n_classes=count, random_state=0)
    return Data(features.astype(np.float32), labels)


@cache
def amounts() -> Data:
    features, values = datasets.make_friedman1(ROWS, FEATURES, noise=0.5, random_state=0)
    return Data(features.astype(np.float32), values)


def with_holes(data: Data) -> Data:
    holes = np.random.default_rng(0).random(data.features.shape) < 0.1
    return Data(np.where(holes, np.float32("nan"), data.features), data.answers)


def with_names(data: Data) -> Data:
    return Data(data.features, np.array([f"class {label}" for label in data.answers]))


def categories() -> Data:
    """The first three features are codes of 12 categories, in no order."""
    data, order = classes(2), np.random.default_rng(0).permutation(12)
    features = data.features.copy()
    features[:, :3] = order[np.clip(features[:, :3] * 2 + 6, 0, 11).astype(int)]
    return Data(features, data.answers)


def table() -> Data:
    """Named columns: four of numbers with holes, and three of strings."""
    data = classes(2)
    columns = {f"number{index}": with_holes(data).features[:, index] for index in range(4)}
    for index, spread in enumerate([1, 3, 8]):
        codes = np.clip(data.features[:, 4 + index] * spread, -3 * spread, 3 * spread).astype(int)
        columns[f"kind{index}"] = np.array([f"kind {code}" for code in codes], object)
    return Data(pandas.DataFrame(columns), data.answers)


def dictionaries() -> Data:
    data = classes(2)
    rows = [
        {f"key{index}": float(value) for index, value in enumerate(row) if abs(value) > 0.5} for row in data.features
    ]
    return Data(rows, data.answers)


@cache
def texts() -> Data:
    """Sentences of 10 to 40 made-up words. Each of four classes has its own frequencies."""
    random = np.random.default_rng(0)
    words = np.array(["".join(random.choice(list("aeioubdklmnrst"), random.integers(2, 10))) for _ in range(3000)])
    frequencies = random.gamma(2, size=(4, len(words))) / np.arange(3, len(words) + 3)
    labels = random.integers(0, 4, ROWS)
    shares = frequencies / frequencies.sum(axis=1, keepdims=True)
    sentences = [" ".join(random.choice(words, random.integers(10, 41), p=shares[label])) for label in labels]
    return Data(np.array([sentence.capitalize() + "." for sentence in sentences], object), labels)
