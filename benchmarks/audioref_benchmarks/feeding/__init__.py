"""Whether a dataset or a pipeline can keep a GPU fed: its speed by worker count, and where its time goes."""
