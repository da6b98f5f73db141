"""Storage. `base` says what a driver must do; nothing here is imported until a URL asks for it."""
