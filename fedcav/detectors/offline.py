"""The one way in which Ultralytics is first imported: with its look-ups, analytics and installs switched off."""

import os
from importlib import import_module
from types import ModuleType

lazy from PIL import Image

from fedcav.cache import cache_folder


def import_ultralytics() -> ModuleType:
    settings_folder = cache_folder() / "ultralytics"  # it writes a settings file; the user's own stays untouched
    settings_folder.mkdir(parents=True, exist_ok=True)
    os.environ.update(
        YOLO_OFFLINE="true",
        YOLO_AUTOINSTALL="false",
        YOLO_VERBOSE="false",
        YOLO_CONFIG_DIR=str(settings_folder),
        ULTRALYTICS_SAFE_LOAD="true",
    )
    open_image = Image.open
    ultralytics = import_module("ultralytics")
    Image.open = open_image  # its own would answer a damaged picture by looking for a HEIF library to install
    return ultralytics
