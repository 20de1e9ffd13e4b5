"""`yk-shim check`: what the webhook would say about manifests, or about the workloads of a cluster."""
