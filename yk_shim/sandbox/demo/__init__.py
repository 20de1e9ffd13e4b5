"""`yk-shim demo`: pods with good and inconsistent metadata, submitted under each policy."""
