"""The machine's own Chromium, kept off the network."""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager

from playwright.sync_api import Browser, sync_playwright

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--no-proxy-server"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*",
]


@contextmanager
def chromium() -> Iterator[Browser]:
    names = [os.environ["CHROMIUM"]] if os.environ.get("CHROMIUM") else _NAMES
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        raise FileNotFoundError(
            f"the dashboard's tests need Chromium, and found no {' or '.join(names)}: "
            "install it (apt-get install chromium), or set CHROMIUM to its path"
        )
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=program, args=_FLAGS)) as it,
    ):
        yield it
