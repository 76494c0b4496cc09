"""Ranking models: from a table of rows to a trained, saved and served model."""

from jaxnet.layers.ranking import families, metrics
from jaxnet.layers.ranking.features import Features
from jaxnet.layers.ranking.history import History
from jaxnet.layers.ranking.one_call import train
from jaxnet.layers.ranking.ranker import Ranker, load
from jaxnet.layers.ranking.settings import Holdout, Schedule, Settings
from jaxnet.layers.ranking.synthetic import click_log

__all__ = [
    "Features",
    "History",
    "Holdout",
    "Ranker",
    "Schedule",
    "Settings",
    "click_log",
    "families",
    "load",
    "metrics",
    "train",
]
