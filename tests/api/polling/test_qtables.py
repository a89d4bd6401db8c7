"""What the pages of a Q-table cost the server."""

from qprune.api.polling import qtables
from qprune.api.polling.qtables import QTables
from qprune.engine.qtable import QTable
from qprune.settings import Settings
from qprune.store.db.database import Database
from qprune.store.pages import PAGE_BYTES
from tests.api.calls import QUICK, at_once, binary, finish, upload, walk
from tests.deployments import embedded
from tests.servers import wait_until


def test_requests_at_once_load_a_table_once_and_again_once_it_has_expired(tmp_path, monkeypatch):
    url = f"sqlite:///{tmp_path / 'jobs.db'}"
    with embedded(tmp_path, database_url=url) as api:
        job = finish(api, upload(api, binary()), **QUICK)["id"]
    loads, load = [], QTable.from_checkpoint
    monkeypatch.setattr(QTable, "from_checkpoint", lambda data: loads.append(1) or load(data))
    db = Database(Settings(database_url=url))
    tables = QTables(db)
    pages = at_once(16, lambda: tables.page("default", job, None, 5))
    assert all(page.items for page in pages)
    assert len(loads) == 1

    monkeypatch.setattr(qtables, "_TTL_SECONDS", 0.01)
    hurried = QTables(db)
    wait_until(lambda: hurried.page("default", job, None, 5) and len(loads) > 3)
    db.close()


def test_pages_of_large_states_are_bounded_by_bytes_and_hold_the_whole_table(embedded_client):
    api, body = embedded_client, binary(models=150, rows=40)
    body["predictions"] = {name.ljust(400, "é"): p for name, p in body["predictions"].items()}
    job = finish(api, upload(api, body), method="eprl", params={"episodes": 2})["id"]
    path = f"/v1/jobs/{job}/q-table"
    first = api.get(path, params={"limit": 10_000})
    assert PAGE_BYTES / 2 < len(first.content) < PAGE_BYTES + 100
    entries = walk(api, path, limit=10_000)
    assert len(first.json()["items"]) < len(entries) < 10_000
    assert entries == walk(api, path, limit=25)
