"""N-gram language models: training, storage, file formats and scoring."""
