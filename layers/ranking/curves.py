"""The points of ROC and calibration curves."""

from __future__ import annotations

import numpy as np


def roc(y: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rates of false and of true positives as the threshold falls. Ties make one step."""
    _, step = np.unique(-scores, return_inverse=True)
    false, true = (np.r_[0, np.bincount(step, weights * side).cumsum()] for side in (1 - y, y))
    return false / false[-1], true / true[-1]


def calibration(
    y: np.ndarray, scores: np.ndarray, weights: np.ndarray, bins: int
) -> tuple[np.ndarray, np.ndarray]:
    """The mean score and the rate of positives in bins of about equal weight. Ties share a bin."""
    _, step = np.unique(scores, return_inverse=True)
    mass = np.bincount(step, weights)
    middles = (mass.cumsum() - mass / 2) / mass.sum()
    place = np.minimum(middles * bins, bins - 1).astype(int)[step]
    total, predicted, observed = (np.bincount(place, weights * x) for x in (1, scores, y))
    return predicted[total > 0] / total[total > 0], observed[total > 0] / total[total > 0]
