"""Celery and redis-py get one verified connection, and a URL that cannot work stops the start."""

import re
import ssl

import pytest
from kombu.exceptions import OperationalError
from redis import RedisError
from typer.testing import CliRunner

from qprune.cli.main import app
from qprune.errors import InputError
from qprune.settings import Settings
from qprune_worker.broker import (
    QUEUE,
    TASK,
    celery_app,
    check_broker,
    parse_broker_url,
    redis_client,
)
from tests.api.calls import QUICK, binary, finish, ok, upload
from tests.deployments import distributed
from tests.servers import TlsRedis

UNUSED_DATABASE = "postgresql:///unused?host=/no/such/folder"


@pytest.fixture(scope="module")
def tls(certificates):
    with TlsRedis(certificates) as server:
        yield server


def settings_for(url):
    return Settings(database_url=UNUSED_DATABASE, broker_url=url)


def ring(url):
    with celery_app(settings_for(url)) as celery:
        celery.conf.broker_transport_options["max_retries"] = 0
        celery.send_task(TASK, ignore_result=True)


def rings(url):
    with redis_client(settings_for(url)) as client:
        return client.llen(QUEUE)


def refusal(url):
    with pytest.raises(InputError) as refused:
        check_broker(settings_for(url))
    return str(refused.value)


def untrusted(url):
    return url.partition("?")[0]


def misnamed(url):
    return url.replace("127.0.0.1", "localhost")


def test_a_job_runs_over_tls_whatever_celery_variables_say(tmp_path, postgres, tls, monkeypatch):
    elsewhere = tls.new_database() + "&ssl_cert_reqs=required"
    for name in ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND"):
        monkeypatch.setenv(f"CELERY_{name}", elsewhere)
    monkeypatch.setenv("CELERY_CONFIG_MODULE", "another_application.celeryconfig")
    with distributed(tmp_path, postgres, tls) as api:
        finish(api, upload(api, binary()), **QUICK)
        assert ok(api.get("/readyz"))["status"] == "ok"
    with redis_client(settings_for(elsewhere)) as other:
        assert other.keys() == []


@pytest.mark.parametrize(
    "spell",
    [
        lambda url: url,
        lambda url: url + "&ssl_cert_reqs=CERT_REQUIRED&socket_timeout=2.5&socket_keepalive=true",
        lambda url: url + "&health_check_interval=5&retry_on_timeout=true&username=default",
        lambda url: re.sub(r"/(\d+)\?", r"?db=\1&", url),
        lambda url: misnamed(url) + "&ssl_check_hostname=false",
        lambda url: untrusted(url) + "?ssl_cert_reqs=none",
        lambda url: untrusted(url) + "?ssl_cert_reqs=CERT_NONE",
    ],
)
def test_each_spelling_takes_both_libraries_to_the_same_database(tls, spell):
    url = tls.new_database()
    check_broker(settings_for(spell(url)))
    ring(spell(url))
    assert rings(spell(url)) == rings(url) == 1


@pytest.mark.parametrize("spoil", [untrusted, misnamed])
def test_both_libraries_verify_the_certificate_and_its_name(tls, spoil):
    url = spoil(tls.new_database())
    assert "add ?ssl_ca_certs=" in refusal(url)
    with pytest.raises(OperationalError, match="CERTIFICATE_VERIFY_FAILED"):
        ring(url)
    with pytest.raises(RedisError, match="CERTIFICATE_VERIFY_FAILED"):
        rings(url)


@pytest.mark.parametrize("command", [["serve", "--port=0"], ["worker"]])
def test_both_commands_refuse_to_start_in_one_line(tls, command, tmp_path):
    env = {"QPRUNE_DATABASE_URL": UNUSED_DATABASE, "QPRUNE_BROKER_URL": untrusted(tls.url(0))}
    done = CliRunner().invoke(app, [*command, f"--data-dir={tmp_path}"], env=env)
    assert done.exit_code == 1
    assert re.fullmatch(r"Error: cannot use Redis at .* private authority.*\n", done.stderr)


def test_a_wrong_password_database_scheme_or_file_is_named(tls):
    url = tls.url(0)
    assert "refuses the login" in refusal(url.replace("//:", "//:wrong"))
    assert "refuses the login" in refusal(re.sub("//.*@", "//", url))
    assert "no database 5000" in refusal(tls.url(5000))
    assert "with rediss://" in refusal(untrusted(url).replace("rediss", "redis"))
    assert "with redis://" in refusal(url.replace(f":{tls.port}", f":{tls.plain_port}"))
    assert "cannot read a certificate" in refusal(url + ".missing")
    assert "cannot read a certificate" in refusal(f"{url}&ssl_certfile={tls.certificates.key}")


def test_a_client_certificate_reaches_both_libraries(certificates):
    with TlsRedis(certificates, "--tls-auth-clients", "yes") as strict:
        assert "ssl_certfile" in refusal(strict.url(0))
        files = f"&ssl_certfile={certificates.certificate}&ssl_keyfile={certificates.key}"
        check_broker(settings_for(url := strict.url(0) + files))
        ring(url)
        assert rings(url) == 1


def test_a_redis_that_is_down_does_not_stop_the_start(certificates):
    with TlsRedis(certificates) as server:
        server.stop()
        for url in (server.url(0), f"redis://127.0.0.1:{server.plain_port}"):
            check_broker(settings_for(url))
            with pytest.raises(RedisError):
                rings(url)


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("redis://:se/cret@cache/0", "%2F"),
        ("redis://:12?cret@cache/0", "%3F"),
        ("redis://:12#cret@cache/0", "%23"),
        ("redis://:secret@cache/zero", "a number"),
        ("redis://:secret@cache/1?db=2", "two values for db"),
        ("redis://:secret@cache?socket_timout=1", "Did you mean 'socket_timeout'"),
        ("redis://:secret@cache?socket_timeout=soon", "a number for .* timeout"),
        ("redis://:secret@cache?socket_timeout=-1", "above 0"),
        ("redis://:secret@cache?ssl_ca_certs=ca.pem", "rediss://"),
        ("rediss://:secret@cache?ssl_cert_reqs=yes", "'required'"),
    ],
)
def test_a_malformed_url_is_explained_without_its_password(url, words):
    with pytest.raises(InputError, match=words) as refused:
        parse_broker_url(url)
    assert "cret" not in str(refused.value)


def test_celery_is_given_an_ipv6_address_and_the_timeouts():
    with celery_app(settings_for("rediss://me:a%3Ab@[::1]:7000/3?socket_timeout=9")) as celery:
        line = celery.connection_for_read()
    assert (line.hostname, line.port, line.virtual_host) == ("::1", 7000, "3")
    assert (line.userid, line.password) == ("me", "a:b")
    assert line.transport_options["socket_timeout"] == 9
    assert line.ssl == {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}
