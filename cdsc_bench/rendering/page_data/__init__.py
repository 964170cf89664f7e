"""The values that the web page displays. Its scripts lay them out, and compute no statistic."""
