"""The ledger of what users keep in etcd, with a clock that the test turns."""

from jobkit_platform.common.etcd import MIB
from jobkit_platform.quota.ledger import CONFIG_MAPS, HISTORY_SECONDS, JOBS, Entry, QuotaLedger, entry
from tests.support import role, training_job

ROOM = 768 * MIB


def job(**changes):
    return training_job("job", role(replicas=4096)) | {"metadata": {"namespace": "user-a"}} | changes


def test_users_who_take_all_that_they_can_never_fill_the_room_and_leave_some_for_the_next():
    ledger, taken = QuotaLedger(ROOM, lambda: 0), dict.fromkeys((f"user-{number}" for number in range(10)), 0)
    for user in taken:
        while user not in ledger.refusals():
            taken[user] += 1
            ledger.record(f"{user}/{taken[user]}", Entry(user, CONFIG_MAPS, MIB, 0))
    assert taken["user-0"] == 192
    assert sum(taken.values()) < 768
    assert min(taken.values()) > 10


def test_thirty_thousand_small_jobs_fit():
    ledger = QuotaLedger(ROOM, lambda: 0)
    stored = entry(JOBS, training_job("job") | {"metadata": {"namespace": "user-a", "managedFields": ["x" * 1500]}})
    for number in range(30_000):
        ledger.record(str(number), stored)
    assert not ledger.refusals()


def test_a_job_is_charged_for_the_status_that_it_will_have():
    assert entry(JOBS, job()).size > 4096 * 200


def test_old_versions_count_until_etcd_has_dropped_them_and_a_status_makes_none():
    now = 0
    ledger = QuotaLedger(16 * MIB, lambda: now)
    for number in range(10):
        ledger.record("uid", entry(JOBS, job(status={"attempt": number})))
    assert not ledger.refusals()
    for number in range(10):
        ledger.record("uid", entry(JOBS, job(metadata={"namespace": "user-a", "labels": {"n": str(number)}})))
    assert "ten minutes" in ledger.refusals()["user-a"]
    now = HISTORY_SECONDS
    assert not ledger.refusals()
