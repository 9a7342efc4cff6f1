"""The one way in which Ultralytics is first imported: with its look-ups, analytics and installs switched off."""

import os
from importlib import import_module
from types import ModuleType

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
    return import_module("ultralytics")
