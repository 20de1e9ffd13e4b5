"""`python -m e2e.dashboard.screenshot` makes docs/dashboard.png."""

from pathlib import Path

from e2e.dashboard.browser import chromium
from e2e.dashboard.site import busy_cluster, serving

if __name__ == "__main__":
    with serving(busy_cluster()) as site, chromium() as browser:
        page = browser.new_page(viewport={"width": 1400, "height": 860}, device_scale_factor=1.5)
        page.goto(site.url)
        page.get_by_role("button", name="Live").wait_for()
        page.screenshot(path=Path(__file__).parents[2] / "docs/dashboard.png")
