"""Hardware backends, one per module, and the `TorchBackend` contract that they implement."""
