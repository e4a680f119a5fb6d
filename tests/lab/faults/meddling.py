"""What can befall the scheduler or a client as it talks to the API server."""

from contextlib import contextmanager

from tests.proxy import Fault


def acts_on_a_job(request):
    return request.is_write and not request.path.endswith("/events") and "/configmaps" not in request.path


@contextmanager
def meddling(proxy, meddle):
    proxy.meddle = meddle
    try:
        yield
    finally:
        proxy.meddle = lambda _: None


def killer(replica, dice, injected, chance=0.2, *program):
    def kill(request):
        if request.status < 300 and dice.random() < (chance if acts_on_a_job(request) else chance / 10):
            replica.restart(*program)
            injected("scheduler killed between two writes")
            return True
        return False

    replica.proxy.one_write_at_a_time = True
    return meddling(replica.proxy, lambda request: Fault(after=kill) if request.is_write else None)


def garbler(replica, dice, injected):
    def lose_reply(request):
        if request.status < 300:
            injected("scheduler's write succeeds, reply lost")
        return True

    def meddle(request):
        luck = dice.random()
        if luck < 0.03 and request.is_write and replica.proxy.expire_watches():
            injected("scheduler's watches expire")
        elif luck < 0.12 and request.is_write:
            return Fault(after=lose_reply)
        elif luck < 0.27 and "/leases" not in request.path:
            code = dice.choice([403, 409, 429, 500] if request.is_write else [429, 500])
            injected(f"scheduler's request gets {code}")
            return Fault(code, "not yet ready to handle request") if code == 403 else Fault(code)
        return None

    return meddling(replica.proxy, meddle)


def reply_loser(proxy, dice, injected):
    def lose_reply(request):
        if request.status < 300 and not request.dry_run:
            injected("client's write succeeds, reply lost")
        return True

    def meddle(request):
        repeated = [(it.method, it.path) for it in proxy.requests[-2:]] == [(request.method, request.path)] * 2
        if "/proxy/" in request.path or repeated:
            return None
        if request.is_write and dice.random() < 0.6:
            return Fault(after=lose_reply)
        if dice.random() < 0.15:
            injected(f"client's request gets {(code := dice.choice([429, 500]))}")
            return Fault(code)
        return None

    return meddling(proxy, meddle)
