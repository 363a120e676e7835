"""Running an audit's documents on a Dask cluster."""

import logging
import secrets
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import beamstar
from beamstar.auditing.records import AuditedDocument
from beamstar.auditing.runners.auditor import DocumentAuditor
from beamstar.auditing.tasks import DocumentTask, Runner, batches
from beamstar.errors import BeamstarError

try:
    import distributed
except ImportError as error:
    raise BeamstarError("a cluster needs Dask; run: pip install 'beamstar[cluster]'") from error

_BATCHES_PER_THREAD = 4  # Batches under way, for each thread of the cluster.
_CONNECT_SECONDS = 10


class _AuditorPlugin(distributed.WorkerPlugin):
    """The scheduler sends a plugin to each worker once, also to one that joins later."""

    def __init__(self, auditor: DocumentAuditor) -> None:
        self.auditor, self.version = auditor, beamstar.__version__


def _audit_batch(plugin: str, tasks: list[DocumentTask]) -> list[AuditedDocument]:
    installed = distributed.get_worker().plugins.get(plugin)
    if not isinstance(installed, _AuditorPlugin) or installed.version != beamstar.__version__:
        raise BeamstarError("a worker could not load the model; install this beamstar on each")
    return installed.auditor.audit_batch(tasks)


def _run(
    client: distributed.Client, plugin: str, tasks: Iterable[DocumentTask]
) -> Iterator[AuditedDocument]:
    """The records in order. The scheduler runs again whatever a lost worker held."""
    pending: deque[distributed.Future[list[AuditedDocument]]] = deque()
    threads = 1
    with _reporting_errors(client.scheduler.address):
        for number, batch in enumerate(batches(tasks)):
            if not number % 16:
                threads = max(1, sum(client.nthreads().values()))
            # Dask would search a list argument for tasks, so the batch is bound with `partial`.
            task = partial(_audit_batch, plugin, batch)
            pending.append(
                client.submit(task, key=f"audit-{secrets.token_hex(8)}", priority=-number)
            )
            while len(pending) > _BATCHES_PER_THREAD * threads:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()


@contextmanager
def _reporting_errors(address: str) -> Iterator[None]:
    try:
        yield
    except BeamstarError:
        raise
    except Exception as error:  # Dask raises whatever the network, the scheduler or a worker did.
        raise BeamstarError(
            f"the cluster at {address} failed ({type(error).__name__}: {error}); each worker needs "
            "beamstar, and the same command resumes the audit"
        ) from error


@contextmanager
def on_cluster(address: str, auditor: DocumentAuditor) -> Iterator[Runner]:
    """Yield a function that runs tasks on the cluster at `address`, and gives their records."""
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BeamstarError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    plugin = f"beamstar-{secrets.token_hex(8)}"
    with client:
        with _reporting_errors(address):
            client.register_plugin(_AuditorPlugin(auditor), name=plugin)
            if not client.nthreads():
                logging.getLogger("beamstar").info("waiting for a worker to join %s", address)
        try:
            yield partial(_run, client, plugin)
        finally:
            with suppress(Exception):
                client.unregister_worker_plugin(plugin)
