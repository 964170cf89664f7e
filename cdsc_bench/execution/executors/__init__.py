"""Where jobs run: in this process, in a process pool, or on a Ray cluster."""
