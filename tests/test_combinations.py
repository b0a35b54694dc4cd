"""Each yes and no in docs/combinations.md is what happens when that fit is asked for."""

import re
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from distributed import Client

from partwise import L1, Bregman, InputError, factorize
from partwise.models import MODELS

PAGE = (Path(__file__).parents[1] / "docs" / "combinations.md").read_text(encoding="utf-8")
W = np.random.default_rng(0).random((24, 2))


def similarities(odd_entry=1.0):
    """A matrix that suits every model, but for one entry and its mirror image."""
    X = W @ W.T
    X[0, 1] = X[1, 0] = odd_entry
    return X


ASKED_BY = {
    "Squared error": {},
    "KL": {"loss": "kl"},
    "Itakura-Saito": {"loss": "is"},
    "Other betas": {"loss": 0.5},
    "Bregman": {"loss": Bregman(np.exp, np.exp, np.exp)},
    "Sparse X": {"X": sp.csr_array(similarities(0))},
    "Gaps": {"X": similarities(np.nan)},
    "Unstored gaps": {"X": sp.csr_array(similarities(0)), "unstored": "missing"},
    "Negative entries": {"X": similarities(-0.1), "allow_negative": True},
    "Weights": {"weights": similarities()},
    "Penalties": {"penalty_H": L1(0.1)},
    "Held components": {"H": W.T[:1], "hold_H": True},
    "A given W": {"W": W},
    "Coordinate descent": {"solver": "cd"},
    "Multiplicative updates": {"solver": "mu"},
    "Restarts": {"restarts": 2},
    "In memory": {},
    "In blocks": {"memory": "20MB"},
    "On a device": {"device": "cpu"},
}


def table(heading):
    """The rows of the table under this heading, each as a mapping from its columns' names."""
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    lines = re.findall(r"^\|(.*)\|$", section, re.MULTILINE)
    names, _, *rows = ([cell.strip(" `") for cell in line.split("|")] for line in lines)
    return [dict(zip(names, row, strict=True)) for row in rows]


def outcome(fit, options):
    options = {"X": similarities(), "max_iter": 1, "warn": False, **options}
    try:
        return "yes" if np.isfinite(fit(rank=2, **options).loss) else "not finite"
    except InputError:
        return "no"


def check_column(heading, column, options):
    said = {row[""]: row[column] for row in table(heading)}
    assert said == {name: outcome(factorize, ASKED_BY[name] | options) for name in said}


@pytest.mark.parametrize("loss", list(table("Losses")[0])[2:])
def test_losses(loss):
    check_column("Losses", loss, ASKED_BY[loss])


@pytest.mark.parametrize("place", ["In memory", "In blocks", "On a device"])
def test_places(place):
    if place == "On a device":
        pytest.importorskip("torch")
    check_column("Where the work is done", place, ASKED_BY[place])


def test_a_cluster():
    loopback = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=1, threads_per_worker=1, **loopback) as client:
        check_column("Where the work is done", "On a cluster", {"scheduler": client})


@pytest.mark.parametrize("name", ["nmf", *MODELS])
def test_models(name):
    model = MODELS.get(name)

    def fit(**options):
        if model is None:
            return factorize(**options)
        if "allow_negative" not in model.options:  # some take any sign unasked
            options.pop("allow_negative", None)
        return model.fit(**options)

    (row,) = (row for row in table("Models") if row["--model"] == name)
    said = dict(list(row.items())[2:])
    if model is not None:
        said |= dict.fromkeys(["In blocks", "On a device", "Penalties", "Held components"], "no")
    assert said == {asked: outcome(fit, ASKED_BY[asked]) for asked in said}
