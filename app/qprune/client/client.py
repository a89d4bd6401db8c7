"""The calls that a server takes, as methods."""

import json
import math
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, Self, Unpack
from urllib.parse import quote

import numpy as np

from qprune.client.connection import Connection
from qprune.client.errors import ConflictError, JobFailedError, ServerError
from qprune.client.form import Form
from qprune.engine.results import Result, Snapshot
from qprune.errors import InputError
from qprune.formats.options import Options
from qprune.formats.writing.uploads import to_files
from qprune.resources import Dataset, Item, Job, Page, Project, Status
from qprune.selection import Selection, Watch
from qprune.selection.arguments import OptionsDict, SelectDict, SpecDict, parse, split_arguments
from qprune.spec import Spec

_WATCH_SECONDS = 0.25
_LONG_POLL_SECONDS = 25
"""Below the time after which proxies commonly drop a silent request."""


class Client:
    """A qprune server. `api_key` defaults to the variable `QPRUNE_API_KEY`.

    A request that meets a transient fault is repeated up to `retries` times. `timeout` is how many
    seconds the server may stay silent, as it does while it reads a large upload.
    """

    _trust_env = True
    """Whether the environment's proxies and certificates apply."""

    def __init__(
        self, url: str, api_key: str | None = None, *, retries: int = 4, timeout: float = 300
    ) -> None:
        key = os.environ.get("QPRUNE_API_KEY", "") if api_key is None else api_key
        self._server = Connection(url, key.strip(), retries, timeout, self._trust_env)
        self._long_poll = min(_LONG_POLL_SECONDS, timeout / 2)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections. Jobs go on."""
        self._server.close()

    def select(
        self,
        predictions: Any,
        labels: Any = None,
        *,
        watch: Watch | None = None,
        **arguments: Unpack[SelectDict],
    ) -> Selection:
        """As `qprune.select`, on the server, which keeps the dataset and the job."""
        job = self._submit("/v1/jobs", predictions, labels, arguments)
        try:
            return self.wait(job.id, watch)
        except KeyboardInterrupt:
            # The caller never learns the job's id, and so could not stop it.
            with suppress(ServerError):
                self.cancel(job.id, wait=0)
            raise

    def _submit(self, path: str, predictions: Any, labels: Any, arguments: SelectDict) -> Job:
        spec, options = split_arguments(arguments)
        return self._server.ask(Job, "POST", path, _form(predictions, labels, options, job=spec))

    def upload(
        self, predictions: Any, labels: Any = None, **options: Unpack[OptionsDict]
    ) -> Dataset:
        """Store predictions and labels once, for any number of jobs."""
        return self._store("/v1/datasets", predictions, labels, options)

    def add_models(
        self, dataset_id: str, predictions: Any, labels: Any = None, **options: Unpack[OptionsDict]
    ) -> Dataset:
        """A new dataset: this one with more models' predictions for the same rows."""
        return self._store(_path("datasets/{}/models", dataset_id), predictions, labels, options)

    def add_rows(
        self, dataset_id: str, predictions: Any, labels: Any = None, **options: Unpack[OptionsDict]
    ) -> Dataset:
        """A new dataset: this one with the same models' predictions for more rows."""
        return self._store(_path("datasets/{}/rows", dataset_id), predictions, labels, options)

    def _store(self, path: str, predictions: Any, labels: Any, options: OptionsDict) -> Dataset:
        form = _form(predictions, labels, parse(Options, options))
        return self._server.ask(Dataset, "POST", path, form)

    def submit(self, dataset_id: str, **spec: Unpack[SpecDict]) -> Job:
        """Start a job on a stored dataset, without waiting for it."""
        body = {"dataset_id": dataset_id, **_set_fields(parse(Spec, spec))}
        return self._server.ask(Job, "POST", "/v1/jobs", body)

    def job(self, job_id: str, wait: float = 0) -> Job:
        """A job, once it has ended or `wait` seconds have passed."""
        deadline = time.monotonic() + wait
        while True:
            left = max(0.0, deadline - time.monotonic())
            held = round(min(left, self._long_poll), 3)
            job = self._server.ask(Job, "GET", _path("jobs/{}", job_id), wait=held)
            if job.ended or left <= self._long_poll:
                return job

    def wait(self, job_id: str, watch: Watch | None = None) -> Selection:
        """A job's result, however long it takes. `watch` is as for `qprune.select`."""
        ended = False
        while watch is not None and not ended:
            job = self.job(job_id, _WATCH_SECONDS)
            if watch(job.progress, job.best):
                self.cancel(job_id, wait=0)
                break
            ended = job.ended
        return self._selection(self.job(job_id, math.inf))

    def best(self, job_id: str) -> Snapshot:
        """The best ensemble so far. Raises `NotReadyError` before the first."""
        return self._server.ask(Snapshot, "GET", _path("jobs/{}/best", job_id))

    def snapshots(self, job_id: str) -> Iterator[Snapshot]:
        """Each improvement as it comes, from the first, until the job ends."""
        path, after, ended = _path("jobs/{}/snapshots", job_id), 0, False
        while True:
            page = self._server.ask(Page[Snapshot], "GET", path, after=after, wait=self._long_poll)
            yield from page.items
            if page.items:
                after = page.items[-1].seq
            elif ended:
                return
            else:
                # One more page follows, for a snapshot made just before the end.
                ended = self.job(job_id).ended

    def result(self, job_id: str) -> Selection:
        """An ended job's result. Raises `NotReadyError` until then."""
        return self._selection(self.job(job_id))

    def _selection(self, job: Job) -> Selection:
        if job.status == "failed":
            raise JobFailedError(f"{job.id} failed. {job.error}")
        result = self._server.ask(Result, "GET", _path("jobs/{}/result", job.id))
        job = job if job.ended else self.job(job.id)
        if job.stop_reason is None:
            raise ConflictError(f"{job.id} is {job.status}, and has no result.")
        dataset = self.dataset(job.dataset_id)
        return Selection(
            **dict(result),
            spec=job.spec,
            progress=job.progress,
            search_seconds=job.search_seconds,
            stop_reason=job.stop_reason,
            report=dataset.report,
            options=dataset.options,
            job_id=job.id,
        )

    def cancel(self, job_id: str, wait: float = 30) -> Job:
        """Stop a job, which keeps its best, and wait up to `wait` seconds until it has stopped."""
        job = self._server.ask(Job, "POST", _path("jobs/{}/cancel", job_id))
        return job if job.ended or not wait else self.job(job_id, wait)

    def export(
        self,
        job_id: str,
        format: Literal["python", "sql", "json"],
        pick: str = "best",
        *,
        missing: str | None = None,
        dialect: str | None = None,
    ) -> str:
        """A job's ensemble as the text of a file that runs without qprune, or as its recipe."""
        query: Any = {"format": format, "pick": pick, "missing": missing, "dialect": dialect}
        return self._server.send("GET", _path("jobs/{}/export", job_id), **query).text

    def jobs(
        self,
        status: Status | None = None,
        dataset_id: str | None = None,
        *,
        project: str | None = None,
        name: str | None = None,
    ) -> Iterator[Job]:
        """Jobs, newest first, fetched as they are needed. `name` matches part of a name."""
        filters = {"status": status, "dataset_id": dataset_id, "project": project, "name": name}
        return self._paginate(Page[Job], "/v1/jobs", **filters)

    def project(self, name: str) -> Project:
        """A project. Until a job is current, raises `NotReadyError` or `ConflictError`."""
        return self._server.ask(Project, "GET", _path("projects/{}", name))

    def add_project_rows(
        self, project: str, /, predictions: Any, labels: Any = None, **arguments: Unpack[SelectDict]
    ) -> Job:
        """Add a batch of rows to a project, and start its next job."""
        return self._submit(_path("projects/{}/rows", project), predictions, labels, arguments)

    def add_project_models(
        self, project: str, /, predictions: Any, labels: Any = None, **arguments: Unpack[SelectDict]
    ) -> Job:
        """Add models to a project, and start its next job."""
        return self._submit(_path("projects/{}/models", project), predictions, labels, arguments)

    def correct_labels(
        self, project: str, /, batch_id: str, labels: Any, **arguments: Unpack[SelectDict]
    ) -> Job:
        """Replace a batch's labels, and start the project's next job.

        With ids, as in a file or a data frame, the labels may be for any of the batch's rows.
        """
        path = _path("projects/{}/batches/{}/labels", project, batch_id)
        return self._submit(path, None, labels, arguments)

    def take_back(self, project: str, batch_id: str) -> Job:
        """Remove a batch from a project, and start its next job."""
        return self._server.ask(Job, "DELETE", _path("projects/{}/batches/{}", project, batch_id))

    def promote(self, project: str, job_id: str) -> Project:
        """Make any of a project's succeeded jobs current. This is also how to roll back."""
        path = _path("projects/{}/promote", project)
        return self._server.ask(Project, "POST", path, {"job_id": job_id})

    def pin(self, name: str) -> Project:
        """Keep a project's current job. Later jobs run, and are held."""
        return self._server.ask(Project, "POST", _path("projects/{}/pin", name))

    def unpin(self, name: str) -> Project:
        """Let a project's next job take over again."""
        return self._server.ask(Project, "DELETE", _path("projects/{}/pin", name))

    def delete_project(self, name: str) -> None:
        """End a project. Its jobs and datasets stay."""
        self._server.delete(_path("projects/{}", name))

    def projects(self) -> Iterator[Project]:
        """Projects, by name."""
        return self._paginate(Page[Project], "/v1/projects")

    def dataset(self, dataset_id: str) -> Dataset:
        """A dataset's task, classes and models, and how it was read."""
        return self._server.ask(Dataset, "GET", _path("datasets/{}", dataset_id))

    def datasets(self) -> Iterator[Dataset]:
        """Datasets, newest first."""
        return self._paginate(Page[Dataset], "/v1/datasets")

    def delete_job(self, job_id: str) -> None:
        """Stop a job and remove all that it produced. Its dataset stays."""
        self._server.delete(_path("jobs/{}", job_id))

    def delete_dataset(self, dataset_id: str) -> None:
        """Remove a dataset and its jobs, unless one is unfinished or is a project's current job."""
        self._server.delete(_path("datasets/{}", dataset_id))

    def _paginate(self, kind: type[Page[Item]], path: str, **query: Any) -> Iterator[Item]:
        cursor = None
        while True:
            page = self._server.ask(kind, "GET", path, cursor=cursor, **query)
            yield from page.items
            if (cursor := page.next) is None:
                return


def _path(route: str, *names: str) -> str:
    """The route with ids or names in its braces, where none can lead to another route."""
    for name in names:
        if not isinstance(name, str) or not name.strip("."):
            raise InputError(f"{name!r:.60} is not a valid id or name. Give one as the server did.")
    return "/v1/" + route.format(*(quote(name, safe="") for name in names))


def _form(predictions: Any, labels: Any, options: Options, **more: Spec) -> Form:
    fields: dict[str, Spec | Options] = {"options": options, **more}
    texts = {name: json.dumps(_set_fields(model)) for name, model in fields.items()}
    return Form(texts, to_files(predictions, labels, options.ignore_columns))


def _set_fields(arguments: Spec | Options) -> dict[str, Any]:
    # Defaults stay out, so that `continue_from` can inherit. `params` may hold numpy's numbers.
    return arguments.model_dump(
        mode="json", exclude_unset=True, fallback=lambda value: np.asarray(value).tolist()
    )
