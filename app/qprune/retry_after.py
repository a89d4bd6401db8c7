"""The wait that an HTTP answer asks for."""

import time
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

import httpx


def seconds_to_wait(response: httpx.Response) -> float:
    """Retry-After holds seconds or a date. Anything else asks for no wait."""
    if (value := response.headers.get("retry-after", "")).isdecimal():
        return float(value)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(value):
            return mktime_tz(date) - time.time()
    return 0
