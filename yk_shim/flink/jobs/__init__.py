"""Following Flink jobs through their JobManagers, and saving their state before a preemption."""
