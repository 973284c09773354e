"""The two ways in which history leaves a store: retention and erasure. Both leave checkpoints."""
