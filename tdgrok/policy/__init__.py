"""The language model: its layers, weights, sharding and sampler."""
