"""What is scheduled and who is charged: tasks, applications, queues, the ledger and the cycle."""
