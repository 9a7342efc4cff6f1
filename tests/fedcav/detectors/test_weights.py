"""First weights from a checkpoint, and frozen layers."""

import os
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch.utils.flop_counter import FlopCounterMode

from fedcav.data.frames import Frame
from fedcav.detectors import MODELS, yolo
from fedcav.detectors.checkpoints import read_checkpoint
from fedcav.detectors.offline import import_ultralytics
from fedcav.errors import InputError
from fedcav.runtime.pool import Inline
from fedcav.settings import TrainSettings
from fedcav.tasks.detection import Detection
from fedcav.training.trainer import Trainer
from fedcav_sim import load_scenario
from fedcav_sim.commands.run import Options, carry_out
from fedcav_sim.scenario.loader import RawScenario
from fedcav_sim.simulation.inputs import ScenarioInputs

CLASSES = ["car", "bus", "cyclist"]
FRAMES = [
    Frame(image, np.array([[1, 8, 8, 40, 40, 1]], np.float32))
    for image in np.random.default_rng(0).integers(0, 256, (2, 64, 64, 3), dtype=np.uint8)
]
BRIEF = TrainSettings(imgsz=64, batch=2, optimizer="adamw", precision="fp32")


def trainer_of(name="yolov8n", classes=CLASSES, seed=1, **options):
    return Trainer(Detection(MODELS[name](name=name, **options), tuple(classes)).build_network, seed, "cpu")


def state_of(trainer):
    return {name: tensor.clone().contiguous() for name, tensor in trainer.network.module.state_dict().items()}


@pytest.fixture(scope="module")
def trained():
    trainer = trainer_of(seed=0)
    trainer.train(FRAMES, BRIEF, (0, 0), 0)
    return trainer


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    trained.network.export(path := tmp_path_factory.mktemp("weights") / "last.pt", 64)
    return path


@pytest.mark.parametrize("form", ["export", "safetensors", "several GPUs"])
def test_a_checkpoint_gives_the_same_weights_and_detections(trained, exported, form):
    path = exported
    if form == "safetensors":
        save_file(state_of(trained), path := Path("model.safetensors"))
    elif form == "several GPUs":  # and in another order, since position must not matter
        state = {f"module.{name}": tensor for name, tensor in reversed(state_of(trained).items())}
        torch.save({"state_dict": state}, path := Path("state.pt"))
    loaded = trainer_of(weights=path)
    assert np.array_equal(loaded.weights(), trained.weights())
    found = loaded.predict(FRAMES)
    assert len(found[0]) and all(map(np.array_equal, found, trained.predict(FRAMES), strict=True))
    assert len(loaded.network.notes) == 1 and "100.0%" in loaded.network.notes[0]


def test_an_80_class_checkpoint_as_ultralytics_saves_it_names_what_did_not_transfer():
    import_ultralytics()
    from ultralytics.nn.tasks import DetectionModel

    network = DetectionModel("yolov8n.yaml", verbose=False).half()
    torch.save(
        {"model": None, "ema": network, "train_args": {"data": Path("coco.yaml")}, "best": np.float64(1)}, "a.pt"
    )
    loaded, theirs = trainer_of(weights="a.pt"), network.state_dict()
    ours, fresh = state_of(loaded), state_of(trainer_of())
    differing = {name for name in ours if ours[name].shape != theirs[name].shape}
    assert differing and all(name.startswith("model.22.cv3.") for name in differing)
    for name in (name for name in ours if ours[name].is_floating_point()):
        assert torch.equal(ours[name], fresh[name] if name in differing else theirs[name].float())
    assert loaded.network.module.names == dict(enumerate(CLASSES))
    _, note = loaded.card((3, 64, 64)).notes
    assert note.endswith("is 80×64×3×3 there and 64×64×3×3 here): model.22.cv3.*.")


def test_classes_go_by_name_not_by_position(trained, exported):
    loaded = trainer_of(classes=["Bus", "tram", "car"], weights=exported)
    ours, theirs = (state_of(one)["model.22.cv3.0.2.weight"] for one in (loaded, trained))
    assert torch.equal(ours[[0, 2]], theirs[[1, 0]])
    assert not any(torch.equal(ours[1], row) for row in theirs)
    assert "has no class tram" in loaded.network.notes[1]


