import pytest

from benchmarks.report_screenshot import CHROMIUM, chromium


@pytest.fixture
def page():
    """Fails the test if the page complains, as it does when it breaks its policy, or asks for anything."""
    if CHROMIUM is None:
        pytest.skip("needs Chromium")
    complaints, requests = [], []
    with chromium() as browser:
        opened = browser.new_page()
        opened.on("console", lambda message: complaints.append(message.text))
        opened.on("pageerror", lambda error: complaints.append(str(error)))
        opened.on("request", lambda request: requests.append(request.url))
        yield opened
    assert complaints == []
    assert [url for url in requests if not url.startswith("file:") or ".html" not in url] == []
