# The embedded server has the same settings, but for the last.

# The defaults of these two throttle each step of a run.
history.transferProcessorMaxPollRPS:
  - value: 1000
system.enableActivityEagerExecution:
  - value: true

# Runs with different labels share busy workers equally.
matching.enableFairness:
  - value: true
# Tasks that were queued before fairness was turned on are still handed out.
matching.enableMigration:
  - value: true

# The width of PostgreSQL's id columns.
limit.maxIDLength:
  - value: 255
