"""Datasets of images that each have one class: class folders, and the files that torchvision downloads."""
