"""Readers of tables, arrays and image directories."""

import io
import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from helpers import make_settings, run_cli, write_study
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from dropexp.core import system_resources
from dropexp.core.errors import InputError
from dropexp.data.loading import load_dataset


def read_dataset(path, **settings):
    return load_dataset(make_settings(dataset=path, **settings), Path()).open_dataset()


def read_table(text, label="kind"):
    Path("t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_dataset("t.csv", label_column=label)


ROWS = [
    ["size", "weight", "colour", "kind"],
    ["1.5", "1200", "red", "cat"],
    ["0.25", "", "blue", "dog"],
    ["-3.125", "7", "red", "cat"],
    ["2", "15", "green", "dog"],
]
FEATURES = [[1.5, 1200, 0], [0.25, np.nan, 1], [-3.125, 7, 0], [2, 15, 2]]
CLEAN = "".join(",".join(row) + "\n" for row in ROWS)


def assert_matches_reference_dataset(data):
    np.testing.assert_array_equal(data.x, FEATURES)
    assert list(data.y) == [0, 1, 0, 1]


@given(
    separator=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    title=st.sampled_from([[], [["My pets"]], [["My pets", "", "", ""], []], [["By", "me, 2024"]]]),
    blank=st.sampled_from([[], [[]], [["", "", "", ""]], [[" "]]]),
    change_header=st.sampled_from([str, str.upper, " {} ".format]),
    bom=st.sampled_from(["", "\ufeff"]),
    missing=st.sampled_from(["", "NA", "?", " "]),
    index=st.booleans(),
)
def test_csv_dialects_give_same_dataset(
    separator, decimal, line_end, title, blank, change_header, bom, missing, index
):
    rows = [list(map(change_header, ROWS[0]))]
    rows += [[cell.replace(".", decimal) or missing for cell in row] for row in ROWS[1:]]
    if index:
        rows = [[number, *row] for number, row in zip(["", "7", "2", "9", "0"], rows, strict=True)]
    rows = [*title, *rows[:3], *blank, *rows[3:], *blank]
    lines = (separator.join(f'"{c}"' if separator in c else c for c in row) for row in rows)
    assert_matches_reference_dataset(read_table(bom + line_end.join(lines)))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("1200", '"1,200"'),
        CLEAN.replace("1200", "$1 200"),
        CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        CLEAN.replace("7,red,cat", "7, Red. ,CAT"),
        CLEAN.replace("15", "\uff11\uff15"),
        CLEAN.replace("cat", "3").replace("dog", "10"),
        CLEAN.replace("\n", ",,\n"),
        "sep=;\n" + CLEAN.replace(",", ";"),
    ],
)
def test_number_and_category_formats_give_same_dataset(text):
    assert_matches_reference_dataset(read_table(text))


@pytest.mark.parametrize(
    ("name", "numbers"),
    [("n", "3412"), ("ID", "4567"), ("PetId", "9876"), ("Unnamed: 0", "5820"), ("", "abcd")],
)
def test_id_columns_are_ignored(name, numbers):
    data = read_table(
        "".join(f"{n},{line}\n" for n, line in zip([name, *numbers], CLEAN.split(), strict=True))
    )
    assert_matches_reference_dataset(data)
    assert "Left out as ids" in " ".join(data.notes)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Title\n\n" + CLEAN.replace("15", "heavy"), 'row 7, column weight holds "heavy"'),
        (CLEAN.replace("green,dog", "green,"), "row 5, column kind has no label"),
        (CLEAN.replace("15", "inf"), "row 5, column weight: inf exceeds"),
        (CLEAN + "1,2,red,cat,9\n", "line 6"),
        ("a;kind\n1,200;x\n3,400;y\n", "decimals or thousands"),
        (CLEAN.replace("kind", "kinds"), "Did you mean kinds"),
        (CLEAN.replace("colour", "kind"), "more than one column"),
        (CLEAN.replace("dog", "cat"), "fewer than two classes"),
        (CLEAN.replace("red", "rød").encode("latin1"), "CSV UTF-8"),
        ("a,kind\n" + "".join(f"{i % 3},{i // 2 * 9}\n" for i in range(99)), "task: regression"),
        ("a,kind\n" + "".join(f"{i % 3},c{i}\n" for i in range(99)), "not a classification"),
        ("a,kind\n", "too few rows"),
        ("", "holds no table"),
    ],
)
def test_invalid_table_error_names_cause(text, words):
    with pytest.raises(InputError, match=words):
        read_table(text)


