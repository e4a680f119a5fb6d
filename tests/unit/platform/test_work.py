import asyncio

from jobkit_platform.common.work import WorkQueue


def test_keys_that_are_put_last_keep_their_order_and_none_is_lost_or_added():
    async def reconciled():
        done = asyncio.Queue()
        work = WorkQueue(done.put)
        for key in "abcde":
            work.add(key)
        work.discard("d")
        work.put_last({"c", "a", "d", "absent"})
        work.add("end")
        running = asyncio.create_task(work.run(workers=1))
        keys = [await done.get() for _ in range(5)]
        running.cancel()
        return keys

    assert asyncio.run(reconciled()) == ["b", "e", "a", "c", "end"]
