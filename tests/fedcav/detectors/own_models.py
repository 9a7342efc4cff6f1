"""Small plug-in models, which the tests name as own_models.py:Class."""

import sys
from typing import Any

import numpy as np
import torch
from torch import nn

from fedcav.detectors.base import Detector, Model, Output


class Network(nn.Module):
    """It has every kind of buffer, and its output depends on each."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 4, 8, 8), nn.BatchNorm2d(4, affine=False))
        self.untracked = nn.BatchNorm2d(4, track_running_stats=False)
        self.instance = nn.InstanceNorm2d(4, track_running_stats=True)
        self.line = nn.BatchNorm1d(4)
        self.volume = nn.Sequential(nn.Conv3d(4, 4, 1), nn.BatchNorm3d(4))
        self.register_buffer("images", torch.tensor(0))
        self.register_buffer("brightest", torch.zeros(1, 3, 1, 2))
        self.register_buffer("has_trained", torch.tensor(False))
        self.register_buffer("mask", torch.tensor([0.1, -torch.inf]))
        self.register_buffer("prime", torch.tensor(2**31 - 1))
        self.register_buffer("calls", torch.tensor(0.0), persistent=False)
        self.register_buffer("cache", None, persistent=False)

    def forward(self, images):
        if self.training:
            self.images += len(images)
            self.brightest = torch.maximum(self.brightest, images.amax((0, 2, 3), keepdim=True))
            self.has_trained.fill_(True)
            self.calls += 1
        if self.cache is None:
            self.cache = images.mean()
        features = self.instance(self.untracked(self.stem(images)))
        features = self.volume(self.line(features.flatten(2))[..., None, None])[..., 0]
        return features + self.brightest.mean() + self.cache + (self.images + self.calls) / 100


class Plain(Detector):
    def __init__(self):
        self.module = Network()

    def part_of(self, name):
        return "backbone" if name.startswith("stem.") else "head"

    def forward(self, images):
        return Output([self.module(images)], [], None)

    def loss(self, output, batch, progress):
        return (output.maps[0] - 1).pow(4).mean() * len(batch.images)

    def detect(self, images, least_score=0.001, overlap=0.7):
        return [np.zeros((0, 6), np.float32) for _ in images]

    def export(self, path, imgsz):
        torch.save(self.module.state_dict(), path)


class Buffered(Model):
    def build(self, classes):
        return Plain()


class LoadsItsStem(Model):
    def build(self, classes):
        detector = Plain()
        stem = {"weight": torch.linspace(-1, 1, 768).view(4, 3, 8, 8), "bias": torch.arange(4.0)}
        detector.module.stem[0].load_state_dict(stem)
        return detector


class Nonsense(Model):
    method: str
    answer: Any = None

    def build(self, classes):
        if self.method == "build":
            return self._answer()
        detector = Plain()
        setattr(detector, self.method, self._answer)
        return detector

    def _answer(self, *_):
        if self.answer == "exit":
            sys.exit(0)
        made = {"vector": torch.ones(2, requires_grad=True), "constant": torch.ones(()), "module": Network()}
        return made.get(self.answer, self.answer)
