"""From flags, configs and presets to settings."""
