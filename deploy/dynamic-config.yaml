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
# A task queue keeps its order only within a partition, and has four by default. One is enough
# for a server on one machine.
matching.numTaskqueueReadPartitions:
  - value: 1
matching.numTaskqueueWritePartitions:
  - value: 1

# The width of PostgreSQL's id columns.
limit.maxIDLength:
  - value: 255
