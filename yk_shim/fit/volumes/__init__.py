"""What the volume filters read: the storage objects, and indexes over them."""
