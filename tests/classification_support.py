"""Small classification datasets, in each layout that is read."""

import gzip
import pickle
import struct

import numpy as np
from PIL import Image

COLOURS = ("blue", "green", "red")


def write_class_folders(folder, splits=(("train", 16), ("test", 8)), side_px=16):
    """Noise with one channel brighter than the others, which names its class."""
    rng = np.random.default_rng(0)
    for split, count in splits:
        for name, channel in zip(COLOURS, (2, 1, 0), strict=True):
            (folder / split / name).mkdir(parents=True)
            for index in range(count):
                pixels = rng.integers(0, 160, (side_px, side_px, 3), dtype=np.uint8)
                pixels[..., channel] += 60
                Image.fromarray(pixels).save(folder / split / name / f"{index:03}.png")
    return folder


def write_cifar(root, classes=10, protocol=2):
    """Random images in the files of CIFAR-10 or CIFAR-100."""
    rng = np.random.default_rng(0)
    is_ten = classes == 10
    (folder := root / ("cifar-10-batches-py" if is_ten else "cifar-100-python")).mkdir(parents=True)
    key = "label" if is_ten else "fine_label"
    names = {f"{key}_names": [f"class {number}" for number in range(classes)]}
    (folder / ("batches.meta" if is_ten else "meta")).write_bytes(pickle.dumps(names, protocol))
    for name in [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"] if is_ten else ["train", "test"]:
        batch = {"data": rng.integers(0, 256, (4, 3072), np.uint8), f"{key}s": rng.integers(0, classes, 4).tolist()}
        (folder / name).write_bytes(pickle.dumps(batch, protocol))
    return folder


def write_idx(root, name="MNIST", prefix="", suffix=""):
    """Random digits in MNIST's files."""
    rng = np.random.default_rng(0)
    (folder := root / name / "raw").mkdir(parents=True, exist_ok=True)
    for split, count in (("train", 20), ("test" if prefix else "t10k", 10)):
        images = rng.integers(0, 256, (count, 28, 28), np.uint8)
        for kind, array in (("images", images), ("labels", np.arange(count, dtype=np.uint8) % 10)):
            content = struct.pack(f">{array.ndim + 1}i", 0x800 + array.ndim, *array.shape) + array.tobytes()
            path = folder / f"{prefix}{split}-{kind}-idx{array.ndim}-ubyte{suffix}"
            path.write_bytes(gzip.compress(content) if suffix else content)
    return folder


def write_gtsrb(root):
    """Three classes of signs, each with five tracks of three shots."""
    rng = np.random.default_rng(0)

    def save(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (32, 32, 3), np.uint8)).save(path)

    for kind in range(3):
        folder = root / "gtsrb/GTSRB/Training" / f"{kind:05}"
        for shot in range(15):
            save(folder / f"{shot // 3:05}_{shot % 3:05}.ppm")
        (folder / f"GT-{kind:05}.csv").write_text("Filename;ClassId\n")
    lines = ["Filename;Width;Height;Roi.X1;Roi.Y1;Roi.X2;Roi.Y2;ClassId"]
    for number, kind in enumerate((2, 0, 1, 2)):
        save(root / "gtsrb/GTSRB/Final_Test/Images" / f"{number:05}.ppm")
        lines.append(f"{number:05}.ppm;32;32;5;5;27;27;{kind}")
    (root / "gtsrb/GT-final_test.csv").write_text("\n".join(lines) + "\n")
    return root / "gtsrb"