def test_a_fused_checkpoint_is_refused_with_the_reason(exported):
    torch.save({"model": import_ultralytics().YOLO(exported).model.fuse(verbose=False)}, "fused.pt")
    with pytest.raises(InputError, match=r"fused\.pt has no BatchNorm statistics, so it was fused"):
        trainer_of(weights="fused.pt")


def test_another_architecture_or_a_nan_is_refused(trained, exported):
    with pytest.raises(InputError, match=r"not of yolov5n.*'model.0.conv.weight' is 16×3×3×3 there and 16×3×6×6"):
        trainer_of("yolov5n", weights=exported)
    torch.save(state_of(trained) | {"model.1.bn.bias": torch.full([32], torch.nan)}, "nan.pt")
    with pytest.raises(InputError, match=r"'model\.1\.bn\.bias' holds inf or NaN"):
        trainer_of(weights="nan.pt")


def test_code_in_a_checkpoint_is_not_run():
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    torch.save({"model": {"w": torch.arange(6.0).view(2, 3).T}, "extra": MakesAFolder()}, "code.pt")
    assert read_checkpoint([Path("code.pt")]).tensors["w"].tolist() == [[0, 3], [1, 4], [2, 5]]
    assert not Path("ran").exists()
    torch.load("code.pt", weights_only=False)
    assert Path("ran").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "neither safetensors"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        (b"PK\x03\x04 and then it ends", "cut short"),
        (b"\xff\0\0\0\0\0\0\0{", "header"),
    ],
)
def test_a_file_that_is_no_checkpoint_is_named(content, cause):
    Path("bad.pt").write_bytes(content)
    with pytest.raises(InputError, match=rf"bad\.pt: .*{cause}"):
        read_checkpoint([Path("bad.pt")])


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("model.weights=yolo8n.pt", r"model.weights: .*does not exist.*Did you mean 'yolov8n.pt'"),
        ("model.weights=.", "holds no checkpoint"),
        ("model.freeze=backbon", "model.freeze: .*Did you mean 'backbone'"),
        ("model.freeze=-1", "model.freeze: should be a number of layers"),
        ("model.freeze=true", "model.freeze: should be a number of layers"),
    ],
)
def test_mistakes_in_the_settings(override, cause):
    with pytest.raises(InputError, match=cause):
        load_scenario({"seed": 0}, [override])


