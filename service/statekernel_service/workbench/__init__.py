"""What the worker serves without a credential: pages and scripts, never any state."""
