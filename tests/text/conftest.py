import os

import pytest

from topicdice.text import segmenters


@pytest.fixture
def require_segmenter():
    """Skip the test without the extra of a segmenter, or fail if TOPICDICE_REQUIRE_SEGMENTERS is set."""

    def check_installation(name):
        if not segmenters.SEGMENTERS[name].is_installed():
            report = pytest.fail if os.environ.get("TOPICDICE_REQUIRE_SEGMENTERS") else pytest.skip
            report(f"requires the extra {segmenters.SEGMENTERS[name].extra!r}")

    return check_installation


@pytest.fixture
def without_segmenters(monkeypatch):
    monkeypatch.setattr(segmenters, "_has_module", lambda name: False)
