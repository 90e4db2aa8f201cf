"""The app that the workers of 0.1.0 serve."""

from batonpass import Plugin
from tests.chaos.agents import MAX_HISTORY_EVENTS, team

triage = team()
plugin = Plugin(max_history_events=MAX_HISTORY_EVENTS)
