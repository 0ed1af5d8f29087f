"""What prepares data before training: converting, inspecting, warping and making configs."""
