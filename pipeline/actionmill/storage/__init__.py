"""Files on disk: shards, model folders, atomic writes and digests."""
