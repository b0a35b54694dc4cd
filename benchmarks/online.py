"""MiniBatchNMF beside scikit-learn's: `fit` to the same loss, and one pass by `partial_fit`.

For `fit`, the target is 1% above the loss that scikit-learn has after 16 passes, and each side
makes the fewest passes, of 1, 2, 4 and so on, that reach it. Errors after one pass are beside that
of an ordinary fit of all the rows.
"""

import time
import warnings

import numpy as np
import scipy.sparse as sp
from sklearn import decomposition

import partwise

RANK, PASSES = 12, [1, 2, 4, 8, 16]
LIBRARIES = decomposition, partwise


def dense(rng, rows=30_000, columns=200):
    W, H = rng.gamma(0.5, 1, (rows, RANK)), rng.gamma(0.5, 1, (RANK, columns))
    return (W @ H * rng.gamma(20, 1 / 20, (rows, columns))).astype(np.float32)


def documents(rng, rows=30_000, words=3000, length=40):
    topics = rng.dirichlet(np.full(words, 0.02), RANK).cumsum(axis=1)
    mixes = rng.dirichlet(np.full(RANK, 0.2), rows).cumsum(axis=1)
    topic = (rng.random((rows, length, 1)) > mixes[:, None, :-1]).sum(axis=2).ravel()
    ends = (topics + np.arange(RANK)[:, None]).ravel()
    word = ends.searchsorted(topic + rng.random(len(topic))) % words
    counts = np.ones(len(word), np.float32), (np.arange(rows).repeat(length), word)
    return sp.csr_array(counts, shape=(rows, words))


def timed(call, *arguments):
    start = time.perf_counter()
    return call(*arguments), time.perf_counter() - start


def to_the_same_loss(X, beta):
    def fit(library, passes):
        stop = {"max_iter": passes, "tol": 0, "max_no_improvement": None}
        model = library.MiniBatchNMF(RANK, beta_loss=beta, random_state=0, **stop)
        seconds = timed(model.fit, X)[1]
        return model.reconstruction_err_**2, seconds

    def first_to_reach(runs):
        return next((seconds for loss, seconds in runs if loss <= 1.01 * long_run[0]), np.nan)

    partwise.MiniBatchNMF(RANK, beta_loss=beta, max_iter=2).fit(X[:5000])  # loads the kernels
    long_run = fit(decomposition, PASSES[-1])
    theirs = first_to_reach(long_run if n == PASSES[-1] else fit(decomposition, n) for n in PASSES)
    time.sleep(0.2)  # the BLAS's threads go on spinning after scikit-learn's last product
    ours = first_to_reach(fit(partwise, n) for n in PASSES)
    return f"{theirs:.3f} s | {ours:.3f} s | {theirs / ours:.1f}x"


def one_pass(X, beta, size, best):
    def learn(library, batches):
        model = library.MiniBatchNMF(RANK, beta_loss=beta, random_state=0)
        for batch in batches:
            model.partial_fit(batch)
        return model.components_

    def excess(H):
        return (partwise.factorize(X, RANK, loss=beta, H=H, hold_H=True).loss / best) ** 0.5 - 1

    batches = [X[start : start + size] for start in range(0, X.shape[0], size)]
    learn(partwise, batches[: 5000 // size])  # loads the kernels
    runs = [timed(learn, library, batches) for library in LIBRARIES]
    cells = [f"{seconds:.2f} s, {excess(H):+.1%}" for H, seconds in runs]
    return f"{' | '.join(cells)} | {runs[0][1] / runs[1][1]:.1f}x"


def name_of(X):
    return f"{X.shape[0]:,} x {X.shape[1]:,}, {'word counts' if sp.issparse(X) else 'dense'}"


def main():
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    spectra, counts = dense(rng), documents(rng)
    print("| `fit` | Beta | scikit-learn | partwise | Ratio |\n|---|--:|--:|--:|--:|")
    cases = [(spectra, 2), (spectra, 1), (spectra, 0), (spectra, 1.5), (counts, 2), (counts, 1)]
    for X, beta in [*cases, (counts[:3000], 1.5)]:
        print(f"| {name_of(X)} | {beta} | {to_the_same_loss(X, beta)} |", flush=True)
    print("\n| `partial_fit` | Beta | Rows a call | scikit-learn | partwise | Ratio |")
    print("|---|--:|--:|--:|--:|--:|")
    for X, beta in [(spectra, 2), (spectra, 1), (counts, 2), (counts[:10_000], 1)]:
        best = partwise.factorize(X, RANK, loss=beta).loss
        for size in (32, 1024):
            cells = one_pass(X, beta, size, best)
            print(f"| {name_of(X)} | {beta} | {size:,} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
