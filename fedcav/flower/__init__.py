"""Support for running Flower's strategies and apps. Importing this package switches off Flower's network calls."""

import os
from importlib.metadata import PackageNotFoundError, version

os.environ.update(FLWR_TELEMETRY_ENABLED="0", FLWR_DISABLE_UPDATE_CHECK="1")

RELEASE = "1.42"


def require_flower() -> None:
    """Raise a `ValueError` unless the release of Flower that `private_api` is written for is installed."""
    try:
        found = version("flwr")
    except PackageNotFoundError:
        found = ""
    if not found.startswith(f"{RELEASE}."):
        raise ValueError(
            f"needs Flower {RELEASE}, but {found or 'none'} is installed. Run: pip install 'fedcav-sim[flower]'"
        )
