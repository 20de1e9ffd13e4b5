"""All that the scheduler and the webhook know about Flink."""
