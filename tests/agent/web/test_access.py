import ssl
import subprocess

import httpx
import pytest
from click.testing import CliRunner
from msgspec.structs import replace
from starlette.exceptions import HTTPException

from offnominal_agent.cli import main
from offnominal_agent.config import Address
from offnominal_agent.errors import UserError
from offnominal_agent.store import users
from offnominal_agent.web import api, pages
from offnominal_agent.web.access import check_exposure
from offnominal_agent.web.sessions import GUESS_WINDOW, LIFETIME, Sessions
from tests.agent.web.desk import Desk, episode
from tests.support.needs import program

PASSWORD = "a long test phrase"
CREDENTIALS = {"name": "operator", "password": PASSWORD}


@pytest.fixture
def command(desk, tmp_path):
    """Runs `offnominal users` on the desk's data folder."""
    config = tmp_path / "offnominal.toml"
    config.touch()
    return lambda *words, typed=None: CliRunner().invoke(main, ["users", *words, "-c", str(config)], typed)


@pytest.fixture
def operator(command):
    assert command("add", "operator", typed=f"{PASSWORD}\n").exit_code == 0


class QuickUser(users.User):
    def has_password(self, password):
        return password == PASSWORD


def set_web(desk, **settings):
    """Only the config changes. Nothing listens on these addresses."""
    desk.config = replace(desk.config, web=replace(desk.config.web, **settings))


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "edge-box"])
def test_an_address_beyond_loopback_needs_a_user(desk, host):
    set_web(desk, listen=Address(host, 8750))
    with pytest.raises(UserError, match="offnominal users add"):
        check_exposure(desk.config)
    users.add(desk.config.data_dir, "operator", PASSWORD)
    check_exposure(desk.config)


def test_removing_the_last_user_does_not_open_an_exposed_page(desk, client, command, operator):
    set_web(desk, listen=Address("0.0.0.0", 8750))
    assert "No user is left" in command("remove", "operator").output
    assert client.get("/api/episodes").status_code == 401


def test_a_proxy_does_not_open_the_page_while_no_user_exists(desk, client):
    set_web(desk, hosts=("review.test",))
    for headers in ({"Host": "review.test"}, {"X-Forwarded-For": "192.0.2.1"}):
        assert client.get("/api/episodes", headers=headers).status_code == 401
    assert "offnominal users add" in client.get("/", headers={"Host": "review.test"}).text


def test_once_a_user_exists_every_route_needs_one(client, operator):
    for method, path, _ in (*api.ROUTES, *pages.ROUTES):
        filled = path.replace("{name:text}", "pump").replace("{id}", "1")
        answer = client.request(method, filled, follow_redirects=False)
        assert answer.status_code == (401 if path.startswith("/api/") else 303), path


def test_health_gives_detail_only_to_those_who_are_known(desk, client, operator):
    desk.status.config_problem = "a typing mistake"
    answer = client.get("/healthz")
    assert (answer.status_code, answer.json()) == (503, {"ok": False})
    assert "typing mistake" not in client.get("/login").text
    client.post("/api/login", json=CREDENTIALS)
    assert client.get("/healthz").json()["problems"] == ["config: a typing mistake"]


def test_a_session_signs_labels_and_ends_at_log_out_or_a_new_password(desk, client, command, operator):
    desk.save(episode())
    cookie = client.post("/api/login", json=CREDENTIALS).headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie
    client.post("/api/episodes/1/label", json={"label": "fault"})
    assert client.get("/api/episodes/1").json()["labelled_by"] == "operator"
    client.post("/api/logout")
    assert client.get("/api/episodes", headers={"Cookie": cookie.split(";")[0]}).status_code == 401
    client.post("/api/login", json=CREDENTIALS)
    command("password", "operator", typed="another long phrase\n")
    assert client.get("/api/episodes").status_code == 401


def test_a_new_password_ends_the_users_tokens_and_says_so(client, command, operator):
    bearer = {"Authorization": f"Bearer {command('token', 'operator').output.strip()}"}
    assert "tokens have ended" in command("password", "operator", typed="another long phrase\n").output
    assert client.get("/api/episodes", headers=bearer).status_code == 401


