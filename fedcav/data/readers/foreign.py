"""Label formats that are not read. They are recognised only to tell the user which export to choose."""

import re
from pathlib import Path

from fedcav.errors import InputError, reading

_HEAD_BYTES = 65_536
_FILES_PER_SUFFIX = 20
_FROM_CVAT = "Export from CVAT as 'COCO 1.0' or 'Ultralytics YOLO Detection 1.0', with 'Save images' on."
_FROM_LABEL_STUDIO = "Export from Label Studio as 'COCO with Images' or 'YOLO with Images'."
_FROM_ANY = "Export the labels with their images as COCO JSON or YOLO; CVAT, Label Studio and Roboflow offer both."
_FORMATS = (
    # The suffix, what the start of such a file holds, the format's name, and what to do.
    (".xml", rb"<annotations[\s>]", "CVAT's XML", _FROM_CVAT),
    (".xml", rb"<annotation[\s>]", "Pascal VOC XML", _FROM_ANY),
    (".json", rb'"(completed_by|(rectangle|polygon)labels)"\s*:', "Label Studio's own JSON", _FROM_LABEL_STUDIO),
    (".json", rb'"label"\s*:\s*\{\s*"labels"\s*:', "Datumaro's JSON", _FROM_CVAT),
    (".json", rb'"annotations"\s*:\s*\[\s*\{\s*"label"\s*:', "Create ML's JSON", _FROM_ANY),
    (".json", rb'"shape_type"\s*:', "LabelMe's JSON", _FROM_ANY),
    (".csv", rb"(rectangle|polygon)labels", "Label Studio's CSV", _FROM_LABEL_STUDIO),
    (".csv", rb"xmin,ymin,xmax,ymax", "a CSV table of boxes", _FROM_ANY),
    (".tfrecord", rb"", "TFRecord", _FROM_ANY),
)


def refuse_foreign(files: list[Path]) -> None:
    """Raise an `InputError` if one of the files holds labels in a well-known format that is not read."""
    for suffix, pattern, name, advice in _FORMATS:
        for file in [file for file in files if file.suffix.lower() == suffix][:_FILES_PER_SUFFIX]:
            with reading(file), file.open("rb") as stream:
                head = stream.read(_HEAD_BYTES)
            if re.search(pattern, head):
                raise InputError(f"{file}: the labels are in {name}, which is not read. {advice}")
