"""Rate limits: those that an app states, and those that a provider's refusals reveal."""
