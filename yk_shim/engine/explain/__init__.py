"""Why one pod waits, and what would let it run. Nothing here changes the live state.

Long scans are generators that yield between slices, and the state may change at every pause.
"""
