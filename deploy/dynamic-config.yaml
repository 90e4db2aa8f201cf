# The defaults throttle each step of a run. The embedded server has the same two.
history.transferProcessorMaxPollRPS:
  - value: 1000
system.enableActivityEagerExecution:
  - value: true

# The width of PostgreSQL's id columns.
limit.maxIDLength:
  - value: 255
