"""A person in Chromium takes a live episode to a label, a retrain, a promotion and a rollback."""

import subprocess

from playwright.sync_api import expect

from tests.agent.web.desk import chromium, tab
from tests.support import plant
from tests.support.services import BIN, eventually

TOPIC = "plant/pump"
PUMP = f'[monitors.pump]\ntopic = "{TOPIC}"\ndetector = "rapp"\nhistory = "normal.csv"'
PASSWORD = "a long test phrase"
WARM_DAY, SHUT_VALVE = [0, 0, 0, 4], [-5, 0, 0, 0]


class Pump:
    """A simulated pump that carries on from its history."""

    def __init__(self, site, broker):
        self.site, self.broker, self.sent = site, broker, 0
        self.readings = plant.readings(6000)
        plant.write_csv(site.folder / "normal.csv", self.readings[:2000])

    def run(self, *spells):
        for seconds, change in spells:
            start = 2000 + self.sent
            self.broker.publish(TOPIC, plant.payloads(self.readings[start : start + seconds] + change, start))
            self.sent += seconds
        eventually(lambda: self.site.metric("samples_total", monitor="pump") == self.sent)


def log_in(page, password):
    page.get_by_label("Name").fill("operator")
    page.get_by_label("Password").fill(password)
    page.keyboard.press("Enter")


def test_a_live_episode_is_labelled_and_learned_and_the_fault_is_still_caught(site, broker):
    pump = Pump(site.configure(PUMP), broker)
    site.run("offnominal-train", "fit")
    add_user = [BIN / "offnominal", "users", "add", "operator"]
    subprocess.run(add_user, cwd=site.folder, input=PASSWORD, text=True, check=True)
    site.start()

    with chromium() as browser, tab(browser, base_url=site.web) as page:
        page.goto("/queue?monitor=pump")
        log_in(page, "not the password")
        expect(page.locator("#toast")).to_contain_text("password is wrong")
        log_in(page, PASSWORD)
        expect(page.get_by_text("No episode waits")).to_be_visible()
        assert page.url == f"{site.web}/queue?monitor=pump"

        # A fault arrives while the page is open, and is labelled by keys.
        pump.run((300, 0), (60, SHUT_VALVE), (300, 0))
        expect(page.locator(".row.chosen")).to_contain_text("flow read")
        with page.expect_navigation():
            page.keyboard.press("Enter")
        expect(page.get_by_role("img", name="Score")).to_contain_text("alarm limit")
        expect(page.get_by_role("img", name="flow")).to_contain_text("expected")
        page.keyboard.press("f")
        expect(page.locator("#label")).to_contain_text("Fault by operator")

        # A harmless new state is labelled by a click, and learned.
        pump.run((600, WARM_DAY), (400, 0))
        page.get_by_role("link", name="Queue").click()
        warm = page.locator(".row", has_text="temperature read").first
        warm.get_by_role("button", name="Normal").click()
        expect(page.locator("#toast")).to_contain_text("labelled normal")
        page.goto("/models/pump")
        page.get_by_role("button", name="Retrain now").click()
        expect(page.locator("#retraining .tag")).to_be_visible(timeout=300_000)
        assert "Promoted" in (outcome := page.locator("#retraining").inner_text()), outcome
        new, old = page.locator(".version").all()
        expect(new).to_contain_text("Scoring now")
        expect(new).to_contain_text("Tested on labelled faults")

        pump.run((300, WARM_DAY), (200, 0), (60, SHUT_VALVE), (200, 0))
        page.goto("/queue?verdict=anomaly")
        expect(page.locator(".row .title")).to_contain_text(["flow read"])
        expect(page.locator(".row")).to_have_count(1)

        page.goto("/models/pump")
        old.get_by_role("button", name="Roll back").click()
        expect(old).to_contain_text("Scoring now")
        page.get_by_label("What was done").fill("--new impeller")
        page.get_by_role("button", name="Declare a new baseline").click()
        expect(page.locator("#baseline")).to_contain_text("declared by operator. --new impeller")
        page.get_by_role("link", name="Audit").click()
        done = ["Baseline", "Rollback", "Promote", "Retrain", "Normal", "Fault"]
        expect(page.locator("td.text")).to_contain_text(done)

        page.get_by_role("button", name="Log out").click()
        expect(page.get_by_role("heading", name="Log in")).to_be_visible()
        assert page.request.get("/api/episodes").status == 401