@pytest.fixture
def publisher(monkeypatch, tmp_path):
    """A loopback server in place of the publisher's. Its `answer` is a status, a body and a promised length."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            status, body, length = server.answer
            self.send_response(status)
            self.send_header("Content-Length", str(length or len(body)))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = []
        monkeypatch.setattr(yolo, "RELEASE", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("FEDCAV_CACHE", str(tmp_path / "cache"))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_published_weights_are_fetched_once_and_only_when_needed(publisher, trained, exported):
    publisher.answer = 200, exported.read_bytes(), None
    model = load_scenario({"model": {"weights": "yolov8n.pt"}}).model
    assert load_scenario({"seed": 0}).model.input_files == [] == publisher.asked
    assert model.input_files[0].read_bytes() == exported.read_bytes()
    assert np.array_equal(
        Trainer(Detection(model, tuple(CLASSES)).build_network, 5, "cpu").weights(), trained.weights()
    )
    assert publisher.asked == ["/yolov8n.pt"]
    Path("yolov8n.pt").touch()
    assert load_scenario({"model": {"weights": "yolov8n.pt"}}).model.input_files == [Path("yolov8n.pt").resolve()]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((404, b"", None), "answered 404"),
        ((200, b"PK\x03\x04", 1000), "after 4 of 1,000 bytes"),
        ((200, b"<html>Sign in</html>", None), "no checkpoint"),
        (None, "refused"),
    ],
)
def test_a_failed_download_is_explained_and_not_kept(publisher, answer, cause):
    publisher.answer = answer
    if answer is None:
        publisher.shutdown()
        publisher.server_close()
    with pytest.raises(InputError, match=f"'yolov8n.pt' could not be downloaded from .*{cause}.*offline"):
        _ = load_scenario({"model": {"weights": "yolov8n.pt"}}).model.input_files
    assert not list(Path("cache").rglob("*.pt"))


def test_every_published_name_is_one_of_ultralytics():
    import_ultralytics()
    from ultralytics.utils.downloads import GITHUB_ASSETS_NAMES

    assert len(yolo.Yolo.published()) == len(yolo.YOLO_CONFIGS)
    assert yolo.Yolo.published().keys() <= GITHUB_ASSETS_NAMES
    for name, file in {"yolov5x6u": "yolov5x6u.pt", "yolov3": "yolov3u.pt", "yolo11x": "yolo11x.pt"}.items():
        assert load_scenario({"model": {"name": name, "weights": "published"}}).model.weights == file


@pytest.mark.parametrize(("freeze", "layers"), [(10, range(10)), ("backbone", range(10)), (["neck"], range(10, 22))])
def test_frozen_layers_stay_are_not_sent_and_cost_less(trained, freeze, layers):
    trainer = trainer_of(freeze=freeze)
    before = state_of(trainer)
    trainer.train(FRAMES, BRIEF, (0, 0), 0)
    changed = {name for name, tensor in state_of(trainer).items() if not torch.equal(tensor, before[name])}
    card, whole = trainer.card((3, 64, 64)), trained.card((3, 64, 64))
    sent = {tensor.name for tensor in card.tensors}
    assert sent == {tensor.name for tensor in whole.tensors if int(tensor.name.split(".")[1]) not in layers}
    assert changed & sent and not any(int(name.split(".")[1]) in layers for name in changed)
    assert card.values + card.frozen_values == whole.values + whole.frozen_values
    assert "Frozen at random values" in card.notes[1]

    output = trainer.network.forward(torch.zeros(1, 3, 64, 64))
    with FlopCounterMode(display=False) as counter:
        sum(values.sum() for values in output.predictions).backward()
    assert card.backward_passes == pytest.approx(counter.get_total_flops() / card.forward_flops, abs=0.02)
    assert card.backward_passes < 1.8 and whole.backward_passes == 2


def test_freezing_everything_is_refused():
    with pytest.raises(InputError, match=r"model\.freeze: leaves nothing to train. The model has 23 layers"):
        trainer_of(freeze=23)


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["federation.algorithm=fedpac"], "'fedpac' must train the classifier"),
        (["federation.codec={name: partial, parts: [classifier]}"], "only the classifier, which is frozen"),
    ],
)
def test_a_method_that_needs_a_frozen_part_is_refused(dataset, overrides, cause):
    scenario = {"data": {"source": dataset}, "model": {"freeze": "classifier"}, "train": {"imgsz": 64}}
    with closing(Inline()) as pool, pytest.raises(InputError, match=f"model.freeze: .*{cause}"):
        _ = ScenarioInputs(load_scenario(scenario, overrides), pool).card


def test_a_run_tells_of_its_checkpoint_sends_no_frozen_layer_and_logs_the_host(dataset, trained, exported):
    scenario = {
        "data": {"source": dataset},
        "fleet": {"size": 2},
        "network": {"preset": "ideal"},
        "model": {"weights": str(exported), "freeze": "backbone"},
        "train": {"imgsz": 64, "max_images": 2},
        "federation": {"rounds": 1},
    }
    with closing(Inline()) as pool:
        results, dry = (
            carry_out(RawScenario(scenario), None, Options(train, device="cpu"), pool, lambda _: None)
            for train in (True, False)
        )
    assert any("has no class square, disc" in note for note in results.summary["notes"])
    final, first = read_checkpoint([results.folder / "weights/last.pt"]).tensors, state_of(trained)
    sent = {name for name in final if int(name.split(".")[1]) >= 10 and final[name].is_floating_point()}
    assert set(results.attempts["up_bytes"]) == {4 * sum(final[name].numel() for name in sent if ".dfl." not in name)}
    assert all(torch.equal(final[name], first[name]) for name in final.keys() - sent if "tracked" not in name)
    assert "own_ram_mib" in (results.folder / "host.csv").read_text()
    assert not (dry.folder / "host.csv").exists()
