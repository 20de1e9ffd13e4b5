"""`yk-shim scheduler`."""

from yk_shim.cli import options


def scheduler(
    kubeconfig: options.Kubeconfig = None,
    namespace: options.OwnNamespace = "default",
    listen: options.Listen = "127.0.0.1:9080",
    assignments: options.Assignments = None,
) -> None:
    """Run the scheduler: place the pods whose schedulerName is yunikorn."""
    address = options.read_address(listen)
    namespace = options.read_namespace(namespace)
    overrides = options.read_overrides(assignments)

    import uvloop

    from yk_shim.kube.credentials import Credentials
    from yk_shim.kube.errors import ClusterError
    from yk_shim.runtime import process
    from yk_shim.runtime.memory import tune_collector
    from yk_shim.runtime.scheduler import Scheduler

    options.start_logging()
    tune_collector()
    try:
        listener = process.listen(*address)
        uvloop.run(Scheduler(Credentials(kubeconfig), namespace, overrides).run(listener))
    except (ClusterError, process.StartError) as error:
        options.fail(str(error))
