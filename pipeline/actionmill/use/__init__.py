"""Using a trained model, and the shards, from the command line and from Python."""
