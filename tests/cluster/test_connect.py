import socket

import dask
import distributed
import psutil
import pytest

import plaudit
from plaudit.core.cluster import connect, workers_of


@pytest.fixture
def impatience():
    with dask.config.set({"distributed.comm.timeouts.connect": "200ms"}):
        yield


def refusal(cluster, kind=plaudit.ClusterError):
    with pytest.raises(kind) as caught, connect(cluster):
        pass
    return str(caught.value)


def listening(*processes):
    return {link.laddr for process in processes for link in process.net_connections() if link.status == "LISTEN"}


def test_our_client_opens_no_port_is_not_the_default_and_is_closed(cluster):
    before = listening(psutil.Process())
    with connect(cluster.address) as client:
        assert workers_of(client) == list(cluster.workers)
        assert listening(psutil.Process()) == before
        with pytest.raises(ValueError, match="No clients found"):
            distributed.default_client()
    assert client.status == "closed"
    assert "closed" in refusal(client, plaudit.UsageError)


def test_a_users_client_is_left_open(cluster):
    with connect(cluster.client) as client:
        assert client is cluster.client
    assert client.status == "running"


def test_the_tests_cluster_listens_on_loopback_alone(cluster):
    processes = [psutil.Process(process.pid) for process in (cluster.scheduler, *cluster.workers.values())]
    assert {address.ip for address in listening(*processes)} == {"127.0.0.1"}


@pytest.mark.parametrize("address", ["", "localhost", "tcp://127.0.0.1:99999", "http://127.0.0.1:1", None, True, 8786])
def test_what_is_no_address_is_refused(address):
    assert "tcp://10.0.0.5:8786" in refusal(address, plaudit.UsageError)


@pytest.mark.parametrize("is_listening", [False, True])
def test_a_port_with_no_scheduler_is_named(impatience, is_listening):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if is_listening:
            silent.listen()
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        assert f"Cannot reach a Dask scheduler at {address}" in refusal(address)


def test_tls_without_certificates_is_refused(cluster):
    assert "check your TLS configuration" in refusal(cluster.address.replace("tcp", "tls"))


@pytest.mark.parametrize(("version", "complaint"), [(None, "no plaudit"), ("0.0.1", "plaudit 0.0.1")])
def test_a_worker_with_another_plaudit_is_named(cluster, version, complaint):
    def replace():
        import sys
        import types

        sys.modules["real plaudit"] = __import__("plaudit")
        sys.modules["plaudit"] = version and types.SimpleNamespace(__version__=version)

    def put_back():
        import sys

        sys.modules["plaudit"] = sys.modules.pop("real plaudit")

    worker = list(cluster.workers)[1]
    cluster.client.run(replace, workers=[worker])
    try:
        assert f"The worker at {worker} has {complaint}," in refusal(cluster.address)
    finally:
        cluster.client.run(put_back, workers=[worker])


def test_a_cluster_with_no_workers_and_then_no_scheduler(empty_cluster, impatience):
    assert f"dask worker {empty_cluster.address}" in refusal(empty_cluster.client)
    empty_cluster.scheduler.kill()
    empty_cluster.wait_until(lambda: empty_cluster.client.status != "running")
    with pytest.raises(plaudit.ClusterError, match="connection to the scheduler was lost"):
        workers_of(empty_cluster.client)
