"""Computing only what has changed since a camera's last frame. See docs/real-time.md."""
