import numpy as np
import pandas as pd
import pytest
from PIL import ExifTags, Image, TiffImagePlugin
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

import partwise
from partwise.applications.images import images
from partwise.applications.images.reading import read_pictures
from partwise.selection import match_components, sparseness

HEIGHT, WIDTH = 12, 16
STRIPES = np.kron(np.eye(4)[:, None, :], np.ones((HEIGHT, WIDTH // 4)))
RAMP = np.add.outer(np.arange(HEIGHT) * 4, np.arange(WIDTH) * 12).astype(np.uint8)


def striped(count=40):
    generator = np.random.default_rng(0)
    weights = generator.random((count, 4)) * (generator.random((count, 4)) < 0.6) + 0.001
    return np.tensordot(weights, STRIPES, 1)


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "pictures" / "set").mkdir(parents=True)
    for number, picture in enumerate(striped()):
        Image.fromarray((250 * picture).astype(np.uint8)).save(path / f"{number:02}.png")
    return path.parent


def test_planted_parts_are_found():
    found = images(striped(), 4)
    assert found.parts.shape == STRIPES.shape
    assert repr(found) == "<ImageParts of 40 pictures at rank 4>"
    assert match_components(STRIPES.reshape(4, -1), found.fit.H)[1].min() > 0.999
    assert found.errors["NMF"] < 0.01


def test_the_baselines_match_scikit_learn_on_the_raw_pixels():
    pictures = striped() + 0.05 * np.random.default_rng(1).random((40, HEIGHT, WIDTH))
    X, errors = pictures.reshape(40, -1), images(pictures, 3).errors
    pca, size = PCA(3).fit(X), np.linalg.norm(X)
    exact = np.linalg.norm(X - pca.inverse_transform(pca.transform(X))) / size
    assert errors["PCA"] == pytest.approx(exact, rel=1e-3)
    inertia = KMeans(3, n_init=10, random_state=0).fit(X).inertia_
    assert errors["k-means"] == pytest.approx(np.sqrt(inertia) / size, rel=0.03)
    assert errors["PCA"] <= errors["NMF"] <= errors["k-means"]


def test_parts_have_the_sparseness_asked_for():
    found = images(striped() + 0.2, 4, sparseness=0.7, compare=False)
    assert sparseness(found.fit.H) == pytest.approx([0.7] * 4, abs=0.01)


def test_every_way_of_saving_a_picture_reads_alike(tmp_path):
    picture = Image.fromarray(RAMP)
    for name in ["a.png", "b.BMP", "c.pgm", "d.gif", "e.tif"]:
        picture.save(tmp_path / name)
    for name, mode in [("f.png", "RGBA"), ("g.png", "P"), ("h.tif", "CMYK"), ("i.png", "LA")]:
        picture.convert(mode).save(tmp_path / name)
    for name in ["j.png", "k.tif", "l.pgm"]:
        Image.fromarray(RAMP.astype(np.uint16) * 257).save(tmp_path / name)
    Image.fromarray(RAMP / np.float32(255)).save(tmp_path / "m.tif")
    picture.resize((10 * WIDTH, 10 * HEIGHT), Image.Resampling.NEAREST).save(tmp_path / "n.jpg")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for name in ["o.jpg", "p.png", "q.tif", "r.webp"]:
        picture.transpose(Image.Transpose.ROTATE_90).save(tmp_path / name, exif=exif, quality=100)

    read = read_pictures(tmp_path, grey=True)
    assert (read.pixels.shape, read.resized) == ((18, HEIGHT, WIDTH), 1)
    assert abs(read.pixels - RAMP / 255).max() < 0.02


def test_colour_is_kept_and_transparency_is_white(tmp_path):
    Image.new("RGB", (4, 4), "red").save(tmp_path / "a.png")
    Image.new("L", (4, 4), 51).save(tmp_path / "b.png")
    Image.new("RGBA", (4, 4), (0, 0, 0, 0)).save(tmp_path / "c.png")
    corners = read_pictures(tmp_path).pixels[:, 0, 0]
    np.testing.assert_allclose(corners, [[1, 0, 0], [0.2] * 3, [1, 1, 1]])


def test_deep_grey_may_be_a_negative_or_have_a_transparent_level(tmp_path):
    deep = RAMP.astype(np.uint16) * 257
    Image.fromarray(deep).save(tmp_path / "keyed.png", transparency=0)
    Image.fromarray(~deep).save(tmp_path / "negative.tif", tiffinfo={262: 0})
    keyed, negative = read_pictures(tmp_path).pixels
    np.testing.assert_allclose(keyed, np.where(RAMP, RAMP / 255, 1), atol=1e-6)
    np.testing.assert_allclose(negative, RAMP / 255, atol=1e-6)


def test_a_thumbnail_is_not_a_page(tmp_path):
    with TiffImagePlugin.AppendingTiffWriter(tmp_path / "scan.tif", new=True) as file:
        for kind, side in enumerate([16, 4]):
            Image.new("L", (side, side)).save(file, "TIFF", tiffinfo={254: kind})
            file.newFrame()
    assert read_pictures(tmp_path).labels == ["scan.tif"]


def test_each_page_of_a_stack_is_a_picture(tmp_path):
    first, second = (Image.new("L", (4, 4), level) for level in (0, 255))
    first.save(tmp_path / "stack.tif", save_all=True, append_images=[second])
    read = read_pictures(tmp_path)
    assert read.labels == ["stack.tif#1", "stack.tif#2"]
    assert read.pixels.mean(axis=(1, 2)).tolist() == [0, 1]


def test_large_pictures_are_reduced_and_odd_shapes_named(tmp_path):
    for name, size in [("a.jpg", (1600, 400)), ("b.jpg", (1600, 400)), ("tall.jpg", (40, 90))]:
        Image.new("L", size).save(tmp_path / name)
    with pytest.warns(UserWarning, match=r"256x64: tall\.jpg"):
        assert read_pictures(tmp_path).pixels.shape == (3, 64, 256)


def test_the_command_writes_parts_weights_and_a_report(folder, partwise_cli, open_report):
    (folder / "notes.txt").write_text("not a picture")
    partwise_cli("images", folder, "--rank", 4, "--out", folder)
    run = partwise_cli("images", folder, "--rank", "2:6", "--out", folder)

    W = pd.read_csv(run.out / "W.csv", index_col=0)
    assert W.index.tolist() == [f"set/{number:02}.png" for number in range(40)]
    rebuilt = W.to_numpy() @ partwise.load(run.out / "model.npz").H
    assert abs(rebuilt - striped().reshape(40, -1) * 250 / 255).max() < 0.02
    with Image.open(run.out / "parts.png") as sheet:
        assert 0.2 < np.asarray(sheet).mean() / 255 < 0.35  # Each part lights a quarter.
    text = open_report(run.out / "report.html").find_element("tag name", "body").text
    assert all(word in text for word in ["notes.txt", "PCA", "k-means", "Choosing the rank"])


def test_bad_folders_get_a_message(folder, tmp_path, partwise_cli):
    def message(path, rank=2):
        return partwise_cli("images", path, "--rank", rank, fails=True).stderr

    (tmp_path / "none").mkdir()
    assert "holds no pictures" in message(tmp_path / "none")
    assert "not a folder" in message(folder / "set/00.png")
    assert "too many for 40 pictures" in message(folder, 41)
    (folder / "cut.png").write_bytes((folder / "set/01.png").read_bytes()[:-30])
    assert "cut.png" in message(folder)
    (folder / "cut.png").write_bytes(b"")
    assert "cut.png is damaged" in message(folder)


@pytest.mark.parametrize(
    ("pictures", "message"),
    [
        (np.ones((5, 9)), "shape"),
        ([np.ones((2, 2)), np.ones((3, 3))], "one shape"),
        (np.zeros((3, 2, 2)), "black"),
        (np.array([[[1.0]], [[np.nan]]]), "picture 2"),
    ],
)
def test_bad_arrays_get_a_message(pictures, message):
    with pytest.raises(partwise.InputError, match=message):
        images(pictures, 1)


def test_the_command_has_the_option_that_its_warning_names(tmp_path, partwise_cli):
    (folder := tmp_path / "pictures").mkdir()
    for number, levels in enumerate(np.random.default_rng(0).integers(256, size=(9, 8, 8))):
        Image.fromarray(levels.astype(np.uint8)).save(folder / f"{number}.png")
    run = partwise_cli("images", folder, "--rank", 4, "--max-iter", 2)
    assert "after 2 iterations; raise max_iter (--max-iter)" in run.stderr
