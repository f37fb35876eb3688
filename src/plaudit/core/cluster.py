"""Connects to a Dask cluster that someone else has started, and checks that its workers can run plaudit."""

import logging
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, TypeAlias

import plaudit
from plaudit.core.errors import ClusterError, UsageError, import_extra

if TYPE_CHECKING:
    from distributed import Client

Cluster: TypeAlias = "str | Client"

ADDRESS = re.compile(r"((tcp|tls)://)?([\w.-]+|\[[\da-fA-F:.]+\]):(?P<port>\d{1,5})/?")
PATIENCE_SECONDS = 5.0  # for the scheduler to answer, and for a first worker to join
ANSWER_SECONDS = 60.0  # for workers, which may be busy with other people's tasks
TIMEOUT_KEY, DASKS_OWN_TIMEOUT = "distributed.comm.timeouts.connect", "30s"


@contextmanager
def connect(cluster: Cluster) -> Iterator["Client"]:
    """A client of a cluster that has workers, all with this version of plaudit. A user's own is left open."""
    distributed = import_extra("distributed", "cluster")
    with ExitStack() as closing:
        if isinstance(cluster, str):
            client = closing.enter_context(_open(cluster))
        elif not isinstance(cluster, distributed.Client):
            raise UsageError(
                f"cluster must be a scheduler's address, such as 'tcp://10.0.0.5:8786', or a distributed.Client; "
                f"got {cluster!r}. For a Dask cluster object, pass its get_client()."
            )
        elif cluster.asynchronous or cluster.status != "running":
            raise UsageError("The Client is closed or asynchronous. Pass an open one, made without asynchronous=True.")
        else:
            client = cluster
        try:
            client.wait_for_workers(1, timeout=patience())
        except TimeoutError:
            raise ClusterError(
                f"The cluster at {client.scheduler.address} has no workers. Start some, and wait until they have "
                f"joined: dask worker {client.scheduler.address} --nworkers auto --nthreads 1"
            ) from None
        check_workers(client)
        yield client


def connect_if_given(cluster: "Cluster | None") -> AbstractContextManager["Client | None"]:
    return nullcontext() if cluster is None else connect(cluster)


def workers_of(client: "Client") -> list[str]:
    """The addresses of the workers that the cluster has now."""
    with reaching_scheduler():
        if client.status != "running":
            raise ConnectionError(f"the client is {client.status}")
        return sorted(client.nthreads())


def check_workers(client: "Client", workers: list[str] | None = None) -> None:
    """Raise unless these workers, or all, have this version of plaudit. One that dies meanwhile is passed over."""

    # Being nested, this is sent whole and not by its name, so a worker needs no plaudit to run it.
    def installed_version() -> str | None:
        try:
            return __import__("plaudit").__version__
        except (ImportError, AttributeError):  # a mere folder of that name has no version
            return None

    try:
        versions = client.run(installed_version, workers=workers, on_error="return", callback_timeout=ANSWER_SECONDS)
    except OSError as error:
        raise ClusterError(f"The workers did not say which plaudit they have ({error}). See their logs.") from None
    for address, version in versions.items():
        if version != plaudit.__version__ and not isinstance(version, OSError):
            has = "no plaudit" if version is None else f"plaudit {version}"
            raise ClusterError(
                f"The worker at {address} has {has}, and this is plaudit {plaudit.__version__}. Give every worker "
                "the same Python, plaudit and Dask as here, and restart it."
            )


@contextmanager
def reaching_scheduler() -> Iterator[None]:
    """Turns the loss of the scheduler, as a client's calls report it, into an error of ours."""
    from distributed.client import ClosedClientError

    try:
        yield
    except (OSError, ClosedClientError) as error:
        raise ClusterError(f"The connection to the scheduler was lost ({error}). Start the cluster again.") from None


def patience() -> float:
    """Seconds to wait for a scheduler or a first worker. Dask's setting holds if the user has changed it."""
    import dask

    configured = dask.config.get(TIMEOUT_KEY)
    return PATIENCE_SECONDS if configured == DASKS_OWN_TIMEOUT else dask.utils.parse_timedelta(configured)


def _open(address: str) -> "Client":
    from distributed import Client
    from distributed.utils import silence_logging_cmgr

    # Given an empty address, Dask would start a cluster of its own.
    if not (match := ADDRESS.fullmatch(address)) or not 0 < int(match["port"]) < 2**16:
        raise UsageError(
            f"{address!r} is not a scheduler's address. Give the one that `dask scheduler` prints, such as "
            "tcp://10.0.0.5:8786 or tls://10.0.0.5:8786."
        )

    class ImpatientClient(Client):
        def start(self, **options: Any) -> None:
            try:
                # Dask's timeout leaves out the handshake, which a port that is not a scheduler's may never answer.
                super().start(callback_timeout=2 * patience(), **options)
            except BaseException:
                self.close()  # left to the garbage collector, this can hang as the program exits
                raise

        def close(self, *arguments: Any, **options: Any) -> None:
            with silence_logging_cmgr(logging.CRITICAL):  # or a lost scheduler gets a traceback beside our error
                super().close(*arguments, **options)

    try:
        return ImpatientClient(address.rstrip("/"), timeout=patience(), set_as_default=False)
    except Exception as error:
        raise ClusterError(
            f"Cannot reach a Dask scheduler at {address} ({error.__cause__ or error}). Check that it is running, "
            "that this is its port and not its dashboard's, and for tls:// that Dask's TLS settings name your "
            "certificates."
        ) from None