def test_label_column_is_inferred_only_if_unambiguous():
    assert_matches_reference_dataset(read_table(CLEAN.replace("kind", "Class"), label=None))
    assert list(read_table("a,kind\n5,x\n1,y\n", label=None).y) == [0, 1]
    with pytest.raises(InputError, match="Set label_column"):
        read_table(CLEAN, label=None)
    with pytest.raises(InputError, match="no header"):
        read_table("5.1,x\n1.2,y\n3.3,x\n", label=None)


PIXELS = np.random.default_rng(0).integers(0, 256, (6, 5, 5, 3), np.uint8)
CLASSES = np.array([0, 1, 1, 0, 1, 0])


@pytest.mark.parametrize(
    ("arrays", "x", "test_count"),
    [
        ({"x": PIXELS, "y": CLASSES}, PIXELS, 0),
        ({"X": PIXELS.transpose(0, 3, 1, 2), "Y": np.eye(2)[CLASSES]}, PIXELS, 0),
        ({"x": PIXELS[..., 0] / 2, "y": np.array(["a", "b"])[CLASSES]}, PIXELS[..., :1] / 2, 0),
        ({"x": PIXELS.reshape(6, 75), "y": 5.0 + 3 * CLASSES[:, None]}, PIXELS.reshape(6, 75), 0),
        (
            {
                "x_train": PIXELS[:4],
                "y_train": CLASSES[:4],
                "x_test": PIXELS[4:],
                "y_test": CLASSES[4:],
            },
            PIXELS,
            2,
        ),
    ],
)
def test_npz_layouts_are_loaded(arrays, x, test_count):
    np.savez("a.npz", **arrays)
    data = read_dataset("a.npz")
    assert np.array_equal(data.x, x)
    assert (list(data.y), data.test_count) == (list(CLASSES), test_count)


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"x": PIXELS, "y": CLASSES.astype(object)}, "pickles are never loaded"),
        ({"images": PIXELS, "y": CLASSES}, "Save either x and y"),
        ({"x": PIXELS, "y": CLASSES, "x_validation": PIXELS}, "cannot use x_validation"),
        ({"x": PIXELS, "y": CLASSES, "x_test": PIXELS, "y_test": -np.ones(6, int)}, "label -1"),
        ({"x": PIXELS, "y": CLASSES[1:]}, "6 examples and 5 labels"),
        ({"x": PIXELS * np.float64(1e300), "y": CLASSES}, "infinite"),
        ({"x": PIXELS, "y": np.linspace(0, 1e-20, 6)}, "Change its unit"),
    ],
)
def test_invalid_npz_error_names_cause(arrays, words):
    np.savez("a.npz", **arrays)
    with pytest.raises(InputError, match=words):
        read_dataset("a.npz")


def test_data_exceeding_memory_is_rejected_before_reading(monkeypatch):
    np.savez_compressed("a.npz", x=np.zeros((1000, 1000)), y=np.arange(1000) % 2)
    monkeypatch.setattr(system_resources, "get_usable_memory", lambda: 10**6)
    with pytest.raises(InputError, match="GB of memory"):
        read_dataset("a.npz")


def test_npz_header_with_oversized_shape_is_rejected():
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**7, 10**7)}
    np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), header)
    with zipfile.ZipFile("a.npz", "w") as archive:
        for name in ("x.npy", "y.npy"):
            archive.writestr(name, buffer.getvalue())
    assert "memory" in run_cli("run", write_study(dataset="a.npz"), status=2).stderr


def save_image(path, mode="RGB", colour=0, size=(4, 3)):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image = Image.new(mode, size, colour)
    if mode == "P":
        image.putpalette([9, 8, 7])
    image.save(path, "PNG")


@pytest.mark.parametrize(
    ("train", "test", "test_count"),
    [
        ("", "", 0),
        ("Train/", "test/", 1),
        ("training_set/", "test_set/", 1),
        ("seg_train/seg_train/", "seg_test/seg_test/", 1),
    ],
)
def test_image_directory_layouts_are_loaded(train, test, test_count):
    save_image(f"pets/{train}cat/1.png", "RGB", (1, 2, 3))
    save_image(f"pets/{train}cat/2.PNG", "L", 50)
    save_image(f"pets/{train}cat/more/3.png", "P")
    save_image(f"pets/{train}dog/4.png", "RGBA", (5, 5, 5, 0))
    save_image(f"pets/{test}dog/5.png", "I;16", 0x8000)
    save_image(f"pets/{train}.ipynb_checkpoints/6.png")
    for stray in (".DS_Store", "notes.txt", f"{train}cat/Thumbs.db", f"{train}cat/._1.png"):
        Path("pets", stray).write_text("stray")
    data = read_dataset("pets")
    assert data.x.shape == (5, 3, 4, 3)
    assert data.x[:, 0, 0].tolist() == [[1, 2, 3], [50] * 3, [9, 8, 7], [255] * 3, [128] * 3]
    assert (list(data.y), data.test_count) == ([0, 0, 0, 1, 1], test_count)


