import io
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from hub_stand_in import Repo
from PIL import Image

from lgn_lightning import load_circuit
from lgn_lightning.circuit.encodings import ImageEncoding
from lgn_lightning.data import Augment, ImageDataModule
from lgn_lightning.data.batches import EvaluationBatches, Split, TrainingBatches


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two classes, bright on the left or on the right, in mixed sizes, modes and formats."""
    root, generator = tmp_path_factory.mktemp("pictures"), np.random.default_rng(0)
    for name in ("=left", "test"):
        (root / name).mkdir()
        for index in range(20):
            pixels = generator.integers(60, size=(*generator.integers(20, 90, 2), 3), dtype=np.uint8)
            pixels[:, : pixels.shape[1] // 2] += 180
            mode, suffix = [("RGB", "JPG"), ("L", "png"), ("RGBA", "png"), ("P", "gif"), ("CMYK", "jpeg")][index % 5]
            Image.fromarray(pixels if name == "=left" else pixels[:, ::-1]).convert(mode).save(
                root / name / f"{index:02}.{suffix}"
            )
        (root / name / "._00.png").write_text("a resource fork")
        (root / name / "notes.txt").write_text("not a picture")
    return root


def loaded(path, **options):
    data = ImageDataModule(path, **options)
    data.setup()
    return data


def test_fit_and_predict_prepare_pictures_alike(folder, lgn, tmp_path):
    lgn(
        "fit",
        "--config",
        "images",
        "--data.path",
        folder,
        "--model.width",
        500,
        "--trainer.max_steps",
        40,
        "--out",
        tmp_path,
    )
    output = pd.read_csv(io.StringIO(lgn("predict", tmp_path / "model", folder, "--votes")))
    assert output.prediction.tolist() == ["'=left"] * 20 + ["test"] * 20
    assert output.file[0].endswith("00.JPG")
    training_pixels = loaded(folder).splits["train"].rows
    assert (training_pixels.shape, training_pixels.dtype) == ((40, 3, 32, 32), torch.uint8)
    assert (
        output.filter(like="votes").to_numpy().tolist()
        == load_circuit(tmp_path / "model").predict_votes(training_pixels).tolist()
    )
    assert "Prediction: test" in lgn("explain", tmp_path / "model", folder / "test" / "01.png")


def test_split_folders_a_changed_picture_and_a_broken_one(folder, tmp_path):
    for split in ("train", "Val"):
        shutil.copytree(folder, tmp_path / split)
    assert {name: len(split) for name, split in loaded(tmp_path, score_trained_rows=True).splits.items()} == {
        "train": 32,
        "validation": 40,
        "test": 8,
    }
    Image.new("L", (5, 5), 77).save(tmp_path / "Val" / "=left" / "01.png")
    assert loaded(tmp_path).splits["validation"].rows[1].unique().tolist() == [77]
    broken = tmp_path / "train" / "test" / "02.png"
    broken.write_bytes(broken.read_bytes()[:200])
    with pytest.raises(ValueError, match=r"cannot read the image .*02\.png"):
        loaded(tmp_path)


@pytest.mark.parametrize("on_hub", [False, True])
def test_a_data_set(on_hub, hub, tmp_path):
    import datasets

    pixels = np.random.default_rng(0).integers(256, size=(30, 6, 7), dtype=np.uint8)
    features = datasets.Features({"img": datasets.Image(), "kind": datasets.ClassLabel(names=["zebra", "ant"])})
    for split, rows in [("train", slice(20)), ("test", slice(20, 30))]:
        columns = {"img": [Image.fromarray(one) for one in pixels[rows]], "kind": (np.arange(30) % 2)[rows]}
        datasets.Dataset.from_dict(columns, features).to_parquet(tmp_path / f"{split}.parquet")
    hub.repos["owner/zoo"] = Repo(private=False)
    hub.repos["owner/zoo"].commit({path.name: path.read_bytes() for path in tmp_path.iterdir()})
    data = loaded("owner/zoo" if on_hub else tmp_path)
    assert bool(hub.requests) == on_hub
    assert data.classes == ["zebra", "ant"]
    images, labels = data.splits["test"].take(slice(None))
    assert (images[:, 0].tolist(), labels.tolist()) == (pixels[20:].tolist(), [0, 1] * 5)


def test_sixteen_bits_transparency_rotation_and_trimming(tmp_path):
    def read(image, fit="resize", **saving):
        image.save(tmp_path / "x.png", **saving)
        return ImageEncoding((1, 1, 2), fit=fit).prepare([tmp_path / "x.png"])[0].tolist()

    assert read(Image.fromarray(np.array([[0x2000, 0xF000]], np.uint16))) == [0x20, 0xF0]
    assert read(Image.fromarray(np.array([[[0, 0, 0, 0], [0, 0, 0, 255]]], np.uint8))) == [255, 0]
    turned = Image.Exif()
    turned[0x0112] = 6
    assert read(Image.fromarray(np.array([[10], [200]], np.uint8)), exif=turned) == [200, 10]
    assert read(Image.fromarray(np.pad(np.array([[9, 8]], np.uint8), [(3, 1), (0, 4)])), "trim") == [9, 8]


def test_shifts_and_flips_move_whole_pixels(device):
    images = torch.zeros(400, 1, 5, 7, dtype=torch.uint8, device=device)
    images[:, 0, 2, 1] = 200
    moved = Augment(shift=1, flip=True)(images, np.random.default_rng(0))
    assert {tuple(place[2:]) for place in (moved == 200).nonzero().tolist()} == {
        (y, x) for y in (1, 2, 3) for x in (0, 1, 2, 4, 5, 6)
    }
    assert moved.sum() == 400 * 200


def test_warps_do_what_they_say(device):
    images = torch.zeros(200, 1, 21, 41, dtype=torch.uint8, device=device)
    images[:, 0, 9:12, 27:30] = 255

    def centres(**options):
        mass = Augment(**options)(images, np.random.default_rng(0))[:, 0].cpu().float()
        return ((mass.sum(1) @ (torch.arange(41.0) - 20)) + 1j * (mass.sum(2) @ (torch.arange(21.0) - 10))) / mass.sum(
            (1, 2)
        )

    assert centres(rotate=1e-9).sub(8).abs().max() < 1e-4
    turned, scaled = centres(rotate=30), centres(scale=0.25)
    assert turned.abs().sub(8).abs().max() < 0.1
    assert turned.angle().rad2deg().abs().max() == pytest.approx(30, abs=1)
    assert (scaled.real.min(), scaled.real.max()) == pytest.approx((6, 10), abs=0.2)
    assert 0.3 < centres(elastic=1).imag.std() < 1.2
    assert Augment(crop=0.5)(images + 1 - images, np.random.default_rng(0)).min() == 1


def test_every_row_is_served_once_per_pass_across_processes():
    split = Split.whole(torch.arange(50, dtype=torch.uint8)[:, None], np.arange(50))
    streams = [TrainingBatches(split, 5, seed=1, rank=rank, processes=2) for rank in range(2)]
    passes = [torch.cat([labels for stream in streams for _, labels in stream]).tolist() for _ in range(2)]
    assert sorted(passes[0]) == sorted(passes[1]) == list(range(50))
    assert passes[0] != passes[1]
    shares = [list(EvaluationBatches(split, 7, rank, 7)) for rank in range(7)]
    assert {len(share) for share in shares} == {2}
    assert sorted(torch.cat([labels for share in shares for _, labels in share]).tolist()) == list(range(50))


def draw(folder, levels=(("dark", 40), ("light", 240)), dtype=np.uint8, suffix="png"):
    generator = np.random.default_rng(list(str(folder).encode()))
    for name, level in levels:
        (folder / name).mkdir(parents=True)
        for index in range(10):
            pixels = (level * generator.uniform(0.99, 1, (8, 8))).astype(dtype) + generator.integers(
                2, size=(8, 8)
            ).astype(dtype) * (level > 1)
            Image.fromarray(pixels).save(folder / name / f"{index}.{suffix}")


@pytest.mark.filterwarnings("ignore:.*left out")
@pytest.mark.parametrize(
    "names",
    [
        ["Training", "Testing"],
        ["train", "test", "samples"],
        ["seg_train/seg_train", "seg_test/seg_test"],
        ["all/train_set", "all/dev", "all/test_set"],
    ],
)
def test_split_folders_are_never_the_classes(names, tmp_path):
    for name in names:
        draw(tmp_path / name)
    data = loaded(tmp_path, score_trained_rows=True)
    assert (data.classes, len(data.splits["test"]), len(data.files["train"])) == (["dark", "light"], 20, 20)


@pytest.mark.parametrize("names", [["monday", "tuesday"], ["fit", "test"]])
def test_folders_that_may_be_splits_are_named(names, tmp_path):
    for name in names:
        draw(tmp_path / name)
    with pytest.raises(ValueError, match=f"{names[1]}.* look like splits"):
        loaded(tmp_path)


@pytest.mark.parametrize(
    ("dark", "light", "dtype", "suffix"),
    [
        (600, 4000, np.uint16, "png"),
        (29_000, 31_000, np.uint16, "tif"),
        (-900, 3e6, np.int32, "tif"),
        (0.001, 0.02, np.float32, "tif"),
    ],
)
def test_deep_pictures_keep_their_contrast_in_fit_and_predict(dark, light, dtype, suffix, tmp_path):
    draw(tmp_path, [("dark", dark), ("light", light)], dtype, suffix)
    data = loaded(tmp_path)
    rows = data.files["train"].rows
    assert rows[:10].max() < 64 and rows[10:].min() > 191
    assert (
        data.encoder.encoding.prepare([tmp_path / "light" / f"0.{suffix}"]).tolist() == rows[10:11].flatten(1).tolist()
    )


@pytest.mark.parametrize("with_metadata", [False, True])
def test_zipped_pictures_on_the_hub(with_metadata, hub, tmp_path):
    draw(tmp_path / "train")
    local = loaded(tmp_path / "train")
    if with_metadata:
        rows = [f"{path.parent.name}/{path.name},{path.parent.name}\n" for path in tmp_path.rglob("*.png")]
        (tmp_path / "train" / "metadata.csv").write_text("".join(["file_name,label\n", *rows]))
    hub.repos["owner/zipped"] = Repo(private=False)
    archive = shutil.make_archive(tmp_path / "train", "zip", tmp_path / "train")
    hub.repos["owner/zipped"].commit({"train.zip": (tmp_path / archive).read_bytes()})
    data = loaded("owner/zipped")
    assert data.classes == ["dark", "light"]
    assert sorted(data.files["train"].rows.tolist()) == sorted(local.files["train"].rows.tolist())
