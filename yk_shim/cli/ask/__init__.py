"""The commands that ask a running scheduler: `explain`, `queues` and `apps`."""
