"""Where work runs: schedulers, the memory budget, thread limits, scratch space and progress."""
