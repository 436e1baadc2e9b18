"""Toy models, and short ways to run an experiment."""

from dataclasses import dataclass

import numpy as np

from recnb import models, splits
from recnb.errors import CannotRun
from recnb.metrics import Tally, named
from recnb.study.results import Measurement, Origin, Results

FOLDS = splits.KFold(3).folds()


@dataclass
class Noisy(models.Ranker):
    """Popularity, with noise that vanishes at a = 6 and b = 2."""

    a: int = 3
    b: int = 2
    grid = {"a": [0, 6, 12]}

    def learn(self, train):
        noise = np.random.default_rng(0).normal(size=len(train.items))
        noise *= abs(self.a - 6) + abs(self.b - 2)
        self.user_factors = np.ones((len(train.users), 1))
        self.item_factors = (np.log1p(train.item_counts) + noise)[:, None]


@dataclass
class Refuses(models.Ranker):
    def learn(self, train):
        raise CannotRun("it needs a moon")


def compared(study, methods, experiment="one", folds=FOLDS, **how):
    return study.experiment(experiment)(lambda: study.compare(methods, folds, **how))


def swept(study, methods, folds=FOLDS[:1], **values):
    return study.experiment("one")(lambda: study.sweep(methods, folds, **values))


def saved(study, name="P"):
    compared(study, {name: models.Popularity()}, folds=FOLDS[:1])
    return study.save()


def planted(means, metric="auc", noise=0.002, users=200):
    """Results with exactly these means: {method: a mean, or {x: mean}, or a `CannotRun`}."""
    random, found = np.random.default_rng(0), []
    for method, curve in means.items():
        for x, mean in curve.items() if isinstance(curve, dict) else [(None, curve)]:
            found.append(Measurement(method, {} if x is None else {"x": x}, metric))
            errors = random.normal(0, noise, users)
            if isinstance(mean, CannotRun):
                found[-1].add(0, mean)
            else:
                values = mean + errors - errors.mean()
                found[-1].add(0, Tally(named(metric), values, np.ones(users)))
    return Results(found, Origin({}, 0, np.ones(users, bool)), "one")
