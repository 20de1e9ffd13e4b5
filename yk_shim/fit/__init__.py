"""Which node can take a pod: the node table, filters and scores."""