def test_invalid_image_error_names_file():
    save_image("pets/cat/1.png")
    with pytest.raises(InputError, match="at least two classes"):
        read_dataset("pets")
    save_image("pets/dog/big.png", "L", 9, size=(9, 9))
    with pytest.raises(InputError, match=r"big\.png is 9×9.*image_size"):
        read_dataset("pets")
    assert read_dataset("pets", image_size=(2, 5)).x.shape == (2, 2, 5, 1)
    Path("pets/dog/broken.jpg").write_text("not an image")
    with pytest.raises(InputError, match=r"broken\.jpg cannot be read"):
        read_dataset("pets", image_size=(2, 5))


def test_ambiguous_image_directories_are_reported():
    for path in ("car/1.png", "train/2.png"):
        save_image(f"vehicles/{path}", "L", len(path))
    assert "2 classes: car, train" in read_dataset("vehicles").notes[0]
    Path("vehicles/car/3.HEIC").write_text("a format that Pillow lacks")
    with pytest.raises(InputError, match=r"3\.HEIC cannot be read"):
        read_dataset("vehicles")
    for path in ("lernen/cat", "lernen/dog", "probe/cat", "probe/dog"):
        save_image(f"pets/{path}/1.png")
    with pytest.raises(InputError, match="either could be the classes"):
        read_dataset("pets")


def test_supplied_validation_arrays_are_kept():
    parts = {"train": slice(3), "val": slice(3, 5), "test": slice(5, 6)}
    arrays = {"x": PIXELS, "y": CLASSES}
    np.savez("a.npz", **{f"{k}_{p}": a[s] for k, a in arrays.items() for p, s in parts.items()})
    data = read_dataset("a.npz")
    assert np.array_equal(data.x, PIXELS)
    assert (data.pool_size, data.val_count, data.test_count) == (3, 2, 1)


@pytest.mark.parametrize("channel_count", [2, 13])
def test_channels_first_arrays_are_transposed(channel_count):
    x = np.random.default_rng(0).integers(0, 9, (6, channel_count, 5, 5), np.uint8)
    np.savez("a.npz", x=x, y=CLASSES)
    assert np.array_equal(read_dataset("a.npz").x, x.transpose(0, 2, 3, 1))


@pytest.mark.parametrize(
    ("values", "scale", "suffix"),
    [
        (np.array([3, 200], np.uint16), 256, "png"),
        (np.array([-70_000, 5], np.int32), 1, "tif"),
        (np.array([-0.25, 0.125], np.float32), 1, "tif"),
    ],
)
def test_images_keep_their_precision(values, scale, suffix):
    for name, value in zip("ab", values, strict=True):
        Path("images", name).mkdir(parents=True)
        Image.fromarray(np.full((4, 4), value)).save(f"images/{name}/1.{suffix}")
    for size in None, 2:
        assert read_dataset("images", image_size=size).x[:, 0, 0, 0] * scale == pytest.approx(
            values
        )


def test_16_bit_colour_keeps_its_low_byte():
    def make_chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    for name, pixel in ("a", (1, 2, 300)), ("b", (4, 5, 6)):
        Path("images", name).mkdir(parents=True)
        header = b"IHDR" + struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0)
        chunks = header, b"IDAT" + zlib.compress(struct.pack(">B3H", 0, *pixel)), b"IEND"
        content = b"\x89PNG\r\n\x1a\n" + b"".join(map(make_chunk, chunks))
        Path("images", name, "1.png").write_bytes(content)
    assert (read_dataset("images").x.reshape(2, 3) * 256).tolist() == [[1, 2, 300], [4, 5, 6]]


def test_image_classes_follow_symlinks_and_ignore_letter_case_across_splits():
    for index, path in enumerate(
        ["pets/train/cat", "pets/train/__background__", "more", "pets/val/Cat"]
    ):
        save_image(f"{path}/1.png", "L", index)
    Path("pets/train/cat/more").symlink_to(Path("more").absolute())
    Path("pets/train/cat/loop").symlink_to("..")
    data = read_dataset("pets")
    assert data.metadata["class_names"] == ["__background__", "cat"]
    assert (data.y.tolist(), data.val_count) == ([0, 1, 1, 1], 1)
