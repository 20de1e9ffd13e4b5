"""What would happen if: the engine on a virtual clock, fed from a snapshot or from manifests."""
