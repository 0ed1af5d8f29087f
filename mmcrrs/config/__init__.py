"""Reading, switching and writing configs."""
