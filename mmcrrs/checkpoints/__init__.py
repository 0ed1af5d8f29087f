"""What a checkpoint holds, and where a run keeps its checkpoints."""
