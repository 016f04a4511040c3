"""Train a model: defaults, data, initialization, the training loop, validation and resuming."""
