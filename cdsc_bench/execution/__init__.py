"""Plan the jobs that a workspace lacks, execute them, and store their results."""
