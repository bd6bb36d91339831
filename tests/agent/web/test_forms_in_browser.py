"""What holds for any form, tried on a made-up page."""

import jinja2
import pytest
from playwright.sync_api import expect

from offnominal_agent.errors import UserError
from offnominal_agent.web import pages, render
from offnominal_agent.web.context import RequestContext
from tests.agent.web.hands import poll, says, settled

TEMPLATE = """{% extends "base.html" %}{% block main %}
<div id="part" data-live>
  <p id="reading">{{ reading }}</p>
  <section id="inner" data-live>
  <form method="post" action="/api/first" data-done="Done at {{ reading }}." data-body='{"n": 1}'>
    {% if is_open %}<label>Why <input name="why"></label>{% endif %}<button>First at {{ reading }}</button>
  </form></section>
</div>
<form method="post" action="/api/second" data-done="Unsaid." data-confirm="Sure?">
  <label>What <input name="action"></label><button>Second</button>
</form>
{% endblock %}"""


@pytest.fixture
def agent(monkeypatch):
    state = {"reading": 1, "is_open": True, "got": []}

    def take(context: RequestContext):
        body = context.body(dict)
        if body.get("why") == "bad":
            raise UserError("nothing since 2026-03-02T08:00:00Z")
        state["got"].append(body)
        said = {"done": "Kept.", "notes": ["From 2026-03-02T08:00:00Z."]}
        return render.as_json(said if "action" in body else {})

    loader = jinja2.ChoiceLoader([jinja2.DictLoader({"forms.html": TEMPLATE}), render._TEMPLATES.loader])
    monkeypatch.setattr(render._TEMPLATES, "loader", loader)
    show = ("GET", "/forms", lambda context: render.as_page(context, "forms.html", **state))
    monkeypatch.setattr(pages, "ROUTES", (show, ("POST", "/api/first", take), ("POST", "/api/second", take)))
    return state


def click(page, name):
    page.get_by_role("button", name=name).click()
    settled(page)


def test_typed_text_outlasts_a_poll_a_refusal_another_form_and_a_reload(agent, in_berlin, page):
    page.goto("/forms")
    why = page.get_by_label("Why")
    why.press_sequentially("ba")
    agent["reading"] = 2
    poll(page)
    expect(page.locator("#reading")).to_have_text("2")
    page.keyboard.type("d")
    click(page, "First at 2")
    says(page, "Nothing since 2026-03-02 09:00:00.")
    page.get_by_label("What").fill("oiled")
    click(page, "Second")
    says(page, "Kept. From 2026-03-02 09:00:00.")
    expect(page.get_by_label("What")).to_have_value("")
    page.reload()
    expect(why).to_have_value("bad")
    why.fill("good")
    click(page, "First")
    expect(page.locator("#toast span")).to_have_text("Done at 2.")
    expect(why).to_have_value("")
    assert agent["got"] == [{"action": "oiled"}, {"n": 1, "why": "good"}]


def test_a_form_follows_the_agent_and_text_in_a_field_that_is_withdrawn_stays_in_view(agent, page):
    page.goto("/forms")
    for is_open in (False, True):
        agent["is_open"] = is_open
        poll(page)
        expect(page.get_by_label("Why")).to_have_count(int(is_open))
    page.get_by_label("Why").fill("cleaning")
    agent |= {"is_open": False, "reading": 3}
    poll(page)
    expect(page.get_by_role("button", name="First at 3")).to_be_visible()
    expect(page.locator(".outdated input")).to_have_value("cleaning")
    page.get_by_label("Why").fill("")
    poll(page)
    expect(page.locator("#part form")).to_have_count(1)
