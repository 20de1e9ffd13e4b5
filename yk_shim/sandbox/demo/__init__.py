"""`yk-shim demo`: pods with good and inconsistent metadata under each policy, then a gang and a preemption."""
