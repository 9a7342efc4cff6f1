"""`evaluation.examples: validation`, for datasets and for arrays."""

from pathlib import Path

import numpy as np
import pytest

from fedcav.data.arrays import ArrayDataset
from fedcav.data.dataset import Dataset, LabelledImage
from fedcav.data.settings import EvaluationImages, ServerImages, TrainImages
from fedcav.data.subsets import choose_images
from fedcav.data.vocabulary import SEQUENCE
from fedcav.errors import InputError
from fedcav_sim import ScenarioInputs, load_scenario


def drives(split, count):
    """Images in sequences of four."""
    boxes = np.array([[0, 0.1, 0.1, 0.5, 0.5, 1]], np.float32)
    return [LabelledImage(Path(f"{split}{n}.png"), boxes, {SEQUENCE: f"{split}{n // 4}"}) for n in range(count)]


def sequences(*parts):
    return {image.attributes[SEQUENCE] for part in parts for image in part}


TRAIN, VAL, TEST = drives("train", 100), drives("val", 12), drives("test", 8)


@pytest.mark.parametrize(
    ("val", "test", "keys", "source"),
    [
        ([], [], {}, TRAIN),
        (VAL, [], {}, TRAIN),
        (VAL, [], {"share": 0.1}, TRAIN),
        ([], TEST, {}, TRAIN),
        (VAL, TEST, {}, TRAIN),
        (VAL, TEST, {"split": "test"}, VAL),
        (TEST, TEST, {"split": "test"}, TRAIN),
        (TRAIN[:40], [], {}, TRAIN),
    ],
)
def test_it_shares_no_sequence_with_the_test_set_or_with_what_is_trained_on(val, test, keys, source):
    choices = (Dataset(["car"], TRAIN, val, test), TrainImages(), EvaluationImages(**keys))
    others = (ServerImages(frames=8), ServerImages(frames=8))
    tested = choose_images(*choices, *others).val
    chosen = choose_images(*choices, *others, "validation")
    trained = sequences(chosen.train, chosen.server, chosen.pretraining)
    assert set() < sequences(chosen.val) <= sequences(source) - trained
    assert sequences(tested).isdisjoint(trained | sequences(chosen.val))


def test_a_scenario_has_one_validation_set_for_every_seed(dataset):
    def scored(**keys):
        settings = {"data.source": dataset, "network": "ideal", "fleet.size": 2, "train.imgsz": 64}
        return [image.path for image in ScenarioInputs(load_scenario(settings, keys)).dataset.val]

    validation = scored(evaluation={"examples": "validation"})
    assert validation == scored(evaluation={"examples": "validation"}, seed=5)
    assert ({path.parent.name for path in validation}, {path.parent.name for path in scored()}) == ({"train"}, {"val"})


def test_arrays_give_up_a_fifth_of_their_training_examples():
    rows = np.arange(60)
    divided = ArrayDataset(rows[:50, None], rows[:50], rows[50:, None], rows[50:]).for_validation()
    assert len(divided.test_targets) == 10
    assert sorted([*divided.train_targets, *divided.test_targets]) == list(range(50))
    assert (divided.test_inputs[:, 0] == divided.test_targets).all()
    with pytest.raises(InputError, match="two training examples"):
        ArrayDataset(*[rows[:1]] * 4).for_validation()
