"""Every test runs on the processor, and again on a CUDA card where there is one."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from scale.planted import FORMS, RANK, divergence, in_form, planted

import partwise
from partwise import InputError, factorize

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:Sparse")

X = planted(700, columns=70)[0]


@pytest.fixture(params=["cpu", "cuda"][: 1 + torch.cuda.is_available()])
def device(request):
    return request.param


def tensor(values, device, dtype=torch.float32):
    if sp.issparse(values):
        return tensor(values.toarray(), device, dtype).to_sparse()
    return torch.tensor(values, dtype=dtype, device=device)


@pytest.mark.parametrize("loss", [2, 1, 0, 1.5])
@pytest.mark.parametrize("form", FORMS)
def test_a_device_reaches_the_ordinary_fit(device, loss, form):
    values = in_form(X, form)
    given = tensor(values, device)
    fit, ordinary = (
        factorize(given, RANK, loss=loss, device=device),
        factorize(values, RANK, loss=loss),
    )
    assert (fit.W.device.type, fit.H.dtype, fit.converged) == (device, torch.float32, True)
    assert fit.loss == pytest.approx(divergence(values, (fit.W @ fit.H).cpu(), loss), rel=1e-4)
    assert fit.loss < 1.01 * ordinary.loss
    assert fit.zeros_left_out == ordinary.zeros_left_out
    torch.testing.assert_close(given, tensor(values, device), equal_nan=True)


@pytest.mark.parametrize(
    ("solver", "loss"), [("cd", 2), ("mu", 2), ("mu", 1), ("mu", 0.5), ("auto", 1)]
)
@pytest.mark.parametrize("rank", [3, 40, 100])
def test_the_steps_are_those_of_the_compiled_engine(device, solver, loss, rank):
    rng = np.random.default_rng(0)
    start = {"W": rng.random((700, rank)), "H": rng.random((rank, 70)), "hold_H": [1]}
    options = {"solver": solver, "loss": loss, "max_iter": 4, "tol": 0, **start}
    fit, ordinary = (
        factorize(tensor(X, device), rank, device=device, **options),
        factorize(X, rank, **options),
    )
    np.testing.assert_allclose(fit.history, ordinary.history, rtol=5e-3)
    assert np.array_equal(fit.H[1].cpu(), start["H"][1].astype(np.float32))


def test_data_that_is_nearly_flat(device):
    rng = np.random.default_rng(0)
    flat = rng.random((500, 3)) @ rng.random((3, 60)) + 1 + 0.05 * rng.random((500, 60))
    fit = factorize(tensor(flat, device), RANK, loss="kl", device=device)
    assert fit.loss < 1.02 * factorize(flat, RANK, loss="kl").loss


@pytest.mark.parametrize(("shape", "rank"), [((3000, 300), 4), ((200, 6), 4)])
def test_sizes_at_which_the_engine_would_start_from_the_entries(device, shape, rank):
    values = planted(shape[0], columns=shape[1])[0]
    fit = factorize(tensor(values, device), rank, device=device)
    assert fit.loss < 1.02 * factorize(values, rank).loss


def test_only_stored_entries(device):
    values = sp.csr_array(np.where(X > 0.5, np.where(X > 30, np.nan, X), 0))
    fit, ordinary = (
        factorize(values, RANK, loss="kl", unstored="missing", device=on) for on in (device, None)
    )
    assert isinstance(fit.W, np.ndarray)
    assert fit.loss == pytest.approx(ordinary.loss, rel=0.01)


@pytest.mark.parametrize("unit", [1e-25, 1e25])
def test_units_do_not_matter(device, unit):
    plain, scaled = (
        factorize(tensor(X * each, device), RANK, loss=1, device=device) for each in (1, unit)
    )
    assert scaled.loss / unit == pytest.approx(plain.loss, rel=1e-3)


def test_double_precision(device):
    exact = np.outer(np.arange(1.0, 301), np.arange(1.0, 71))
    fit = factorize(tensor(exact, device, torch.float64), 1, device=device, start="random")
    np.testing.assert_allclose((fit.W @ fit.H).cpu(), exact, rtol=1e-9)


def test_the_estimator_and_the_result_with_tensors(device, tmp_path):
    given = torch.nn.Parameter(tensor(X, device))
    model = partwise.NMF(RANK)
    W = model.fit_transform(given)
    assert W.device == model.components_.device == given.device
    torch.testing.assert_close(model.transform(given), W, atol=0.01 * float(W.max()), rtol=0)
    error = torch.linalg.norm(model.inverse_transform(W) - given).item()
    assert error == pytest.approx(model.reconstruction_err_, rel=1e-4)
    assert model.result_.shares.sum() == pytest.approx(1)
    model.save(tmp_path / "model.npz")
    np.testing.assert_allclose(
        partwise.load(tmp_path / "model.npz").transform(X), model.transform(X)
    )


def test_a_callers_low_precision_does_not_reach_the_fit(device):
    given, options = tensor(X, device), {"device": device, "max_iter": 5, "tol": 0}
    usual = factorize(given, RANK, **options)
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast(device):
            fit = factorize(given, RANK, **options)
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")
    torch.testing.assert_close(fit.H, usual.H)


@pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")
@pytest.mark.parametrize("job", ["interpret", "compile 86", "compile 90"])
def test_the_fused_kernels_without_a_card(job):
    script = Path(__file__).with_name("fused_kernels.py")
    subprocess.run([sys.executable, script, *job.split()], check=True)


def test_what_cannot_be_done_is_refused(device):
    bad = X.copy()
    bad[650, 2] = -1
    with pytest.raises(InputError, match="row 650, column 2"):
        factorize(tensor(bad, device), RANK, device=device)
    with pytest.raises(InputError, match="only with a dense X"):
        factorize(sp.csr_array(X), RANK, device=device, weights=X[:, :1])
    with pytest.raises(InputError, match="cannot use the device 'cuda:99'"):
        factorize(X, RANK, device="cuda:99")
