"""What a model is shown of a run: the cached transcript, its view, and its compaction."""
