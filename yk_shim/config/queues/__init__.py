"""Reading `queues.yaml`."""
