"""Every metric by its name: the built-in ones, and those that a reader has defined."""

import re
from functools import partial
from numbers import Integral
from typing import Any

from recnb.errors import InputError, suggestion
from recnb.metrics import formulas
from recnb.metrics.metric import Metric


def _auc(name: str, label: str, warm: bool) -> Metric:
    formula = partial(formulas.ordered_pairs, scale=1, warm=warm)
    return Metric(name, label, "ranking", formula, smallest_effect=0.001, tuned_by="auc_warm")


def _doa(name: str, label: str, pooling: Any, warm: bool, tuned_by: str) -> Metric:
    formula = partial(formulas.ordered_pairs, scale=100, warm=warm)
    per_cent: dict[str, Any] = {"decimals": 2, "tolerance": 0.02, "smallest_effect": 0.1}
    return Metric(name, label, "ranking", formula, pooling=pooling, tuned_by=tuned_by, **per_cent)


def _error(name: str, formula: Any, is_root: bool) -> Metric:
    rule: dict[str, Any] = {"pooling": "ratings", "higher_is_better": False, "is_root": is_root}
    return Metric(name, name.upper(), "rating", formula, **rule)


def _tau(name: str, label: str, over: str) -> Metric:
    formula = partial(formulas.agreement, over=over)
    return Metric(name, label, "agreement", formula, smallest_effect=0.001)


# The plain AUC and DOA reward where a model puts the items that it knows nothing of, so tuning
# looks at their warm forms.
_FIXED = (
    _auc("auc", "AUC", warm=False),
    _auc("auc_warm", "Warm AUC", warm=True),
    _doa("macro_doa", "Macro-DOA (%)", "users", warm=False, tuned_by="auc_warm"),
    _doa("micro_doa", "Micro-DOA (%)", "pairs", warm=False, tuned_by="micro_doa_warm"),
    _doa("micro_doa_warm", "Warm micro-DOA (%)", "pairs", warm=True, tuned_by="micro_doa_warm"),
    _error("rmse", formulas.squared_error, is_root=True),
    _error("mae", formulas.absolute_error, is_root=False),
    _tau("kendall_tau", "Kendall's tau", over="tau"),
    _tau("kendall_tau_changed", "Kendall's tau, changed items", over="tau_changed"),
)

_AT_K = {
    "ndcg": ("NDCG", formulas.ndcg),
    "recall": ("Recall", formulas.recall),
    "precision": ("Precision", formulas.precision),
    "hit_rate": ("Hit rate", formulas.hit_rate),
    "mrr": ("MRR", formulas.mrr),
    "average_precision": ("MAP", formulas.average_precision),
    "coverage": ("Coverage", formulas.coverage),
    "novelty": ("Novelty", formulas.novelty),
}

# No fit or tally may read this, as the cache's key follows whatever their code names.
_readers_metrics: dict[str, Metric] = {}


def checked_k(k: Any, name: str) -> int:
    """`k` as the length of a top list, or an error that names the metric."""
    if isinstance(k, bool) or not isinstance(k, Integral) or int(k) < 1:
        raise InputError(f"{name}: k must be a whole number of at least 1, not {k!r}")
    return int(k)


def at_k(family: str, k: int) -> Metric:
    """A top-N metric, such as "ndcg", at this length of list."""
    k = checked_k(k, family)
    label, formula = _AT_K[family]
    metric = partial(Metric, f"{family}_{k}", f"{label}@{k}", "ranking", formula, k)
    # A random list is best on these two, so no method is tuned for them.
    if family == "coverage":
        return metric(top=k, tuned_by=None, per_user=False)
    if family == "novelty":
        return metric(top=k, tuned_by=None)
    return metric()


def _built_in(name: str) -> Metric | None:
    family, _, k = name.rpartition("_")
    if family in _AT_K and re.fullmatch("[1-9][0-9]*", k):
        return at_k(family, int(k))
    return next((metric for metric in _FIXED if metric.name == name), None)


def named(name: str | Metric) -> Metric:
    """The metric of this name, such as "auc", "ndcg_20" or one's own. A `Metric` is passed on.

    An unknown name is an `InputError` that gives the nearest known one.
    """
    if isinstance(name, Metric):
        return name
    if not isinstance(name, str):
        raise InputError(
            f"A metric is a name such as 'ndcg_10', or is made by metrics.per_user or "
            f"metrics.per_rating; got {name!r}"
        )
    if metric := _built_in(name) or _readers_metrics.get(name):
        return metric
    digits = re.search("[1-9][0-9]*$", name)
    k = digits[0] if digits else 10
    known = [*(each.name for each in _FIXED), *(f"{each}_{k}" for each in _AT_K), *_readers_metrics]
    raise InputError(
        f"Unknown metric {name!r}. {suggestion(name, known)} A top-N metric is <name>_<k>, with k "
        f"at least 1, and a name among {', '.join(_AT_K)}."
    )


def register(metric: Metric) -> Metric:
    """Let `named` find a reader's metric, in place of any earlier one of that name."""
    if _built_in(metric.name) or metric.name in _AT_K:
        raise InputError(f"{metric.name!r} is a built-in metric: give your function another name")
    _readers_metrics[metric.name] = metric
    return metric
