"""Passes over a matrix in memory, a shuffled batch at a time."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from partwise.data import Observations
from partwise.fitting.settings import generator
from partwise.scale.online.recipe import Recipe
from partwise.scale.online.stream import Batch, Stream


class Passes:
    """A solver whose step is one batch, and whose objective sums each batch's latest loss."""

    def __init__(
        self,
        observed: Observations,
        recipe: Recipe,
        stream: Stream | None,
        *,
        warm: bool,
        patience: int | None,
    ) -> None:
        """If `warm`, a batch's W starts where it last ended. Forgetting is by the whole pass."""
        count, how = observed.shape[0], recipe.how
        order = generator(recipe.seed).permutation(count)
        sections = -(-count // recipe.batch_rows(observed.values))
        self.batches = list(map(np.sort, np.array_split(order, sections)))
        self.observed, self.how, self.warm = observed, how, warm
        self.stream = stream or self._opened(order, recipe)
        self.stream.admit(observed)
        self.unit = self.stream.in_units(observed).loss_unit
        self.packed: list[Batch] = []
        self.parts: list[NDArray | None] = [None] * sections  # of A
        self.losses = np.zeros(sections)
        self.recent: deque[float] = deque(maxlen=patience + 1 if patience else 0)
        self.steps, self.last_B = 0, self.stream.B

    def _opened(self, order: NDArray, recipe: Recipe) -> Stream:
        first = self._rows(np.sort(order[: recipe.opening_rows(self.observed.values)]))
        stream = recipe.opened(first, is_all=first.shape[0] == len(order))
        if first.shape[0] > 2 * len(self.batches[0]):  # they steady H against the first batches
            stream.learn(stream.packed(first), self.how)
        return stream

    def _rows(self, rows: NDArray) -> Observations:
        return self.observed.with_values(self.observed.values[rows])

    def _batch(self, number: int) -> Batch:
        if number == len(self.packed):
            self.packed.append(self.stream.packed(self._rows(self.batches[number])))
        return self.packed[number]

    def step(self) -> float:
        number, how = self.steps % len(self.batches), self.how
        if how.kept is not None:
            share = len(self.batches[number]) / self.observed.shape[0]
            how = how._replace(kept=how.kept**share)
        self.last_B = self.stream.B
        A = self.parts[number] if self.warm else None
        fitted = self.stream.learn(self._batch(number), how, A)
        self.parts[number], self.losses[number] = fitted.rows.A, fitted.objective
        self.steps += 1
        objective = float(self.losses.sum())
        if self.steps >= len(self.batches):
            self.recent.append(objective)
        return objective * self.unit

    def finished(self, steps: int, gain: float) -> tuple[NDArray, float]:
        """W, with each batch fitted to the last H from where it stood, and its loss."""
        how, stream, loss = self.how._replace(steps=steps), self.stream, 0.0
        W = np.empty((self.observed.shape[0], len(stream.B)), self.observed.dtype)
        for number, (rows, A) in enumerate(zip(self.batches, self.parts, strict=True)):
            fitted = stream.fitted(self._batch(number), how, A, gain)
            W[rows], loss = stream.W(fitted.rows.A), loss + fitted.loss
        return W, loss * self.unit

    def has_settled(self, tol: float) -> bool:
        """Whether, once every row is seen, a batch hardly moves H or many hardly lower the loss."""
        if self.steps <= len(self.batches):
            return False
        B, recent = self.stream.B, self.recent
        is_stuck = len(recent) == recent.maxlen != 0 and min(recent) >= (1 - tol) * recent[0]
        is_still = np.square(B - self.last_B).sum() <= tol**2 * np.square(B).sum()
        return bool(is_stuck or (tol and is_still))

    def by_pass(self, history: NDArray) -> NDArray:
        """The last of each pass's objectives."""
        return np.append(history[len(self.batches) - 1 : -1 : len(self.batches)], history[-1:])
