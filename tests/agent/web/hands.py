"""What a person, or their network, does to a page in the browser."""

from contextlib import contextmanager

from playwright.sync_api import expect

from tests.support.services import eventually


def settled(page):
    """Waits until all that was asked for is done."""
    page.wait_for_selector("body:not([aria-busy])")


def press(page, *keys):
    """Each key waits for the one before to have acted."""
    for key in keys:
        page.keyboard.press(key)
        settled(page)


def poll(page):
    """As when the tab comes back into view."""
    with page.expect_response(page.url) as answer:
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    answer.value.finished()


def says(page, text):
    expect(page.locator("#toast")).to_contain_text(text, ignore_case=True)
    expect(page.locator("#toast")).to_be_visible()


@contextmanager
def slow(page, path):
    """The first request for this path waits until the block ends."""
    held = []
    page.route(path, lambda route: held.append(route), times=1)
    with page.expect_request(path):
        yield
    eventually(lambda: page.wait_for_timeout(10) or held)
    held[0].continue_()
    settled(page)


def cut(page, path, *, after_saving=False):
    """The next request for this path gets no answer."""

    def lose(route):
        if after_saving:
            route.fetch()
        route.abort()

    page.route(path, lose, times=1)
