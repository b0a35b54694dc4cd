"""Recommending on made-up star ratings: python benchmarks/recommend.py

The comparison is regularised alternating least squares with offsets, in plain NumPy, tuned over
three strengths on a tenth of the training ratings and then refitted. Our time likewise includes
the trial fit that measures the held-out error. Surprise's SVD, at its defaults, is timed too if
scikit-surprise is installed.
"""

import time
from importlib.util import find_spec

import numpy as np
from scipy import sparse

import partwise


def stars(users, items, count, rng):
    """Rows of user, item and rating. Popularity and activity have long tails."""
    chances = [rng.lognormal(0, spread, size) for size, spread in ((users, 1), (items, 1.6))]
    user, item = (rng.choice(len(p), int(1.15 * count), p=p / p.sum()) for p in chances)
    user, item = np.divmod(rng.permutation(np.unique(user * items + item))[:count], items)
    tastes = [rng.gamma(2, 0.3, (size, 8)) - 0.6 for size in (users, items)]
    value = 3.5 + rng.normal(0, 0.4, users)[user] + rng.normal(0, 0.4, items)[item]
    value += np.sum(tastes[0][user] * tastes[1][item], axis=1) + rng.normal(0, 0.6, len(user))
    return np.c_[user, item, np.clip(np.round(2 * value) / 2, 0.5, 5)]


def least_squares(rows, shape, rank, strength):
    lines, mean = rows[:, :2].T.astype(int), rows[:, 2].mean()
    factors = [np.random.default_rng(0).normal(0, 0.1, (size, 1 + rank)) for size in shape]
    for side in 15 * (0, 1):
        other = factors[1 - side].copy()
        offsets, other[:, 0] = other[lines[1 - side], 0], 1
        places, size = (lines[side], lines[1 - side]), (shape[side], shape[1 - side])
        seen = sparse.csr_array((np.ones(len(rows)), places), size)
        values = sparse.csr_array((rows[:, 2] - mean - offsets, places), size)
        grams = seen @ (other[:, :, None] * other[:, None]).reshape(len(other), -1)
        grams = grams.reshape(-1, 1 + rank, 1 + rank) + np.diag([3] + [strength] * rank)
        factors[side] = np.linalg.solve(grams, (values @ other)[..., None])[..., 0]

    def predict(pairs):
        a, b = (factor[pairs[:, side].astype(int)] for side, factor in enumerate(factors))
        return np.clip(mean + a[:, 0] + b[:, 0] + np.sum(a[:, 1:] * b[:, 1:], axis=1), 0.5, 5)

    return predict


def rmse(predict, rows):
    return np.sqrt(np.mean((predict(rows[:, :2]) - rows[:, 2]) ** 2))


def tuned_least_squares(rows, shape, rank):
    check, rest = np.split(rows, [len(rows) // 10])
    best = min((3, 8, 20), key=lambda s: rmse(least_squares(rest, shape, rank, s), check))
    return least_squares(rows, shape, rank, best)


def surprise_svd(rows):
    import pandas as pd
    from surprise import SVD, Dataset, Reader

    data = Dataset.load_from_df(pd.DataFrame(rows), Reader(rating_scale=(0.5, 5)))
    model = SVD(random_state=0).fit(data.build_full_trainset())
    return lambda pairs: np.array([model.predict(*pair).est for pair in pairs.tolist()])


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def main():
    rng = np.random.default_rng(0)
    partwise.recommend(stars(50, 50, 500, rng), sweeps=5)  # loads the kernels
    print("| Ratings | Method | RMSE | Seconds |\n|--:|---|--:|--:|")
    for users, items, count in ((700, 9000, 100_000), (7000, 30_000, 1_000_000)):
        test, known = np.split(stars(users, items, count, rng), [count // 10])
        model, seconds = timed(partwise.recommend, known)
        rows = [("partwise", rmse(model.predict, test), seconds)]
        rows.append(("partwise, ten items for each user", np.nan, timed(model.top)[1]))
        if find_spec("surprise"):
            surprise_svd(known[:100])  # imports it
            predict, seconds = timed(surprise_svd, known)
            rows.append(("Surprise SVD, defaults", rmse(predict, test), seconds))
        if count < 1_000_000:
            predict, seconds = timed(tuned_least_squares, known, (users, items), model.rank)
            rows.append(("tuned least squares, NumPy", rmse(predict, test), seconds))
            is_new = known[:, 0] % 10 == 0
            before = partwise.recommend(known[~is_new], holdout=0)
            folded, seconds = timed(before.fold_in, known[is_new])
            rows.append(
                ("partwise, a tenth of the users folded in", rmse(folded.predict, test), seconds)
            )
        for method, error, seconds in rows:
            shown = "" if np.isnan(error) else f"{error:.4f}"
            print(f"| {count:,} | {method} | {shown} | {seconds:.2f} |", flush=True)


if __name__ == "__main__":
    main()
