"""Pages of summaries: each view scans its records in batches, and builds rows only for the page that was asked for."""
