import pytest
import requests

from jobkit.client.notifications import masked
from jobkit.model.notifications import Destination, Message, Outbox, Wishes
from jobkit_platform.notifier import outbox, sending
from jobkit_platform.notifier.destinations import Refused, is_allowed, to_apprise
from jobkit_platform.notifier.events import Event

SLACK = "https://hooks.slack.com/services/T0000/B0000/secret0token"
WEBHOOKS = [SLACK, f"https://chat.lab.test/hooks/{'secret' * 4}00", "https://hooks.lab.test:8443/a/secret"]


@pytest.mark.parametrize(
    ("url", "allowed"),
    [
        ("https://chat.lab.test:443/hooks/x", True),
        ("http://chat.lab.test/hooks/x", False),
        ("https://chat.lab.test:8443/hooks/x", False),
        ("https://chat.lab.test.other.test/hooks/x", False),
        ("https://chat.lab.test@other.test/hooks/x", False),
        ("https://chat.lab.test/hooks-admin", False),
        ("https://chat.lab.test/hooks/..%2Fadmin", False),
    ],
)
def test_only_what_lies_below_an_entry_is_allowed(url, allowed):
    assert is_allowed(url, ["@lab.test", "https://chat.lab.test/hooks/"]) == allowed


@pytest.mark.parametrize(
    "address",
    [
        "mailto://inner.test?to=a@lab.test",
        "a@lab.test,b@other.test",
        "a@lab.test?smtp=inner.test",
        "syslog://",
        "slack://T0/B0/t?template=/etc/jobkit/settings.json",
        "slack://T0/B0/t?to=a;template=/etc/jobkit/settings.json",
        "jsons://chat.lab.test/hooks?+Host=inner.test",
    ],
)
def test_what_could_reach_a_file_or_another_server_is_refused(address):
    with pytest.raises(Refused):
        to_apprise(address, ["@lab.test"], "mailto://mail.lab.test")


@pytest.mark.parametrize(
    ("address", "called"), [*((it, it) for it in WEBHOOKS), ("https://ntfy.lab.test/secret", "https://ntfy.lab.test/")]
)
def test_a_pasted_url_is_called_as_its_service_expects_and_is_never_shown(address, called, monkeypatch, tmp_path):
    """The services are simulated: the request is caught before it leaves."""
    sent = []

    def answer(_, request, **options):
        sent.append(request)
        (reply := requests.Response()).status_code, reply._content = 200, b"ok"
        return reply

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", answer)
    message = Message("key", "train failed", "its last lines", True, 0, []).to_json()
    order = {
        "address": address,
        "message": message,
        "allowed": [called],
        "proxy": "",
        "authority": "",
        "mailServer": "",
    }
    assert sending.send(order, tmp_path) == ""
    assert [request.url.replace(":443", "") for request in sent] == [called]
    assert "its last lines" in str(sent[0].body)
    assert "secret" not in masked(address)


def test_a_burst_of_events_fits_in_the_outbox_and_none_is_taken_twice():
    box, wishes = Outbox(), Wishes([Destination("id", "a@lab.test")], ["end"])
    events = [(Event(f"key{it}", it, ("end",), "title", "x" * 3000 + "\nSee"), []) for it in range(1000)]
    for _ in range(2):
        outbox.accept(box, wishes, events, 1000)
    assert [message.key for message in box.messages] == [event.key for event, _ in events]
    assert len(str(box.to_json())) < 1 << 19


def test_an_event_that_was_not_wanted_at_its_time_is_not_sent_later():
    box, events = Outbox(), [(Event("key", 5, ("end",), "title", "body"), [])]
    for choice in ("fail", "end"):
        outbox.accept(box, Wishes([Destination("id", "a@lab.test")], [choice]), events, 10)
    assert box.messages == []
