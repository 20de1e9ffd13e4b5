"""Choosing pods to evict: who may be, who should be, and whether it would help."""
