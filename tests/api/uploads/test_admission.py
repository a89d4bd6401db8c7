"""No client keeps the slots for large bodies from the others."""

import asyncio
import itertools
from contextlib import AsyncExitStack

import pytest
from starlette.requests import Request

from qprune.api.errors.problems import ProblemError
from qprune.api.uploads import admission as module
from qprune.api.uploads.admission import LARGE_BYTES, StreamWithTimeout, Uploads, counted

LARGE = b" " * (LARGE_BYTES + 1)


def send(uploads, tenant, chunks, until=None, use=lambda body: body.parts[0].size):
    """The size of the body that arrives."""

    async def receive():
        chunk = await anext(chunks, b"")
        return {"type": "http.request", "body": chunk, "more_body": bool(chunk)}

    request = Request({"type": "http", "headers": [], "state": {"tenant": tenant}}, receive)
    return asyncio.wait_for(uploads.take(request, use, until), 20)


async def whole():
    yield LARGE


async def silent():
    yield LARGE
    await asyncio.Event().wait()


async def trickling():
    for chunk in itertools.chain([LARGE], itertools.repeat(b" ")):
        yield chunk
        await asyncio.sleep(0.001)


@pytest.mark.parametrize("slow", [silent, trickling])
def test_a_stalled_body_is_a_408_and_frees_its_slot(monkeypatch, slow):
    monkeypatch.setattr(module, "_TIMEOUT_SECONDS", 0.2)

    async def scenario():
        uploads = Uploads(slots=1, tenants=1, max_bytes=2**30)
        with pytest.raises(ProblemError) as refusal:
            await send(uploads, "sales", slow())
        assert await send(uploads, "sales", whole()) == len(LARGE)
        return refusal.value.response()

    response = asyncio.run(scenario())
    assert (response.status_code, response.headers["connection"]) == (408, "close")


def test_a_small_body_that_loads_much_waits_for_a_slot():
    async def small():
        yield b"rows"

    def loading(size):
        def use(body):
            sent = body.read(body.parts[0])
            counted(lambda *_: b"", "blob", 0, size)
            return sent

        return use

    async def scenario():
        uploads = Uploads(slots=1, tenants=1, max_bytes=2**30)
        async with AsyncExitStack() as held:
            await send(uploads, "sales", whole(), held)
            large = asyncio.ensure_future(send(uploads, "sales", small(), use=loading(len(LARGE))))
            assert await send(uploads, "sales", small(), use=loading(LARGE_BYTES)) == b"rows"
            assert not (await asyncio.wait([large], timeout=0.05))[0]
        assert await large == b"rows"

    asyncio.run(scenario())


def test_a_tenant_s_slow_uploads_leave_a_slot_for_another():
    async def scenario():
        uploads, arrived = Uploads(slots=2, tenants=2, max_bytes=2**30), asyncio.Semaphore(0)

        async def slow():
            arrived.release()
            async for chunk in silent():
                yield chunk

        held = [asyncio.ensure_future(send(uploads, "sales", slow())) for _ in range(3)]
        for _ in held:
            await arrived.acquire()
        assert await send(uploads, "risk", whole()) == len(LARGE)
        assert not any(task.done() for task in held)

    asyncio.run(scenario())


def test_a_slot_can_be_kept_until_the_answer_is_sent():
    async def scenario():
        uploads = Uploads(slots=1, tenants=1, max_bytes=2**30)
        async with AsyncExitStack() as answered:
            await send(uploads, "sales", whole(), answered)
            following = asyncio.ensure_future(send(uploads, "sales", whole()))
            await asyncio.wait([following], timeout=0.2)
            assert not following.done()
        assert await following == len(LARGE)

    asyncio.run(scenario())


def test_an_answer_that_nobody_reads_is_given_up(monkeypatch):
    monkeypatch.setattr(module, "_TIMEOUT_SECONDS", 0.05)
    bodies = []

    async def read_one_piece(message):
        if bodies:
            await asyncio.Event().wait()
        if "body" in message:
            bodies.append(message["body"])

    answer = StreamWithTimeout(iter([b"first", b"second"]))
    asyncio.run(asyncio.wait_for(answer.stream_response(read_one_piece), 20))
    assert bodies == [b"first"]
