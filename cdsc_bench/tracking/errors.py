"""Failures of calls to MLflow. Their messages contain no credentials."""


class TrackingError(Exception):
    """A call failed. The store may still serve calls about other runs or experiments."""


class RequestTimeoutError(TrackingError):
    """A call exceeded the request timeout."""


class StoreUnavailableError(TrackingError):
    """The store can't be opened or fails a health check, so no call can succeed."""
