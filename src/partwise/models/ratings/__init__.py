"""A hierarchical Bayesian model of sparse, noisy observations such as ratings.

An entry is its row's offset, plus its column's, plus the product of their factors. Each line (a row
or a column) has its own noise level, and a prior mean that is regressed on which entries it has:
what someone chose to rate says much about their taste. Values must be standardised.
"""

from partwise.models.ratings.chain import Chain, place
from partwise.models.ratings.side import SHIFT, Lines, with_ones
from partwise.models.ratings.sketches import shrunken_offsets

__all__ = ["SHIFT", "Chain", "Lines", "place", "shrunken_offsets", "with_ones"]