def test_a_token_works_until_it_is_revoked_and_no_secret_is_stored(desk, client, command, operator):
    token = command("token", "operator").output.strip()
    bearer = {"Authorization": f"Bearer {token}"}
    assert client.get("/api/episodes", headers=bearer).status_code == 200
    assert client.get("/api/episodes", headers={"Authorization": "Bearer other"}).status_code == 401
    assert '"tokens": 1' in command("list", "--json").output
    stored = desk.config.data_dir / "users.json"
    assert stored.stat().st_mode & 0o777 == 0o600
    assert token not in stored.read_text() and PASSWORD not in stored.read_text()
    command("revoke", "operator")
    assert client.get("/api/episodes", headers=bearer).status_code == 401


@pytest.mark.parametrize(
    ("name", "typed", "words"),
    [("a", "short", "from 8"), ("local", PASSWORD, "name"), ("a b", PASSWORD, "name")],
)
def test_a_weak_password_or_an_unfit_name_is_refused(desk, command, name, typed, words):
    assert words in command("add", name, typed=typed).output
    assert users.read(desk.config.data_dir) == {}


def test_a_damaged_file_of_users_shuts_the_page_and_says_so(desk, client, operator):
    (desk.config.data_dir / "users.json").write_text("")
    assert client.get("/api/episodes").status_code == 401
    assert "users.json is damaged" in client.get("/").text
    assert client.get("/healthz").json() == {"ok": True}


def test_wrong_passwords_are_limited_for_a_while_without_locking_others_out():
    time, known = 0, {"operator": QuickUser(b"", b"hash")}
    sessions = Sessions(lambda: time)
    for password, status in [("wrong", 401)] * 5 + [(PASSWORD, 429)]:
        with pytest.raises(HTTPException) as refusal:
            sessions.log_in(known, "operator", password, "one desk")
        assert refusal.value.status_code == status
    key = sessions.log_in(known, "operator", PASSWORD, "another desk")
    time = GUESS_WINDOW
    assert sessions.log_in(known, "operator", PASSWORD, "one desk")
    assert sessions.user(known, key) == "operator"
    time = LIFETIME + 1
    assert sessions.user(known, key) is None


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:9000", 200), ("[::1]:8750", 200), ("other.test", 400), ("127.0.0.1.test", 400), ("", 400)],
)
def test_a_foreign_host_header_is_refused(client, host, status):
    assert client.get("/api/episodes", headers={"Host": host}).status_code == status


@pytest.mark.parametrize(
    ("headers", "label"),
    [
        ({"Origin": "http://127.0.0.1:8750"}, "normal"),
        ({"Origin": "https://review.test", "Sec-Fetch-Site": "same-origin"}, "normal"),
        ({"Origin": "http://other.test"}, None),
        ({"Origin": "http://127.0.0.1:3000"}, None),
        ({"Origin": "null"}, None),
        ({"Sec-Fetch-Site": "same-site"}, None),
    ],
)
def test_only_the_pages_own_site_can_change_anything(desk, client, headers, label):
    desk.save(episode())
    client.post("/api/episodes/1/label", json={"label": "normal"}, headers=headers)
    assert desk.labels() == [label]


def test_the_page_is_served_over_tls_with_a_secure_cookie(tmp_path):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = [
        "req",
        "-x509",
        "-newkey",
        "ed25519",
        "-nodes",
        "-subj",
        "/CN=test",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
    ]
    files = ["-out", certificate, "-keyout", key]
    subprocess.run([program("openssl"), *request, *files], check=True, capture_output=True)
    desk = Desk(tmp_path, cert_file=certificate, key_file=key)
    users.add(desk.config.data_dir, "operator", PASSWORD)
    with desk.database, desk.serving() as address:
        trusting = ssl.create_default_context(cafile=certificate)
        answer = httpx.post(f"{address}/api/login", json=CREDENTIALS, verify=trusting, trust_env=False)
    assert "Secure" in answer.headers["set-cookie"]
